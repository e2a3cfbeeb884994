"""NumPy's copying functions, through the transpose kernels."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._cuda import memory
from .._interop import route
from .._rules import dtypes
from .._run import transpose as gpu
from .power import host_mask
from .ufunc import Casting


def _as_contiguous(a: Any, dtype: Any, order: str, numpy_function: Any) -> Any:
    def on_gpu(x: Any, out: None) -> Any:
        x = x if x.ndim else x[None]
        laid_out = x.flags.c_contiguous if order == "C" else x.flags.f_contiguous
        if laid_out and (dtype is None or x.dtype == dtype):
            return x
        return gpu.duplicate(x, dtype) if order == "C" else gpu.transpose(x, None, None, dtype).T

    return route.run(route.Operation(lambda x, out: numpy_function(x, dtype), on_gpu), (a,))


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> Any:
    """`a` in C order with at least one axis, copied only if it has to be."""
    return _as_contiguous(a, dtype, "C", np.ascontiguousarray)


def asfortranarray(a: Any, dtype: DTypeLike | None = None) -> Any:
    """`a` in Fortran order with at least one axis, copied only if it has to be."""
    return _as_contiguous(a, dtype, "F", np.asfortranarray)


def copyto(dst: Any, src: Any, casting: Casting = "same_kind", where: Any = True) -> None:
    """Copy `src` into `dst`, broadcasting and converting, wherever `where` is true."""

    def on_host(source: Any, mask: Any, out: Any) -> None:
        np.copyto(out, source, casting, mask)

    def on_gpu(source: Any, mask: Any, out: Any) -> None:
        if type(source) in dtypes.PYTHON_SCALARS:
            scalar, source = source, np.empty((), out.dtype)
            np.copyto(source, scalar, casting)
        source = memory.on_gpu(source)
        if not np.can_cast(source.dtype, out.dtype, casting):
            raise TypeError(
                f"Cannot cast array data from {source.dtype!r} to {out.dtype!r} "
                f"according to the rule {casting!r}"
            )
        gpu.copyto(out, source, None if mask is True else memory.on_gpu(host_mask(mask)))

    if dst is None:
        raise TypeError("dst must be an array, not None")
    if route.wrapper_of((dst, src, where), "__array_function__"):
        on_host(src, where, dst)
    else:
        route.run(route.Operation(on_host, on_gpu), (src, where), dst)
