"""asarray, apart from the class that it returns, which cannot be defined without CuPy."""

from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from .._cuda import memory
from .._cuda.runtime import runtime
from .._interop import route, tensors
from .._run.transpose import duplicate

if TYPE_CHECKING:
    from .ndarray import ndarray


def asarray(a: Any, dtype: DTypeLike | None = None) -> "ndarray":
    """`a` as a :class:`ndarray`: a view of GPU data, or an upload of host data.

    Only a change of `dtype` copies GPU data.
    """
    from .ndarray import ndarray

    if tensors.is_tensor(a):
        a = tensors.to_array(a).array
    elif route.has_only_cuda_interface(a):
        a = runtime().cupy.asarray(a)
    array = memory.on_gpu(a)
    if dtype is not None and array.dtype != dtype:
        array = duplicate(array, dtype)
    return array if isinstance(array, ndarray) else array.view(type=ndarray)
