"""What an adapter provides."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._core.layout import Layout, Shape

# The description of an operand that needs a closer look each time. It cannot be hashed.
UNCACHEABLE: list[None] = []


def is_instance(x: Any, module: str, name: str) -> bool:
    """isinstance(x, module.name), without importing the module."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def common_device(devices: set[int]) -> int:
    if len(devices) > 1:
        raise ValueError(f"the operands are on different GPUs: {sorted(devices)}")
    return next(iter(devices))


# For what is too slow to put in a description. It takes operands, and whether they are vetted; and
# says whether they are like those of a cached call, and may be used as they stand.
Guard: TypeAlias = Callable[[Sequence[Any], bool], bool]


class Backend(ABC):
    """A library in whose memory and stream a call can run, with nothing in between."""

    @abstractmethod
    def describe(self, array: Any) -> tuple[object, int]:
        """Quickly: a tuple that begins with its shape; and its address.

        With the guard, that settles all but its values that could change how a call goes.
        """

    def guard(self, operands: Sequence[Any]) -> Guard | None:
        return None

    @abstractmethod
    def address(self, array: Any) -> int: ...

    @abstractmethod
    def layout(self, array: Any) -> Layout: ...

    @abstractmethod
    def gpu_of(self, array: Any) -> int | None: ...

    @abstractmethod
    def allocator(
        self, layout: Layout, operands: Sequence[Any], device: int, subok: bool
    ) -> Callable[[Shape], tuple[Any, int]]:
        """A function that makes a result and gives its address. The outermost extent may vary."""

    @abstractmethod
    def workspace(self, size: int, device: int) -> tuple[int, Any]:
        """An address, and its owner."""

    @abstractmethod
    def stream_finder(self, device: int) -> Callable[[], int]:
        """A quick function for the stream that the library would work on."""

    def stream(self, device: int) -> int:
        return self.stream_finder(device)()

    def written(self, out: Any) -> None:  # noqa: B027
        """Tell the library that an array has changed."""


class Borrowed(NamedTuple):
    array: Any  # a NumPy or CuPy view, which keeps the memory alive
    refusal: str = ""  # why it may not be written, if it may not


class Producer(ABC):
    """A library whose arrays can be seen as NumPy's or CuPy's."""

    @abstractmethod
    def gpu_of(self, array: Any) -> int | None:
        """The index of the GPU that it is on; None for the host."""

    @abstractmethod
    def lend(self, array: Any, writing: bool = False) -> Borrowed:
        """On a GPU, which must be current, CuPy's current stream waits for the array."""

    @abstractmethod
    def adopt(self, result: Any, model: Any) -> Any:
        """A NumPy or CuPy array as an array of the library's, like `model`."""

    def lend_for(self, array: Any, writing: bool) -> Any:
        """The view from `lend`, or an error if it is for writing and may not be written."""
        view, refusal = self.lend(array, writing)
        if writing and refusal:
            raise ValueError(f"cannot write to out: {refusal}")
        return view

    def take_back(self, array: Any, view: Any, written: bool) -> None:  # noqa: B027
        """After the work on a `view` from `lend` has been queued."""
