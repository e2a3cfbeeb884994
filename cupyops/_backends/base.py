"""What an adapter provides for a library whose arrays are lent to another."""

import sys
from abc import ABC, abstractmethod
from typing import Any, NamedTuple


def is_instance(x: Any, module: str, name: str) -> bool:
    """isinstance(x, module.name), without importing the module."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def common_device(devices: set[int]) -> int:
    if len(devices) > 1:
        raise ValueError(f"the operands are on different GPUs: {sorted(devices)}")
    return next(iter(devices))


class Loan(NamedTuple):
    array: Any  # a NumPy or CuPy view, which keeps the memory alive
    refusal: str = ""  # why it may not be written, if it may not


class Producer(ABC):
    """A library whose arrays can be seen as NumPy's or CuPy's."""

    @abstractmethod
    def gpu_of(self, array: Any) -> int | None:
        """The index of the GPU that it is on; None for the host."""

    @abstractmethod
    def lend(self, array: Any, writing: bool = False) -> Loan:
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
