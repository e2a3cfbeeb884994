"""NumPy's copying functions, through the transpose kernels."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from .._backends.host import arrays as host
from .._backends.operations import CONTIGUOUS, COPY, COPYTO
from .._backends.registry import Wrapper, as_dtype
from .._backends.wrappers import labelled
from .arguments import Casting, as_mask, required
from .dispatch import Route, run


def _contiguous_data(
    options: tuple[Any, ...], operands: Sequence[Any], wrapper: Wrapper, _: Any
) -> Any:
    """As in NumPy, the result is a bare array."""
    if wrapper == "xarray":
        return run(_CONTIGUOUS, options, [labelled.data_of(x) for x in operands])
    return host.contiguous(options, operands)


def _copy_data(options: tuple[Any, ...], operands: Sequence[Any], wrapper: Wrapper, _: Any) -> Any:
    if wrapper == "xarray":
        out, *inputs = operands
        if labelled.data_of(out) is not out:
            raise TypeError(f"dst must be an array, not a {type(out).__name__}: pass its .data")
        return run(_COPYTO, options, [out, *map(labelled.data_of, inputs)])
    return host.copyto(options, operands)


_CONTIGUOUS = Route(CONTIGUOUS, _contiguous_data)
_COPYTO = Route(COPYTO, _copy_data)
_COPY = Route(COPY)


def gpu_copy(array: Any, order: str, dtype: Any = None) -> Any:
    """A CuPy array's ``astype(dtype, order)``."""
    return run(_COPY, (order, dtype), (None, array))


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> Any:
    """`a` in C order with at least one axis, copied only if it has to be."""
    return run(_CONTIGUOUS, ("C", None if dtype is None else as_dtype(dtype)), (None, required(a)))


def asfortranarray(a: Any, dtype: DTypeLike | None = None) -> Any:
    """`a` in Fortran order with at least one axis, copied only if it has to be."""
    return run(_CONTIGUOUS, ("F", None if dtype is None else as_dtype(dtype)), (None, required(a)))


def copyto(dst: Any, src: Any, casting: Casting = "same_kind", where: Any = True) -> None:
    """Copy `src` into `dst`, broadcasting and converting, wherever `where` is true."""
    if dst is None:
        raise TypeError("dst must be an array, not None")
    run(_COPYTO, (casting,), (dst, required(src), None if where is True else as_mask(where)))
