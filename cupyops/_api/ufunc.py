"""The attributes and methods that NumPy's ufuncs have."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._backends.operations import ACCUMULATE, REDUCE
from .._backends.registry import as_dtype, wrapper_of
from .._core.rules.folds import FoldOptions
from .arguments import as_mask, required, single_out, warn_of_where_without_out
from .dispatch import Route, run
from .scatter import power_at

_REDUCE, _ACCUMULATE = Route(REDUCE), Route(ACCUMULATE)


def _with_shape(x: Any) -> Any:
    return x if hasattr(x, "ndim") and hasattr(x, "dtype") else np.asarray(x)


def _belongs_to_numpy(operands: Sequence[Any]) -> bool:
    subclassed = any(isinstance(x, np.ma.MaskedArray | np.matrix) for x in operands)
    return subclassed or wrapper_of(operands, "__array_ufunc__") is not None


class UfuncMethods(ABC):
    __name__: str
    _numpy: Any
    _in_double: bool
    types: list[str]

    nin = 2
    """The number of inputs."""
    nout = 1
    """The number of outputs."""
    nargs = 3
    identity = None
    signature = None

    @abstractmethod
    def __call__(self, x1: Any, x2: Any, /) -> Any: ...

    @property
    def ntypes(self) -> int:
        return len(self.types)

    def __repr__(self) -> str:
        return f"<cupyops ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def _fold_options(self, axis: Any, dtype: Any, keepdims: Any = False) -> FoldOptions:
        if axis is not None:
            axis = (
                tuple(map(operator.index, axis))
                if isinstance(axis, tuple)
                else operator.index(axis)
            )
        dtype = None if dtype is None else as_dtype(dtype)
        return FoldOptions(axis, dtype, self._in_double, bool(keepdims))

    def outer(self, a: Any, b: Any, /, **kwargs: Any) -> Any:
        """Every element of `a` to the power of every element of `b`, with the call's keywords."""
        if wrapper_of((a, b), "__array_ufunc__") not in (None, "dask"):
            return self._numpy.outer(a, b, **kwargs)
        if kwargs.get("where", True) is not True and "out" not in kwargs:
            warn_of_where_without_out(a)
        a, b = _with_shape(a), _with_shape(b)
        return self(a[(..., *[None] * b.ndim)], b, **{"out": None, **kwargs})

    def reduce(
        self,
        array: Any,
        axis: int | tuple[int, ...] | None = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        """``(a[0] ** a[1]) ** a[2]`` and so on along one axis, with NumPy's arguments."""
        out = single_out(out)
        if _belongs_to_numpy((array, out, where)):
            keywords = {"keepdims": keepdims} | ({} if initial is None else {"initial": initial})
            return self._numpy.reduce(array, axis, dtype, out, where=where, **keywords)
        operands = out, required(array), as_mask(where), initial
        return run(_REDUCE, self._fold_options(axis, dtype, keepdims), operands)

    def accumulate(
        self, array: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> Any:
        """Every partial result of `reduce`, with NumPy's arguments."""
        out = single_out(out)
        if _belongs_to_numpy((array, out)):
            return self._numpy.accumulate(array, axis, dtype, out)
        return run(_ACCUMULATE, self._fold_options(axis, dtype), (out, required(array)))

    def at(self, a: Any, indices: Any, b: Any, /) -> None:
        """``a[indices] **= b`` in place, with repeated indices applied in turn."""
        if _belongs_to_numpy((a, b)):
            self._numpy.at(a, indices, b)
        else:
            power_at(a, indices if isinstance(indices, tuple) else (indices,), b, self._in_double)
