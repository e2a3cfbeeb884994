"""What the planner knows of arrays and devices, and how it simplifies their axes."""

from collections.abc import Sequence
from math import gcd, prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]

LINE = 128  # bytes in a cache line, and across the banks of shared memory
SECTOR = 32  # bytes that the L2 cache and DRAM move at once
VECTOR = 16  # bytes in a thread's widest access


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit


class Device(NamedTuple):
    multiprocessors: int
    shared_per_block: int
    shared_per_multiprocessor: int
    l2_bytes: int


H100 = Device(132, 48 << 10, 228 << 10, 50 << 20)


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: DType
    address: int = 0  # modulo SECTOR

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def distinct_bytes(self) -> int:
        """Bytes held, counting a broadcast axis once."""
        extents = (n if stride or not n else 1 for n, stride in zip(self.shape, self.strides))
        return prod(extents) * self.dtype.itemsize

    @property
    def bounds(self) -> tuple[int, int]:
        """The bytes spanned, relative to the first element."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides)]
        low = sum(reach for reach in reaches if reach < 0)
        return low, sum(reaches) - low + self.dtype.itemsize

    @property
    def word_size(self) -> int:
        """The widest access that divides every element."""
        moving = (stride for n, stride in zip(self.shape, self.strides) if n > 1)
        return gcd(VECTOR, self.dtype.itemsize, self.address, *moving)

    @property
    def aligned(self) -> bool:
        return self.word_size == self.dtype.itemsize

    @property
    def uniform(self) -> bool:
        """Whether one element is repeated throughout."""
        return self.size > 1 and not any(self.strides)

    def take(self, axes: Sequence[int]) -> "Layout":
        shape = tuple(self.shape[axis] for axis in axes)
        return Layout(shape, tuple(self.strides[axis] for axis in axes), self.dtype, self.address)

    def reversed(self) -> "Layout":
        return Layout(self.shape[::-1], self.strides[::-1], self.dtype, self.address)

    def broadcast_to(self, shape: Shape) -> "Layout":
        kept = tuple(stride if n != 1 else 0 for n, stride in zip(self.shape, self.strides))
        return Layout(shape, (0,) * (len(shape) - len(kept)) + kept, self.dtype, self.address)


def contiguous(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Layout:
    """A new array's layout. `order` lists its axes innermost first; the default is C's."""
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed(range(len(shape))) if order is None else order:
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    return Layout(shape, tuple(strides), dtype)


def simplify(layouts: Sequence[Layout], *, keep_order: bool = False) -> list[Layout]:
    """Drop size-1 axes of equally shaped layouts, and merge those adjacent in all of them.

    The axes come back innermost first: by the first layout's strides, or in C order if
    `keep_order`. At least one axis is left.
    """
    shape = layouts[0].shape
    order = [axis for axis in reversed(range(len(shape))) if shape[axis] != 1]
    if not keep_order:
        order.sort(key=lambda axis: abs(layouts[0].strides[axis]))
    extents: list[int] = []
    strides: list[list[int]] = []
    for axis in order:
        steps = [layout.strides[axis] for layout in layouts]
        if extents and steps == [extents[-1] * step for step in strides[-1]]:
            extents[-1] *= shape[axis]
        else:
            extents.append(shape[axis])
            strides.append(steps)
    if not extents:
        extents, strides = [1], [[layout.dtype.itemsize for layout in layouts]]
    return [
        Layout(tuple(extents), column, layout.dtype, layout.address)
        for layout, column in zip(layouts, zip(*strides))
    ]


def merged(layout: Layout) -> Layout:
    """A simplified layout, with the axes merged that only other operands kept apart."""
    return simplify([layout.reversed()], keep_order=True)[0]


def memory_order(layout: Layout) -> list[int]:
    """The axes that move through memory, shortest stride first."""
    moving = [axis for axis, stride in enumerate(layout.strides) if stride]
    return sorted(moving, key=lambda axis: abs(layout.strides[axis]))
