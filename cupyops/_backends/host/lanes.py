"""The threads, streams and buffers that carry chunks to a GPU and back.

A lane takes a chunk from start to finish, so one lane's transfers overlap another's kernel and a
third's host copies. The whole process shares the lanes, which is what bounds their memory.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from threading import BoundedSemaphore, Event, Thread, local
from typing import Any

import numpy as np

from ..._core.dtypes import native
from ..._core.layout import Layout, dense_like
from ..._core.views import host_layout
from ..._runtime.driver import runtime
from ..._runtime.signals import signals_deferred

# With at most four arrays a call, these keep both GPU and pinned memory within 512 MiB.
CHUNK_BYTES = 8 << 20
MAX_LANES = 16

_free_lanes = BoundedSemaphore(MAX_LANES)
_caller = local()


@cache
def _pool_stream(device: int) -> Any:
    """CuPy's pool keeps each stream's blocks apart, so all buffers are allocated under one."""
    return runtime().new_stream()


class StagingBuffer:
    """A pinned buffer and its twin on the GPU. They have one size, so that the pools reuse them."""

    def __init__(self) -> None:
        self._pinned = runtime().pinned(CHUNK_BYTES)
        self._remote = runtime().cupy.cuda.alloc(CHUNK_BYTES)
        self.address: int = self._remote.ptr

    def stage(self, chunk: np.ndarray) -> tuple[np.ndarray, Layout]:
        """The pinned buffer as a dense array in the chunk's own memory order, and its layout."""
        layout = dense_like(host_layout(chunk))
        local = np.ndarray(chunk.shape, native(chunk.dtype), self._pinned, strides=layout.strides)
        return local, layout


class Lane:
    def __init__(self, arrays: int) -> None:
        self.buffers = [StagingBuffer() for _ in range(arrays)]
        self._stream = runtime().new_stream()
        self.stream: int = self._stream.ptr


@contextmanager
def _permits(wanted: int) -> Iterator[int]:
    """As many as are free, after waiting for one."""
    if getattr(_caller, "has_lanes", False):
        yield 1  # for a signal handler, which would wait for ever for the call that it interrupted
        return
    count = 0
    try:
        _caller.has_lanes = True
        while count < wanted and _free_lanes.acquire(blocking=not count):
            count += 1
        yield count
    finally:
        if count:
            _free_lanes.release(count)
        _caller.has_lanes = False


@contextmanager
def _lanes(wanted: int, arrays: int, device: int) -> Iterator[list[Lane]]:
    cuda = runtime()
    lanes: list[Lane] = []
    with _permits(wanted) as count:
        try:
            with signals_deferred(), cuda.on_device(device):  # a handler would see our stream
                current = cuda.current_stream(device)
                # Not `with`, which would end by undoing a caller's own .use().
                _pool_stream(device).use()
                try:
                    lanes += (Lane(arrays) for _ in range(count))
                finally:
                    current.use()
                cuda.synchronize(_pool_stream(device).ptr)  # an allocator may work in its stream
            yield lanes
        finally:
            for lane in lanes:
                lane.buffers.clear()  # a traceback may keep the lanes themselves


def carry(
    work: Callable[[Lane, Any], None], chunks: Sequence[Any], arrays: int, device: int
) -> None:
    """Call work(lane, chunk) for every chunk. However it ends, no lane is still writing."""
    remaining, stop = iter(chunks), Event()
    errors: list[BaseException] = []

    def drive(lane: Lane, began: Event, done: Event) -> None:
        began.set()
        try:
            runtime().ignore_captures()
            runtime().set_device(device)
            while not stop.is_set() and (chunk := next(remaining, None)) is not None:
                work(lane, chunk)
        except BaseException as error:
            errors.append(error)
            stop.set()
        finally:
            done.set()

    wanted = min(MAX_LANES, os.cpu_count() or 1, len(chunks))
    with _lanes(wanted, arrays, device) as lanes:
        signals = [(Event(), Event()) for _ in lanes]
        try:
            for lane, signal in zip(lanes, signals):
                # No executor: those refuse work once the main thread has ended.
                Thread(target=drive, args=(lane, *signal), name="cupyops-lane").start()
            for _, done in signals:
                done.wait()
        finally:
            stop.set()  # so a lane that has not begun by now will do nothing
            with signals_deferred():
                for began, done in signals:
                    if began.is_set():
                        done.wait()
    if errors:
        raise errors[0]
