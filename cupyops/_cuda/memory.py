"""Describing, allocating and comparing GPU arrays."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from .._plan.layout import SECTOR, DType, Layout, Shape, contiguous
from .._plan.parameters import CPP_TYPES
from .._rules import dtypes, overlap
from .runtime import Array, runtime

# A Layout's fields, then the device. A plain tuple, because every call builds a few.
Description: TypeAlias = tuple[Shape, Shape, DType, int, int]


def describe(array: Array) -> Description:
    data = array.data
    return array.shape, array.strides, array.dtype, data.ptr % SECTOR, data.device_id


def layout_of(array: Array) -> Layout:
    return Layout(*describe(array)[:4])


def common_device(devices: set[int]) -> int:
    if len(devices) > 1:
        raise ValueError(f"the operands are on different GPUs: {sorted(devices)}")
    return devices.pop()


def allocator(layout: Layout, memory: Any = None) -> Callable[[], Array]:
    """Makes arrays with `layout`: new ones on the current device, or views of `memory`."""
    shape, strides, dtype = layout[:3]
    # Leaving the strides out is quicker.
    place = (
        () if memory is None and layout[:3] == contiguous(shape, dtype)[:3] else (memory, strides)
    )
    if dtype.name in CPP_TYPES and dtype.kind != "V":
        return partial(runtime().ndarray, shape, dtype, *place)
    # CuPy holds the others only as views: float8, and under NumPy 2.0 bfloat16.
    anonymous = np.dtype(f"V{dtype.itemsize}")
    return lambda: runtime().ndarray(shape, anonymous, *place).view(dtype)


def empty(layout: Layout, memory: Any = None) -> Array:
    return allocator(layout, memory)()


def check_storable(dtype: DType) -> None:
    if dtype.hasobject:
        raise TypeError(f"arrays of dtype {dtype} cannot go to a GPU")


def check_unmasked(array: Any) -> None:
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask on the GPU: pass its .filled()")


def upload(array: np.ndarray) -> Array:
    """A copy on the current device, in the same memory order."""
    check_storable(array.dtype)
    check_unmasked(array)
    if runtime().capturing():
        raise RuntimeError("a host array cannot be uploaded during CUDA graph capture")
    # Pageable memory is staged before the copy call returns, so this private copy may then go.
    dense = array.astype(dtypes.native(array.dtype), "K", subok=False)
    result = empty(Layout(dense.shape, dense.strides, dense.dtype))
    if dense.size:
        runtime().write(result, dense)
    return result


def on_gpu(x: Any) -> Array:
    return x if isinstance(x, runtime().ndarray) else upload(np.asanyarray(x))


def download(array: Array) -> np.ndarray:
    """A host copy of an array that is dense in some order of its axes."""
    result = np.ndarray(
        array.shape, array.dtype, np.empty(array.nbytes, np.uint8), 0, array.strides
    )
    if array.size:
        with runtime().on_device(array.data.device_id):
            runtime().read(array, result)
    return result


def host_view(address: int, layout: Layout, owner: Any = None) -> np.ndarray:
    """A NumPy array over memory that `owner` keeps alive."""
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    interface = {
        "data": (address, False),
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": f"|V{layout.dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(
        layout.dtype
    )


def clobbers(out: Array, source: Array) -> bool:
    return overlap.clobbers(*(host_view(a.data.ptr, layout_of(a)) for a in (out, source)))
