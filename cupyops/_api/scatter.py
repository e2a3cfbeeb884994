"""power.at: the selected elements' offsets, sorted so that each one's exponents lie together."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._backends import placement
from .._backends.base import common_device
from .._backends.cupy import arrays as cupy_arrays
from .._backends.cupy.arrays import CUPY, on_gpu
from .._backends.host import folds as host_folds
from .._backends.loans import with_borrowed
from .._backends.operations import AT
from .._core.dtypes import native
from .._core.layout import contiguous
from .._core.rules import promotion, shapes
from .._core.rules.elementwise import PowerOptions, compute_dtype_for
from .._core.rules.folds import scattered_layout
from .._runtime.driver import gpu_array_type, runtime
from .copies import copyto
from .indexing import MANY_INDICES, byte_offsets


def _on_gpu(array: Any, keys: tuple[Any, ...], exponent: Any, in_double: bool) -> None:
    if runtime().capturing(CUPY.stream(CUPY.gpu_of(array))):
        raise RuntimeError(
            "power.at checks its indices on the host, which CUDA graph capture does not allow: "
            "use power with out= and where="
        )
    layout, options = CUPY.layout(array), PowerOptions(casting="unsafe", in_double=in_double)
    shapes.check_out(layout, layout.shape)
    resident = isinstance(exponent, gpu_array_type())
    given = exponent.dtype if resident else native(exponent.dtype)
    compute_dtype = compute_dtype_for(array.dtype, given, array.dtype, options)
    offsets = byte_offsets(scattered_layout(layout), keys)
    if resident or offsets.size >= MANY_INDICES:
        offsets = on_gpu(offsets)
    if not resident:
        exponent = promotion.as_compute_dtype(exponent, compute_dtype)
    if isinstance(offsets, np.ndarray):
        exponents = np.empty(offsets.shape, compute_dtype)
    else:
        exponents = cupy_arrays.empty(contiguous(offsets.shape, compute_dtype))
    copyto(exponents, exponent, "unsafe")
    if offsets.size:
        order = offsets.ravel().argsort(kind="stable")
        placement.run(AT, (), (array, *(on_gpu(x.ravel()[order]) for x in (offsets, exponents))))


def _on_arrays(in_double: bool, operands: Sequence[Any]) -> None:
    array, exponent, *keys = operands
    # As in NumPy, a Python scalar is not weak here.
    exponent = exponent if isinstance(exponent, gpu_array_type()) else np.asarray(exponent)
    gpus = {CUPY.gpu_of(x) for x in operands if isinstance(x, gpu_array_type())}
    if not gpus:
        return host_folds.at(array, tuple(keys), exponent, in_double)
    if not isinstance(array, gpu_array_type()):
        cupy_arrays.refuse_host_out(array)
    with runtime().on_device(common_device(gpus)):
        return _on_gpu(array, tuple(keys), exponent, in_double)


def power_at(array: Any, keys: tuple[Any, ...], exponent: Any, in_double: bool) -> None:
    if array is None:
        raise TypeError("a must be an array, not None")
    # CuPy's own indexing and sort find the offsets, so it has to see every array.
    with_borrowed(partial(_on_arrays, in_double), (array, exponent, *keys), only_cupy=True)
