"""What the runtime needs of an array library, and how it describes a call's operands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.device import SECTOR
from .._core.dtypes import PYTHON_SCALARS
from .._core.layout import Layout
from .driver import Array, gpu_array_type
from .generated import Code
from .tally import Tally

# For what is too slow to put in a description. It takes operands, and whether they are vetted; and
# says whether they are like those of a cached call, and may be used as they stand.
Guard: TypeAlias = Callable[[Sequence[Any], bool], bool]


class Backend(ABC):
    """A library in whose memory and stream a call can run, with nothing in between."""

    written: Any = None  # a function, if the library must be told that an array has changed

    def guard(self, operands: Sequence[Any]) -> Guard | None:
        return None

    @abstractmethod
    def address(self, array: Any) -> int: ...

    @abstractmethod
    def layout(self, array: Any) -> Layout: ...

    @abstractmethod
    def gpu_of(self, array: Any) -> int | None: ...

    @abstractmethod
    def allocation(self, layout: Layout) -> tuple[Any, Any]:
        """A new array's shape and strides, in the form that its allocator is quickest with."""

    @abstractmethod
    def allocator(self, layout: Layout, device: int, subclass: type | None) -> Code:
        """From an `allocation`, it sets `made` to such an array, and `value` to its address."""

    @abstractmethod
    def workspace(self, size: int, device: int) -> tuple[int, Any]:
        """An address, and its owner, which must be safe to drop once the work has been queued."""

    @abstractmethod
    def stream_finder(self, device: int) -> Callable[[], int]:
        """A quick function for the stream that the library would work on."""

    def stream(self, device: int) -> int:
        return self.stream_finder(device)()


@dataclass(slots=True)
class Place:
    """Where calls of one kind run, whatever their extents. Bare addresses need only a device."""

    device: int
    backend: Any = None
    find_stream: Any = None
    current_device: Callable[[], int] | None = None  # if there are several
    if_not_current: str = ""  # why the call is then left, where it does not switch the device
    finish: Callable[[int], None] | None = None  # for another library's stream to follow
    guard: Guard | None = None
    subclass: type | None = None  # of CuPy's array, among the operands
    tally: Tally | None = None  # for a library's own calls
    may_be_left: bool = False  # whether the library has the same bits, so that admission applies


class Vetted(NamedTuple):
    place: Place
    operands: tuple[Any, ...]  # as a Spec has them
    values: list[Any]  # as an Executable takes them


# It takes the options and operands of a call that the cache does not know. It may leave the call.
Vet: TypeAlias = Callable[[tuple[Any, ...], Sequence[Any]], Vetted]

# The description of an operand that needs a closer look each time. It cannot be hashed.
UNCACHEABLE: list[None] = []


def _describe_cupy_array(array: Array) -> tuple[object, int]:
    data = array.data
    address = data.ptr
    alignment, device = address % SECTOR, data.device_id
    return (array.shape, array.strides, array.dtype, type(array), alignment, device), address


class _Describers(dict[type, Callable[[Any], tuple[object, Any]]]):
    """By type, a quick function from an operand to its description and its value in a launch.

    An array's description is a tuple that begins with its shape and strides. With the guard, it
    settles all but the values that could change how a call goes. PyTorch's adapter adds its own.
    A plain CuPy array is the commonest operand, and `calls.run` describes that itself.
    """

    def __missing__(self, kind: type) -> Callable[[Any], tuple[object, Any]]:
        describe: Callable[[Any], tuple[object, Any]]
        if issubclass(kind, gpu_array_type()):
            describe = _describe_cupy_array
        elif kind in PYTHON_SCALARS:
            describe = lambda scalar: (kind, scalar)  # noqa: E731
        elif issubclass(kind, np.generic):
            describe = lambda scalar: (scalar.dtype, scalar)  # noqa: E731
        else:
            return lambda other: (UNCACHEABLE, None)
        self[kind] = describe
        return describe


DESCRIBERS = _Describers()
