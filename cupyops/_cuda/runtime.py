"""Every call that needs the CUDA driver. The tests' emulator replaces this one class."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from .._plan.layout import Device
from .._plan.plan import Kernel, Launch
from . import sources

Array: TypeAlias = Any  # a cupy.ndarray; CuPy is optional, and has no annotations for it

_INSTALL = 'pip install cupy-cuda{0}x "cuda-toolkit[nvrtc,cudart]=={0}.*"'


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            f"cupyops needs CuPy to use a GPU. Install it with: {_INSTALL.format(13)} "
            "(write 12 for 13 if nvidia-smi shows CUDA 12)"
        ) from error
    return cupy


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

    @cached_property
    def current_device(self) -> Callable[[], int]:
        """CuPy's own function, since every call asks."""
        return self.cupy.cuda.runtime.getDevice

    def on_device(self, index: int) -> AbstractContextManager[Any]:
        return self.cupy.cuda.Device(index)

    def facts(self, index: int) -> Device:
        attributes = self.cupy.cuda.Device(index).attributes
        names = "MultiProcessorCount", "MaxSharedMemoryPerBlock", "MaxSharedMemoryPerMultiprocessor"
        return Device(*(attributes[name] for name in (*names, "L2CacheSize")))

    def compile(self, kernel: Kernel) -> Callable[..., None]:
        """A function of (grid, block, arguments, shared bytes), for the current device."""
        module = self.cupy.RawModule(
            code=sources.code(kernel),
            options=sources.nvrtc_options(kernel),
            name_expressions=[kernel.expression],
        )
        return module.get_function(kernel.expression).kernel

    def capturing(self) -> bool:
        return bool(self.cupy.cuda.get_current_stream().is_capturing())

    def synchronize(self) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

    def new_stream(self) -> AbstractContextManager[Any]:
        return self.cupy.cuda.Stream(non_blocking=True)

    def pinned(self, size: int) -> np.ndarray:
        return np.frombuffer(self.cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def write(self, target: Array, source: np.ndarray) -> None:
        """Copy contiguous host bytes to the GPU. Pinned ones must stay put until that is done."""
        stream = self.cupy.cuda.get_current_stream()
        target.data.copy_from_host_async(source.ctypes.data, source.nbytes, stream)

    def read(self, source: Array, target: np.ndarray) -> None:
        """Copy contiguous GPU bytes to the host, and wait for them."""
        stream = self.cupy.cuda.get_current_stream()
        source.data.copy_to_host_async(target.ctypes.data, target.nbytes, stream)
        self.synchronize()


@cache
def runtime() -> Runtime:
    return Runtime()


@cache
def device_facts(index: int) -> Device:
    return runtime().facts(index)


@lru_cache(maxsize=512)
def compiled(kernel: Kernel, device: int) -> Callable[..., None]:
    with runtime().on_device(device):
        return runtime().compile(kernel)


def launcher(launch: Launch | None, device: int) -> Callable[..., None]:
    """A function of a kernel's per-call arguments, to be called with `device` current."""
    if launch is None:
        return lambda *arguments: None
    function = compiled(launch.kernel, device)
    # np.void is CuPy's quickest way to pass a struct by value.
    grid, block, parameters = (launch.grid,), (launch.threads,), np.void(launch.parameters)
    shared_bytes = launch.shared_bytes
    return lambda *arguments: function(grid, block, (parameters, *arguments), shared_bytes)
