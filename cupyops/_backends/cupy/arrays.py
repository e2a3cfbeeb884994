"""CuPy's arrays: describing and allocating them, and moving host arrays to and from them."""

import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ..._core.device import SECTOR
from ..._core.dtypes import NUMBERS, DType, native
from ..._core.layout import Layout, contiguous
from ..._core.rules.promotion import check_storable
from ..._runtime.backend import Backend
from ..._runtime.driver import Array, gpu_array_type, runtime
from ..._runtime.generated import Code
from ..._runtime.keeper import keeper


@lru_cache(maxsize=64)
def _allocates(dtype: DType) -> bool:
    """CuPy holds the other dtypes only as views: float8, and under NumPy 2.0 bfloat16."""
    return dtype.name in NUMBERS and dtype.kind != "V" and dtype.isnative


def empty(layout: Layout, memory: Any = None) -> Array:
    """A new array on the current device, or a view of `memory`."""
    cuda = runtime()
    if memory is None:
        memory = cuda.cupy.cuda.alloc(layout.nbytes)
    return cuda.ndarray(layout.shape, layout.dtype, memory, layout.strides)


class CupyArrays(Backend):
    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def layout(self, array: Array) -> Layout:
        return Layout(array.shape, array.strides, array.dtype, array.data.ptr % SECTOR)

    def gpu_of(self, array: Array) -> int:
        return int(array.data.device_id)

    def allocation(self, layout: Layout) -> tuple[Any, Any]:
        """Leaving the strides out is quicker."""
        is_simple = _allocates(layout.dtype) and layout == contiguous(layout.shape, layout.dtype)
        return layout.shape, None if is_simple else layout.strides

    def allocator(self, layout: Layout, device: int, subclass: type | None) -> Code:
        plain = gpu_array_type()
        if self.allocation(layout)[1] is None:  # as calling the class would, in 2/3 of the time
            text = "(made := new(plain))._init(allocation[0], dtype)"
            constants = {"new": super(plain, plain).__new__, "plain": plain}
        else:
            text = "made = empty(layout_of(*allocation, dtype))"
            constants = {"empty": empty, "layout_of": Layout}
        text += "\nvalue = made.data.ptr" + (
            "\nmade = made.view(None, subclass)" if subclass else ""
        )
        return Code(text, constants | {"dtype": layout.dtype, "subclass": subclass})

    def workspace(self, size: int, device: int) -> tuple[int, Any]:
        memory = runtime().cupy.cuda.alloc(size)
        return memory.ptr, memory

    def stream_finder(self, device: int) -> Callable[[], int]:
        current = runtime().current_stream
        return lambda: current(device).ptr


CUPY = CupyArrays()


class _Lease:
    """Stands for another library's memory, for as long as a CuPy array refers to it."""


def _return_when_done(owner: Any, stream: Any, device: int, waits: bool) -> None:
    with runtime().on_device(device):
        if waits and not runtime().capturing(stream.ptr):
            runtime().synchronize(stream.ptr)
        else:
            keeper().keep(owner, stream.ptr)


def view_of(address: int, layout: Layout, device: int, owner: Any, waits: bool = False) -> Array:
    """An array over another library's memory.

    That library does not know CuPy's stream, and could reuse the memory while kernels there still
    read it. So `owner` outlives the view, until the stream that is current now has caught up.
    If it `waits`, dropping the view waits for that.
    """
    if not layout.size:
        return empty(contiguous(layout.shape, layout.dtype))
    cuda, lease, (low, high) = runtime().cupy.cuda, _Lease(), layout.bounds
    keeper()  # a finaliser is no place to start its thread
    stream = runtime().current_stream(device)
    weakref.finalize(lease, _return_when_done, owner, stream, device, waits).atexit = False
    memory = cuda.UnownedMemory(address + low, high - low, lease, device)
    return empty(layout, cuda.MemoryPointer(memory, -low))


def check_unmasked(array: Any) -> None:
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask on the GPU: pass its .filled()")


def refuse_host_out(out: Any) -> None:
    raise TypeError(f"out must be on the GPU, as the operands are, not a {type(out).__name__}")


def is_one_value(x: Any) -> bool:
    """Whether a host operand could travel with a launch."""
    return (
        type(x) is np.ndarray and not x.ndim and not x.dtype.hasobject and x.dtype.kind not in "SU"
    )


def as_uploaded(array: np.ndarray) -> np.ndarray:
    """A dense host copy, in the same memory order and the GPU's byte order."""
    check_storable(array.dtype)
    check_unmasked(array)
    return array.astype(native(array.dtype), "K", subok=False)


def check_uploadable(stream: int) -> None:
    if runtime().capturing(stream):
        raise RuntimeError(
            "a host array cannot be uploaded during CUDA graph capture: put it on the GPU first"
        )


def upload(array: np.ndarray) -> Array:
    """A copy on the current device."""
    # Pageable memory is staged before the copy call returns, so this private copy may then go.
    dense, stream = as_uploaded(array), CUPY.stream(runtime().current_device())
    check_uploadable(stream)
    result = empty(Layout(dense.shape, dense.strides, dense.dtype))
    if dense.nbytes:
        runtime().write(result.data.ptr, dense, stream)
    return result


def on_gpu(x: Any) -> Array:
    return x if isinstance(x, runtime().ndarray) else upload(np.asanyarray(x))


def download(array: Array) -> np.ndarray:
    """A host copy of an array that is dense in some order of its axes."""
    memory = np.empty(array.nbytes, np.uint8)
    if array.nbytes:
        device = CUPY.gpu_of(array)
        with runtime().on_device(device):
            runtime().read(array.data.ptr, memory, CUPY.stream(device))
    return np.ndarray(array.shape, array.dtype, memory, 0, array.strides)
