"""The GPU's own timings of its work, from NVIDIA's CUPTI library."""

import ctypes
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from itertools import product
from time import perf_counter

from .delay import Delay
from .interrupts import raise_after_callbacks

_APIS = _DRIVER_API, _RUNTIME_API = 1, 2
_MAX_FUNCTIONS = 2048  # in either
_QUEUES_WORK = re.compile(rb"LaunchKernel|LaunchCooperative|GraphLaunch|Memcpy|Memset")
_KINDS = _MEMCPY, _MEMSET, _KERNEL = 1, 2, 10
_WITHIN_A_DEVICE = 8  # a kind of memcpy
_BUFFER_BYTES = 4 << 20
# Offsets into CUPTI's records. Each new version of a record has only added to its end.
_COPY_KIND, _START, _END, _KERNEL_NAME = 4, 16, 24, 104
_CORRELATION = {_MEMCPY: 44, _MEMSET: 44, _KERNEL: 92}
_CALL_CORRELATION = 64

_OnCall = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_uint32, c_void_p)
_OnRequest = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_OnFull = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)

TRANSFER, MEMCPY = "<transfer>", "<memcpy or memset>"  # in place of a kernel's name

# CUPTI keeps the addresses of their callbacks, even if a start has failed halfway.
_started: list["Tracer"] = []


def load() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path)
    except (ImportError, RuntimeError, ValueError) as error:
        raise RuntimeError(
            'profiling needs CUPTI. Install it with: pip install -U cuda-pathfinder "cuda-toolkit'
            '[cupti]==13.*" (write 12 for 13 if nvidia-smi shows CUDA 12)'
        ) from error


def parse(record: int) -> tuple[int, str, int, int]:
    """The correlation number, name, and first and last nanosecond of the record at this address."""
    kind = c_uint32.from_address(record).value
    if kind == _KERNEL:
        name = (c_char_p.from_address(record + _KERNEL_NAME).value or b"").decode()
    else:
        copy_kind = ctypes.c_uint8.from_address(record + _COPY_KIND).value
        name = TRANSFER if kind == _MEMCPY and copy_kind != _WITHIN_A_DEVICE else MEMCPY
    start, end = (c_uint64.from_address(record + offset).value for offset in (_START, _END))
    return c_uint32.from_address(record + _CORRELATION[kind]).value, name, start, end


class Tracer:
    """Calls `queued` in the thread that queues some work, and `finished` later, as `parse` gives.

    The two share a correlation number. All the kernels of a graph have that of its launch.
    """

    def __init__(
        self,
        queued: Callable[[int], None],
        finished: Callable[[int, str, int, int], None],
        delay: Delay,
    ) -> None:
        self._library, self._queued, self._finished = load(), queued, finished
        self._subscriber, self._delay = c_void_p(), delay
        self._buffers: dict[int, ctypes.Array[c_uint64]] = {}
        self._full = deque[tuple[int, int]]()  # each buffer's address and bytes
        self._callbacks = _OnCall(self._called), _OnRequest(self._lend), _OnFull(self._take_back)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise RuntimeError(f"{function} gave error {status}. Another profiler may be attached")

    def start(self) -> None:
        _started.append(self)
        on_call, *for_buffers = self._callbacks
        raise_after_callbacks(self._called, self._lend, self._take_back)
        self._call("cuptiSubscribe", byref(self._subscriber), on_call, None)
        name, enabled = c_char_p(), 0
        for api, function in product(_APIS, range(_MAX_FUNCTIONS)):
            unknown = self._library.cuptiGetCallbackName(api, function, byref(name))
            if not unknown and _QUEUES_WORK.search(name.value or b""):
                # A CUPTI that is newer than the driver lists functions that the driver lacks.
                enabled += not self._library.cuptiEnableCallback(1, self._subscriber, api, function)
        if not enabled:
            raise RuntimeError("CUPTI could watch none of the driver's functions")
        self._call("cuptiActivityRegisterCallbacks", *for_buffers)
        for kind in _KINDS:
            self._call("cuptiActivityEnable", kind)

    def flush(self) -> None:
        """Work that has not finished is lost."""
        self._library.cuptiActivityFlushAll(1)
        self._read_full_buffers()

    def stop(self) -> None:
        self.flush()
        for kind in _KINDS:
            self._library.cuptiActivityDisable(kind)
        self._library.cuptiUnsubscribe(self._subscriber)

    def _called(self, _data: int, _api: int, _function: int, call: int) -> None:
        if not c_uint32.from_address(call).value:  # on the way in
            start = perf_counter()
            self._queued(c_uint32.from_address(call + _CALL_CORRELATION).value)
            self._read_full_buffers()
            self._delay.add_since(start)

    def _lend(
        self, address: "ctypes._Pointer[c_void_p]", *sizes: "ctypes._Pointer[c_size_t]"
    ) -> None:
        buffer = (c_uint64 * (_BUFFER_BYTES // 8))()
        self._buffers[ctypes.addressof(buffer)] = buffer
        address[0], sizes[0][0], sizes[1][0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0

    def _take_back(self, _context: int, _stream: int, address: int, _size: int, used: int) -> None:
        """On a thread of CUPTI's, where reading it would delay the program by an unknown time."""
        self._full.append((address, used))

    def _read_full_buffers(self) -> None:
        while self._full:
            with suppress(IndexError):  # another thread has taken it
                self._read(*self._full.popleft())

    def _read(self, address: int, filled: int) -> None:
        record, advance = c_void_p(), self._library.cuptiActivityGetNextRecord
        while not advance(c_void_p(address), c_size_t(filled), byref(record)) and record.value:
            correlation, name, start, end = parse(record.value)
            if end > start > 0:
                self._finished(correlation, name, start, end)
        del self._buffers[address]
