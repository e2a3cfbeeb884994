"""asarray, apart from the class that it returns, which cannot be defined without CuPy."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .._backends.cupy import arrays as cupy_arrays
from .._backends.loans import lend
from .._backends.registry import as_dtype, producer_of
from .._backends.wrappers import labelled
from .copies import gpu_copy

if TYPE_CHECKING:
    from .ndarray import ndarray


def asarray(a: Any, dtype: DTypeLike | None = None) -> "ndarray":
    """`a` as a :class:`ndarray`: a view of GPU data, or an upload of host data.

    GPU data is copied only to change its `dtype`, or if it may not be written, as JAX's may not.
    """
    from .ndarray import ndarray

    a, writable = labelled.data_of(a), True
    if producer_of(a):
        a, refusal = lend(a)
        writable = not refusal or isinstance(a, np.ndarray)  # an upload is a copy already
    array = cupy_arrays.on_gpu(a)
    if dtype is not None and array.dtype != as_dtype(dtype):
        array = gpu_copy(array, "C", as_dtype(dtype))
    elif not writable:
        array = gpu_copy(array, "K")
    return array if isinstance(array, ndarray) else array.view(type=ndarray)
