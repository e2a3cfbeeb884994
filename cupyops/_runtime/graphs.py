"""The driver's calls about graph capture that CuPy does not wrap."""

import ctypes
import sys
from ctypes import byref, c_int, c_uint64, c_void_p
from functools import cache
from typing import Any

_RELAXED_CAPTURE = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_NO_DESTRUCTOR_SYNC = 1  # CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
_MOVE_REFERENCE = 1  # CU_GRAPH_USER_OBJECT_MOVE

# The driver tells of a graph's end from a thread of its own, perhaps as Python exits, so it must
# not run Python. It releases one of CPython's raw locks instead, which needs no interpreter.
_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_release_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := _driver()[name](*arguments):
        raise RuntimeError(f"{name} failed with CUDA error {status}")


def relax_capture_mode() -> None:
    _call("cuThreadExchangeStreamCaptureMode", byref(c_int(_RELAXED_CAPTURE)))


class Capture:
    """The graph that a stream is capturing."""

    def __init__(self, stream: int) -> None:
        status, number, self._graph = c_int(), c_uint64(), c_void_p()
        found = byref(status), byref(number), byref(self._graph)
        _call("cuStreamGetCaptureInfo_v2", c_void_p(stream), *found, None, None)
        self.number = number.value  # unique in the process

    def watch(self) -> None:
        """Call this once, during the capture, for `ended` to work."""
        self._lock, handle = c_void_p(_new_lock()), c_void_p()
        _acquire(self._lock, 0)
        _call("cuUserObjectCreate", byref(handle), self._lock, _release, 1, _NO_DESTRUCTOR_SYNC)
        _call("cuGraphRetainUserObject", self._graph, handle, 1, _MOVE_REFERENCE)

    def ended(self) -> bool:
        """Whether the graph and all its instances are destroyed. Once it is, ask no more."""
        if not _acquire(self._lock, 0):
            return False
        _release(self._lock)
        _free_lock(self._lock)
        return True
