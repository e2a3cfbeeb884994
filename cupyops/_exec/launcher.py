"""Launches one kernel from addresses and a stream, in as little host time as Python allows."""

import ctypes
import struct
import threading
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from .._ops.call import Buffer, Step
from .runtime import compiled, runtime

_MAX_ARGUMENTS, _ARGUMENT_BYTES = 5, 16  # after a kernel's parameters
_TABLE_AT = _MAX_ARGUMENTS * _ARGUMENT_BYTES
# Drivers before that of CUDA 12.1 take fewer bytes of arguments than an array of high rank needs.
_OLD_LIMIT_BYTES, _FIRST_ROOMY_DRIVER = 4096, 12010


def _new_buffer() -> tuple[bytearray, int]:
    """Room for the arguments, and the address of the table of theirs that the driver reads."""
    memory = bytearray(_TABLE_AT + 8 * (1 + _MAX_ARGUMENTS))
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    places = range(start, start + _TABLE_AT, _ARGUMENT_BYTES)
    struct.pack_into(f"{_MAX_ARGUMENTS}Q", memory, _TABLE_AT + 8, *places)
    return memory, start + _TABLE_AT


class _Scratch(threading.local):
    """Each thread's free buffers. A signal handler's launch may come in the middle of another."""

    def __init__(self) -> None:
        runtime().set_device(runtime().current_device())  # gives a new thread its CUDA context
        self.free: list[tuple[bytearray, int]] = []


_scratch = cache(_Scratch)


@cache
def _packer(codes: str) -> struct.Struct:
    """Packs the arguments, then the table's first entry: the address of the parameters."""
    formats = {"b": "Q8x", "s": "16s", "-": "16x"}  # a buffer, a scalar, none
    return struct.Struct(
        "=" + "".join(map(formats.__getitem__, codes.ljust(_MAX_ARGUMENTS, "-"))) + "Q"
    )


def _check_room(parameters: bytes) -> None:
    size = len(parameters) + _TABLE_AT
    if size > _OLD_LIMIT_BYTES and runtime().driver_version() < _FIRST_ROOMY_DRIVER:
        raise RuntimeError(
            f"an array with so many axes needs {size} bytes of kernel parameters, and this driver "
            f"takes {_OLD_LIMIT_BYTES}: install an NVIDIA driver of version 530 or later"
        )


class Launcher:
    """A step, compiled for one device. It keeps none of the plan but its bytes."""

    def __init__(self, step: Step, places: Sequence[int], device: int) -> None:
        """`places` says where each of the step's arguments lies in the list that `run` takes."""
        self._parameters = step.launch.parameters.packed()
        _check_room(self._parameters)
        self._address = ctypes.c_void_p.from_buffer(ctypes.c_char_p(self._parameters)).value
        self._function = compiled(step.launch.kernel, device)
        self._handle, self._launch_kernel = self._function.ptr, runtime().launch_kernel
        traversal = step.launch.traversal
        self._grid, self._threads = traversal.grid, traversal.threads
        self._shared_bytes = traversal.shared_bytes
        codes = ["-" if a is None else "b" if type(a) is Buffer else "s" for a in step.arguments]
        self._pack, self._scratch = _packer("".join(codes)).pack_into, _scratch()
        # Given one index, itemgetter would not return a sequence.
        self._pick = (
            itemgetter(*places) if places[1:] else itemgetter(slice(places[0], places[0] + 1))
        )

    def run(self, values: list[Any], stream: int) -> None:
        free = self._scratch.free
        memory, table = buffer = free.pop() if free else _new_buffer()
        self._pack(memory, 0, *self._pick(values), self._address)
        self._launch_kernel(
            self._handle,
            self._grid,
            1,
            1,
            self._threads,
            1,
            1,
            self._shared_bytes,
            stream,
            table,
            0,
        )
        free.append(buffer)
