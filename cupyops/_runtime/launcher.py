"""Launches one kernel from addresses and a stream, in as little host time as Python allows."""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, TypeAlias

from .._core.limits import check_limit
from .._graph.expression import MAX_INPUTS, MAX_OUTPUTS
from .._schedule.plan import Buffer, Step
from .driver import compiled, runtime
from .generated import Code, function_of

MAX_ARGUMENTS = MAX_INPUTS + MAX_OUTPUTS + 1  # after a kernel's parameters; the last is a mask
MAX_PARAMETER_BYTES = 32764  # CUDA's limit on all of a kernel's arguments together
# Drivers before that of CUDA 12.1 take fewer bytes than an array of high rank needs.
_OLD_LIMIT_BYTES, _FIRST_ROOMY_DRIVER = 4096, 12010

# A buffer holds the table of addresses that the driver reads, the arguments, and the parameters.
_ARGUMENT_BYTES = 16
_ARGUMENTS_AT = 8 * (1 + MAX_ARGUMENTS)
_PARAMETERS_AT = _ARGUMENTS_AT + MAX_ARGUMENTS * _ARGUMENT_BYTES

Geometry: TypeAlias = tuple[int, int, int, bytes]  # blocks, threads, shared bytes and parameters
# Calls that are yet to be made, each as a function and its arguments. All are of compiled code, so
# they can be made in a row with no chance for a signal handler to run.
HeldCalls: TypeAlias = list[tuple[Any, ...]]

_CALL = "handle, grid, 1, 1, threads, 1, 1, shared_bytes, stream, table{extra}"
_LAUNCH = f"""\
grid, threads, shared_bytes, parameters = geometry
free = scratch.free
memory, table = buffer = free.pop() if free else new_buffer()
pack(memory, {_ARGUMENTS_AT}, {{arguments}}parameters)
if held is None:
    launch({_CALL})
    free.append(buffer)
else:
    held += (launch, {_CALL}), (free.append, buffer)"""


def _new_buffer() -> tuple[bytearray, int]:
    memory = bytearray(_PARAMETERS_AT + MAX_PARAMETER_BYTES)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    places = _PARAMETERS_AT, *range(_ARGUMENTS_AT, _PARAMETERS_AT, _ARGUMENT_BYTES)
    struct.pack_into(f"{len(places)}Q", memory, 0, *[start + place for place in places])
    return memory, start


class _Scratch(threading.local):
    """Each thread's free buffers. A signal handler's launch may come in the middle of another."""

    def __init__(self) -> None:
        runtime().set_device(runtime().current_device())  # gives a new thread its CUDA context
        self.free: list[tuple[bytearray, int]] = []


_scratch = cache(_Scratch)


@lru_cache(maxsize=1024)
def _packer(codes: str, parameter_bytes: int) -> struct.Struct:
    formats = {"b": "Q8x", "s": "16s", "-": "16x"}  # a buffer, a scalar, none
    arguments = "".join(map(formats.__getitem__, codes.ljust(MAX_ARGUMENTS, "-")))
    return struct.Struct(f"={arguments}{parameter_bytes}s")


def _check_room(parameter_bytes: int, arguments: int) -> None:
    check_limit(arguments, MAX_ARGUMENTS, "arguments to a kernel")
    size = parameter_bytes + arguments * _ARGUMENT_BYTES
    check_limit(size, MAX_PARAMETER_BYTES, "bytes of kernel parameters")
    if size > _OLD_LIMIT_BYTES and runtime().driver_version() < _FIRST_ROOMY_DRIVER:
        raise RuntimeError(
            f"an array with so many axes needs {size} bytes of kernel parameters, and this driver "
            f"takes {_OLD_LIMIT_BYTES}: install an NVIDIA driver of version 530 or later"
        )


class Launcher:
    """A step's kernel, compiled for one device. Its grid and parameters come with each call."""

    def __init__(self, step: Step, places: Sequence[int], device: int, more_bytes: int = 0) -> None:
        """`places` says where each of the step's arguments lies in the list that `run` takes.

        A call's parameters may have `more_bytes` than the step's own.
        """
        parameter_bytes, cuda = step.launch.parameters.size + more_bytes, runtime()
        self._is_cooperative = step.launch.is_cooperative
        _check_room(parameter_bytes, len(step.arguments))
        self._function = compiled(step.launch.kernel, device)
        codes = ["-" if a is None else "b" if type(a) is Buffer else "s" for a in step.arguments]
        self._places = places
        self._constants = {
            "scratch": _scratch(),
            "new_buffer": _new_buffer,
            "pack": _packer("".join(codes), parameter_bytes).pack_into,
            "launch": cuda.launch_cooperatively if self._is_cooperative else cuda.launch_kernel,
            "handle": self._function.ptr,
        }

    @staticmethod
    def geometry_of(step: Step) -> Geometry:
        walk = step.launch.traversal
        return walk.grid, walk.threads, walk.shared_bytes, step.launch.parameters.packed()

    def _code(self, value: str) -> Code:
        arguments = "".join(f"{value.format(place)}, " for place in self._places)
        extra = "" if self._is_cooperative else ", 0"
        return Code(_LAUNCH.format(arguments=arguments, extra=extra), self._constants)

    def inlined(self) -> Code | None:
        """What `run` does, on `value0` and the rest. A class that adds to `run` has none."""
        return self._code("value{}") if type(self).run is _OWN_RUN else None

    @cached_property
    def _launch(self) -> Callable[..., None]:
        return function_of("run", "values, stream, geometry, held", self._code("values[{}]"))

    def run(
        self, values: list[Any], stream: int, geometry: Geometry, held: HeldCalls | None = None
    ) -> None:
        self._launch(values, stream, geometry, held)


_OWN_RUN = Launcher.run
