"""Every call that needs the CUDA driver. The tests' emulator replaces this one class.

Addresses and streams are plain integers, so that any library's will do.
"""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from threading import Event
from typing import Any, TypeAlias

import numpy as np

from .._core.device import Device
from .._traversals.launch import Kernel
from . import graphs, sources
from .nvrtc.hook import Where, compiling
from .signals import signals_deferred

Array: TypeAlias = Any  # a cupy.ndarray; CuPy is optional, and has no annotations for it

_INSTALL = 'pip install "cupy-cuda{0}x>=14.2,<15" "cuda-toolkit[nvrtc,cudart]=={0}.*"'


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            f"cupyops needs CuPy to use a GPU. Install it with: {_INSTALL.format(13)} "
            "(write 12 for 13 if nvidia-smi shows CUDA 12)"
        ) from error
    except OSError as error:  # CuPy makes the folder as it is imported
        advice = "Set CUPY_CACHE_DIR to a folder that can be written"
        message = f"CuPy's cache of compiled kernels is out of reach ({error}). {advice}"
        raise type(error)(message) from error
    return cupy


def _save_ours_if_possible(save: Callable[..., None], name: str, code: bytes, source: str) -> None:
    """A read-only cache may hold all that a program needs of CuPy's, and none of our kernels."""
    try:
        save(name, code, source)
    except OSError:
        if not source.startswith(sources.FIRST_LINE):
            raise


class _Absent:
    """No object has this type."""


def gpu_array_type() -> type[Any]:
    """cupy.ndarray, without importing CuPy: until someone has, there is no such array."""
    return getattr(sys.modules.get("cupy"), "ndarray", _Absent)


class Runtime:
    def __init__(self) -> None:
        self.cupy = import_cupy()
        self.ndarray = self.cupy.ndarray
        self.device_count = self.check_driver()
        # CuPy's own functions, with nothing round them, since every call uses them.
        cuda = self.cupy.cuda
        self.current_device: Callable[[], int] = cuda.runtime.getDevice
        self.set_device: Callable[[int], None] = cuda.runtime.setDevice
        self.current_stream: Callable[[int], Any] = cuda.get_current_stream  # has a .ptr
        self.launch_kernel: Callable[..., None] = cuda.driver.launchKernel
        self.launch_cooperatively: Callable[..., None] = cuda.driver.launchCooperativeKernel

    def check_driver(self) -> int:
        """The count of GPUs, or an error that says what is missing."""
        cuda = self.cupy.cuda
        major = self.cupy.cuda.driver.get_build_version() // 1000
        try:
            count = int(cuda.runtime.getDeviceCount())
        except cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(
                f"cupyops found no GPU with an NVIDIA driver for CUDA {major} ({error}). Install "
                "the driver (on Ubuntu: sudo ubuntu-drivers install) and check it with nvidia-smi"
            ) from error
        try:
            cuda.nvrtc.getVersion()
        except (RuntimeError, OSError, ImportError) as error:
            raise RuntimeError(
                "cupyops needs NVRTC to compile its kernels. "
                f"Install it with: {_INSTALL.format(major)}"
            ) from error
        return count

    def driver_version(self) -> int:
        """12010 for a driver of CUDA 12.1."""
        return int(self.cupy.cuda.runtime.driverGetVersion())

    # ---- Devices and kernels ----

    def on_device(self, index: int) -> AbstractContextManager[Any]:
        return self.cupy.cuda.Device(index)

    def device_of(self, address: int) -> int:
        return int(self.cupy.cuda.runtime.pointerGetAttributes(address).device)

    def facts(self, index: int) -> Device:
        device = self.cupy.cuda.Device(index)
        attributes = device.attributes
        transfers = 2 * 1000 * attributes["MemoryClockRate"]  # two a cycle, and it is in kHz
        return Device(
            architecture=int(device.compute_capability),
            bandwidth=transfers * attributes["GlobalMemoryBusWidth"] / 8,
            multiprocessors=attributes["MultiProcessorCount"],
            threads_per_multiprocessor=attributes["MaxThreadsPerMultiProcessor"],
            shared_per_block=attributes["MaxSharedMemoryPerBlock"],
            shared_per_multiprocessor=attributes["MaxSharedMemoryPerMultiprocessor"],
            l2_bytes=attributes["L2CacheSize"],
            nvrtc=self.cupy.cuda.nvrtc.getVersion()[0],
        )

    def compile(self, kernel: Kernel) -> Any:
        """A function for the current device, whose .ptr is its handle."""
        module = self.cupy.RawModule(
            code=sources.code(kernel),
            options=sources.nvrtc_options(kernel),
            name_expressions=[kernel.name],
        )
        try:
            function = module.get_function(kernel.name)
        except OSError:  # CuPy drops a kernel that it cannot save
            store = self.cupy.cuda.compiler._kernel_cache_backend
            store.save = partial(_save_ours_if_possible, type(store).save.__get__(store))
            function = module.get_function(kernel.name)
        if kernel.requested_shared_bytes:
            function.max_dynamic_shared_size_bytes = kernel.requested_shared_bytes
        return function.kernel

    # ---- Streams ----

    def new_stream(self) -> Any:
        return self.cupy.cuda.Stream(non_blocking=True)

    def synchronize(self, stream: int) -> None:
        self.cupy.cuda.runtime.streamSynchronize(stream)

    def mark(self, stream: int) -> Any:
        """An event, whose .synchronize() waits for the work now in `stream`."""
        event = self.cupy.cuda.Event(block=True, disable_timing=True)
        self.cupy.cuda.runtime.eventRecord(event.ptr, stream)
        return event

    def order(self, first: int, then: int) -> None:
        """Have the stream `then` wait for the work now in `first`."""
        if first != then:
            event = self.mark(first)
            self.cupy.cuda.runtime.streamWaitEvent(then, event.ptr)

    # ---- Graphs ----

    def capturing(self, stream: int) -> bool:
        return stream != 0 and bool(self.cupy.cuda.runtime.streamIsCapturing(stream))

    def capture_of(self, stream: int) -> graphs.Capture:
        return graphs.Capture(stream)

    def ignore_captures(self) -> None:
        """Let this thread use CUDA without spoiling a capture on another."""
        graphs.relax_capture_mode()

    # ---- Memory ----

    def pooled(self, size: int) -> Any:
        """Memory from CuPy's default pool, whichever allocator is set."""
        return self.cupy.get_default_memory_pool().malloc(size)

    def pinned(self, size: int) -> np.ndarray:
        return np.frombuffer(self.cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def zero(self, address: int, size: int, stream: int) -> None:
        self.cupy.cuda.runtime.memsetAsync(address, 0, size, stream)

    def write(self, address: int, source: np.ndarray, stream: int) -> None:
        """Copy contiguous host bytes to the GPU. Pinned ones must stay put until that is done."""
        api = self.cupy.cuda.runtime
        api.memcpyAsync(address, source.ctypes.data, source.nbytes, api.memcpyDefault, stream)

    def read(self, address: int, target: np.ndarray, stream: int) -> None:
        """Copy contiguous GPU bytes to the host, and wait for them."""
        api = self.cupy.cuda.runtime
        api.memcpyAsync(target.ctypes.data, address, target.nbytes, api.memcpyDefault, stream)
        self.synchronize(stream)


@cache
def runtime() -> Runtime:
    return Runtime()


def has_started() -> bool:
    return runtime.cache_info().currsize > 0


@cache
def device_facts(index: int) -> Device:
    return runtime().facts(index)


_compilations: set[Event] = set()  # under way; each is set at its end


@atexit.register
def _wait_for_compilations() -> None:
    """NVRTC crashes if the process exits under it, as it would under a daemon or after Ctrl-C."""
    if _compilations:
        with signals_deferred():
            for done in _compilations.copy():
                done.wait()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_compilations.clear)


# By kernel and device. CuPy itself keeps every module that it has loaded.
loaded: dict[tuple[Kernel, int], Any] = {}


def compiled(kernel: Kernel, device: int, where: Where = Where.HERE) -> Any:
    if function := loaded.get((kernel, device)):
        return function
    done = Event()
    try:
        _compilations.add(done)
        with runtime().on_device(device), compiling(where):
            return loaded.setdefault((kernel, device), runtime().compile(kernel))
    finally:
        done.set()
        _compilations.discard(done)
