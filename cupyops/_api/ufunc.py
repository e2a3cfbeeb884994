"""The attributes and methods that NumPy's ufuncs have."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from .._cuda import memory
from .._cuda.runtime import gpu_array_type
from .._interop import route
from .._plan.layout import DType
from .._rules import dtypes, shapes
from .._run import host, sequential

Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def single_out(out: Any) -> Any:
    if isinstance(out, tuple):
        if len(out) != 1:
            raise ValueError(f"an out tuple must have exactly one entry, not {len(out)}")
        return out[0]
    return out


def _with_shape(x: Any) -> Any:
    return x if hasattr(x, "ndim") else np.asarray(x)


def _deliver(result: Any, out: Any) -> Any:
    """A compact copy of `result`, which is a view of working memory, in `out` or a new array."""
    if out is None:
        out = sequential.empty_beside(result, result.shape, result.dtype)
        sequential.copyto(out, result)
        return out[()] if isinstance(out, np.ndarray) else out
    layout = memory.layout_of(out) if isinstance(out, gpu_array_type()) else host.out_layout(out)
    assert layout
    shapes.check_out(layout, result.shape)
    sequential.copyto(out, result)
    return out


def _run_anywhere(function: Callable[..., Any], array: Any, *rest: Any, out: Any) -> Any:
    """Run a function that takes either a NumPy or a CuPy array first."""
    operation = route.Operation(
        lambda x, *others: function(np.asarray(x), *others),
        lambda x, *others: function(memory.on_gpu(x), *others),
    )
    return route.run(operation, (array, *rest), out)


class UfuncMethods(ABC):
    __name__: str
    _numpy: Any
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

    def _loop_dtype(self, dtype: Any, *operands: Any) -> Any:
        """The `dtype` argument that makes a plain power compute this function."""
        return dtype

    def _chain_dtype(self, array: Any, dtype: Any) -> DType:
        wanted = self._loop_dtype(dtype, array)
        return dtypes.loop_dtype(array.dtype, array.dtype, None, wanted, "unsafe")

    def _belongs_to_numpy(self, *operands: Any) -> bool:
        subclassed = any(isinstance(x, np.ma.MaskedArray | np.matrix) for x in operands)
        return subclassed or route.wrapper_of(operands, "__array_ufunc__") is not None

    def outer(self, a: Any, b: Any, /, **kwargs: Any) -> Any:
        """Every element of `a` to the power of every element of `b`, with the call's keywords."""
        if route.wrapper_of((a, b), "__array_ufunc__") in ("foreign", "xarray"):
            return self._numpy.outer(a, b, **kwargs)
        a, b = _with_shape(a), _with_shape(b)
        return self(a[(..., *[None] * b.ndim)], b, **kwargs)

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
        keywords: dict[str, Any] = {"keepdims": keepdims}
        if initial is not None:
            keywords["initial"] = initial
        if self._belongs_to_numpy(array, out, where):
            return self._numpy.reduce(array, axis, dtype, out, where=where, **keywords)

        def reduce(x: Any, mask: Any, out: Any) -> Any:
            number = self._chain_dtype(x, dtype)
            # NumPy's own errors, from an array of at most one element.
            sample = np.ones([min(n, 1) for n in x.shape], number)
            np.power.reduce(sample, axis, where=mask is True or np.ones((), bool), **keywords)
            axes = normalize_axis_tuple(
                range(x.ndim) if axis is None or not x.ndim else axis, x.ndim
            )
            order = (*axes, *(i for i in range(x.ndim) if i not in axes))
            rows = [x]
            if mask is not True:
                spread = sequential.empty_beside(x, x.shape, np.dtype(bool))
                sequential.copyto(spread, mask)
                rows.append(spread)
            rows = [a.transpose(order) if axes else a[None] for a in rows]
            last = sequential.running_powers(rows[0], number, initial, *rows[1:])[-1, ...]
            kept = [1 if i in axes else n for i, n in enumerate(x.shape)]
            return _deliver(last.reshape(kept) if keepdims else last, out)

        return _run_anywhere(reduce, array, where, out=out)

    def accumulate(
        self, array: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> Any:
        """Every partial result of `reduce`, with NumPy's arguments."""
        out = single_out(out)
        if self._belongs_to_numpy(array, out):
            return self._numpy.accumulate(array, axis, dtype, out)

        def accumulate(x: Any, out: Any) -> Any:
            np.power.accumulate(np.ones((1,) * x.ndim), axis)  # NumPy's own errors
            along = (axis[0] if isinstance(axis, tuple) else axis) or 0
            powers = sequential.running_powers(x.swapaxes(0, along), self._chain_dtype(x, dtype))
            return _deliver(powers.swapaxes(0, along), out)

        return _run_anywhere(accumulate, array, out=out)

    def at(self, a: Any, indices: Any, b: Any, /) -> None:
        """``a[indices] **= b`` in place, with repeated indices applied in turn."""
        if self._belongs_to_numpy(a, b):
            self._numpy.at(a, indices, b)
            return

        def prepared(exponent: Any, target: Any) -> Any:
            """As in NumPy, a Python scalar is not weak here."""
            exponent = _with_shape(exponent)
            number = self._loop_dtype(None, target, exponent)
            if number is None:
                return exponent
            converted = sequential.empty_beside(exponent, exponent.shape, np.dtype(number))
            sequential.copyto(converted, exponent)
            return converted

        def apply(function: Callable[[Any, Any, Any], None]) -> Callable[..., None]:
            return lambda y, *rest: function(rest[-1], rest[:-1], prepared(y, rest[-1]))

        keys = indices if isinstance(indices, tuple) else (indices,)
        route.run(
            route.Operation(apply(sequential.host_at), apply(sequential.gpu_at)), (b, *keys), a
        )
