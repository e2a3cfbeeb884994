"""Runs the real API, planner and kernels on the CPU, for machines with no GPU.

CuPy arrays are given host memory, and the kernels are built by the C++ compiler. A misaligned or
out-of-bounds access raises. It says nothing about speed, and does not flush subnormals as plain
float32 operators do under CuPy.
"""

import ctypes
import hashlib
import os
import subprocess
import tempfile
import threading
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

import cupy
import numpy as np

from cupyops._cuda import memory, runtime, sources
from cupyops._plan.layout import H100

from ..helpers import gpu, host

HERE = Path(__file__).parent
BUILDS = HERE.parents[1] / "build" / "emulator"
FLAGS = ("-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-fwrapv", "-w")
MEMORY_LIMIT = 16 << 30
_one_grid_at_a_time = threading.Lock()
_state = threading.local()


class KernelError(AssertionError):
    pass


def build(code, options, mode=ctypes.RTLD_LOCAL):
    key = repr((code, options, FLAGS, (HERE / "cuda.h").read_text()))
    library = BUILDS / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as scratch:
            partial = Path(scratch) / library.name
            command = [os.environ.get("CXX", "g++"), *FLAGS, *options, "-xc++", "-", "-o", partial]
            done = subprocess.run(command, input=code, text=True, capture_output=True, check=False)
            assert done.returncode == 0, done.stderr
            partial.replace(library)
    return ctypes.CDLL(library, mode)


@cache
def scheduler():
    library = build((HERE / "scheduler.cpp").read_text(), (), ctypes.RTLD_GLOBAL)
    library.run_grid.restype = ctypes.c_char_p
    return library


def allocate(size):
    if size > MEMORY_LIMIT:
        raise cupy.cuda.memory.OutOfMemoryError(size, 0)
    block = np.full(size + 256, 0xAB, np.uint8)
    address = block.ctypes.data + -block.ctypes.data % 256
    device = getattr(_state, "device", 0)
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, block, device), 0)


def launch(entry, grid, block, arguments, shared_bytes):
    arrays = [a for a in arguments if isinstance(a, cupy.ndarray)]
    spans = [a.data.ptr + end for a in arrays for end in memory.layout_of(a).bounds]
    raw = [
        (a if isinstance(a, np.void) else np.uint64(0 if a is None else a.data.ptr)).tobytes()
        for a in arguments
    ]
    with _one_grid_at_a_time:
        fault = scheduler().run_grid(
            entry,
            *grid,
            *block,
            shared_bytes,
            (ctypes.c_char_p * len(raw))(*raw),
            (ctypes.c_int * len(raw))(*map(len, raw)),
            (ctypes.c_uint64 * len(spans))(*spans),
            len(arrays),
        )
    if fault:
        raise KernelError(fault.decode())


class EmulatedRuntime(runtime.Runtime):
    def check_driver(self):
        cupy.cuda.set_allocator(allocate)
        cupy.asarray, cupy.ndarray.get = gpu, host  # for the examples, which use CuPy's own
        return 2

    def current_device(self):
        return getattr(_state, "device", 0)

    @contextmanager
    def on_device(self, index):
        previous, _state.device = self.current_device(), index
        try:
            yield
        finally:
            _state.device = previous

    def facts(self, index):
        return H100

    def compile(self, kernel):
        scheduler()
        code = (
            f'#include "{HERE / "cuda.h"}"\n{sources.code(kernel)}\n'
            'extern "C" __attribute__((visibility("default")))\n'
            "bool entry(const void* const* bytes, const int* sizes) {\n"
            f"  return call_kernel({kernel.expression}, bytes, sizes);\n}}\n"
        )
        entry = build(code, (*sources.definitions(kernel), "-fvisibility=hidden")).entry
        return lambda *arguments: launch(entry, *arguments)

    def capturing(self):
        return False

    def synchronize(self):
        pass

    def new_stream(self):
        return nullcontext()

    def pinned(self, size):
        return np.empty(size, np.uint8)

    def write(self, target, source):
        ctypes.memmove(target.data.ptr, source.ctypes.data, source.nbytes)

    def read(self, source, target):
        ctypes.memmove(target.ctypes.data, source.data.ptr, target.nbytes)


def install_if_no_gpu():
    """Returns whether the emulator is in use."""
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError:
        runtime.Runtime = EmulatedRuntime
    return isinstance(runtime.runtime(), EmulatedRuntime)
