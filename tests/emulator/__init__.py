"""Runs the real API, planner and kernels on the CPU, for machines with no GPU.

CuPy arrays are given host memory, and the kernels are built by the C++ compiler. A misaligned or
out-of-bounds access raises, as does a read of unwritten workspace. It says nothing about speed, and
does not flush subnormals as plain float32 operators do under CuPy.
"""

import ctypes
import re
import threading
import weakref
from contextlib import contextmanager
from functools import cache, partial
from operator import call
from types import SimpleNamespace

import cupy
import numpy as np

from cupyops._core.device import H100
from cupyops._runtime import driver, launcher, sources
from cupyops._schedule.plan import WORKSPACE, Buffer
from cupyops._traversals.loop import LOOP

from ..helpers import gpu, host
from . import streams
from .compiler import HERE, build, precompiled

MEMORY_LIMIT = 16 << 30
_one_grid_at_a_time = threading.Lock()
_state = threading.local()
_blocks = weakref.WeakValueDictionary()  # by address
_written = {}  # by a workspace's address: a mark for each byte


class KernelError(AssertionError):
    pass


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
    _blocks[address] = block
    device = getattr(_state, "device", 0)
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, block, device), 0)


def _block_at(address):
    found = [b for b in _blocks.copy().values() if 0 <= address - b.ctypes.data < b.size]
    return found[0] if found else None


def _watch(workspace):
    """Have the scheduler follow the block that holds this address, if it is one of ours."""
    block, watched = _block_at(workspace) if workspace else None, (0, 0, 0)
    if block is not None:
        start = block.ctypes.data
        if start not in _written:
            _written[start] = np.zeros_like(block)
            weakref.finalize(block, _written.pop, start)
        watched = start, block.size, _written[start].ctypes.data
    scheduler().watch_workspace(*map(ctypes.c_uint64, watched))


class BoundedLauncher(launcher.Launcher):
    """Tells the emulator which bytes a launch may touch, and how large its arguments are."""

    def __init__(self, step, places, device, more_bytes=0):
        super().__init__(step, places, device, more_bytes)
        self.parameter_bytes = step.launch.parameters.size + more_bytes
        self.is_a_loop = step.launch.traversal.variant == LOOP
        given = [argument for argument in step.arguments if argument]
        self.buffers = [p for p, a in zip(places, given) if type(a) is Buffer]
        self.in_workspace = [p for p, a in zip(places, given) if a.slot == WORKSPACE]
        self.argument_count, self.outputs = len(step.arguments), step.outputs
        allowed = step.launch.kernel.requested_shared_bytes or H100.shared_per_block
        assert step.launch.traversal.shared_bytes <= allowed

    @staticmethod
    def geometry_of(step):
        bounds = [x.layout.bounds for x in step.arguments if type(x) is Buffer]
        return super(BoundedLauncher, BoundedLauncher).geometry_of(step), tuple(bounds)

    def run(self, values, stream, geometry, held=None):
        geometry, bounds = (geometry, ()) if self.is_a_loop else geometry
        spans = [values[place] + end for place, ends in zip(self.buffers, bounds) for end in ends]
        if self.is_a_loop:  # its addresses are on its tape, and may be any array's
            spans = [at + end for at, b in _blocks.copy().items() for end in (0, b.size - 256)]
            self.outputs = len(spans) // 2
        sizes = [self.parameter_bytes] + [16] * self.argument_count
        workspace = values[self.in_workspace[0]] if self.in_workspace else None
        outer = getattr(_state, "launch", None)  # that a signal handler has interrupted
        tell = partial(setattr, _state, "launch")
        make = call if held is None else lambda *given: held.append(given)
        make(tell, (sizes, spans, self.outputs, workspace))
        super().run(values, stream, geometry, held)
        make(tell, outer)


def launch_kernel(entry, grid, _y, _z, threads, _b, _c, shared_bytes, stream, table, extra=None):
    sizes, spans, outputs, workspace = _state.launch
    addresses = (ctypes.c_void_p * len(sizes)).from_address(table)
    arguments = list(map(ctypes.string_at, addresses, sizes))
    memory = spans, outputs, workspace, extra is None
    work = partial(run_grid, entry, grid, threads, shared_bytes, arguments, *memory)
    if recording := streams.by_number(stream).recording:
        used = [weakref.ref(b) for b in map(_block_at, spans[::2]) if b is not None]
        recording.launches.append(partial(_replay, work, used))
    else:
        work()


def _replay(work, used):
    if any(block() is None for block in used):
        raise KernelError("a graph uses memory that has been freed")
    work()


def run_grid(entry, grid, threads, shared_bytes, arguments, spans, outputs, workspace, cooperative):
    with _one_grid_at_a_time:
        _watch(workspace)
        fault = scheduler().run_grid(
            ctypes.c_void_p(entry),
            grid,
            threads,
            shared_bytes,
            (ctypes.c_char_p * len(arguments))(*arguments),
            len(arguments[0]),
            (ctypes.c_uint64 * len(spans))(*spans),
            len(spans) // 2,
            outputs,
            cooperative,
        )
    if fault:
        raise KernelError(fault.decode())


def _as_array(values, dtype=None):
    return values if isinstance(values, cupy.ndarray) else gpu(values, dtype)


class EmulatedRuntime(driver.Runtime):
    def __init__(self):
        super().__init__()
        cupy.cuda.set_allocator(allocate)
        cupy.asarray, cupy.ndarray.get = _as_array, host  # for the examples, which use CuPy's own
        launcher.Launcher, self.launch_kernel = BoundedLauncher, launch_kernel
        self.launch_cooperatively = launch_kernel
        self.current_device = lambda: getattr(_state, "device", 0)
        self.set_device = partial(setattr, _state, "device")
        self.current_stream = lambda device: streams.current()

    def check_driver(self):
        return 2

    def driver_version(self):
        return 13000

    @contextmanager
    def on_device(self, index):
        previous, _state.device = self.current_device(), index
        try:
            yield
        finally:
            _state.device = previous

    def device_of(self, address):
        return 0

    def facts(self, index):
        return H100

    def compile(self, kernel):
        scheduler()
        # CuPy's headers need a CUDA compiler.
        source = re.sub(r"#include .cupy/.*", f'#include "{HERE / "cupy.h"}"', sources.code(kernel))
        code = (
            f'#include "{HERE / "cuda.h"}"\n{source}\n'
            'extern "C" __attribute__((visibility("default")))\n'
            "bool entry(const void* const* bytes, int size) {\n"
            f"  return call_kernel({kernel.name}, bytes, size);\n}}\n"
        )
        standard = precompiled("math.h", *["complex"] * ("cupy.h" in source))
        entry = build(code, (*standard, *sources.definitions(kernel), "-fvisibility=hidden")).entry
        return SimpleNamespace(ptr=ctypes.cast(entry, ctypes.c_void_p).value)

    def new_stream(self):
        return streams.Stream()

    def synchronize(self, stream):
        assert not self.capturing(stream), "a capture cannot wait"

    def mark(self, stream):
        return SimpleNamespace(synchronize=lambda: None)

    def order(self, first, then):
        pass

    def capturing(self, stream):
        return streams.by_number(stream).recording is not None

    def capture_of(self, stream):
        return streams.Capture(streams.by_number(stream).recording)

    def ignore_captures(self):
        pass

    def pooled(self, size):
        return allocate(size)

    def pinned(self, size):
        return np.empty(size, np.uint8)

    def zero(self, address, size, stream):
        ctypes.memset(address, 0, size)

    def write(self, address, source, stream):
        ctypes.memmove(address, source.ctypes.data, source.nbytes)

    def read(self, address, target, stream):
        self.synchronize(stream)
        ctypes.memmove(target.ctypes.data, address, target.nbytes)


def install_if_no_gpu():
    """Returns whether the emulator is in use."""
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError:
        driver.Runtime = EmulatedRuntime
    return isinstance(driver.runtime(), EmulatedRuntime)
