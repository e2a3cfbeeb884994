"""Where an array's elements lie, and how its axes coalesce."""

from collections.abc import Sequence
from math import prod
from operator import eq, mul
from typing import NamedTuple, TypeAlias

from .device import VECTOR
from .dtypes import DType
from .symbols import gcd

Shape: TypeAlias = tuple[int, ...]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit


def power_of_two_within(count: int) -> int:
    return 1 << (max(count, 1).bit_length() - 1)


def power_of_two_over(count: int) -> int:
    return power_of_two_within(2 * count - 1)


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: DType
    address: int = 0  # modulo SECTOR

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def distinct_bytes(self) -> int:
        """Bytes held, counting a broadcast axis once."""
        if all(self.strides):
            return self.nbytes
        extents = [n if stride or not n else 1 for n, stride in zip(self.shape, self.strides)]
        return prod(extents) * self.dtype.itemsize

    @property
    def bounds(self) -> tuple[int, int]:
        """The bytes spanned, relative to the first element."""
        low, high = 0, self.dtype.itemsize
        for n, stride in zip(self.shape, self.strides):
            if (reach := (n - 1) * stride) < 0:
                low += reach
            else:
                high += reach
        return low, high

    @property
    def word_size(self) -> int:
        """The widest access that divides every element."""
        moving = [stride for n, stride in zip(self.shape, self.strides) if n > 1]
        return gcd(VECTOR, self.dtype.itemsize, self.address, *moving)

    @property
    def aligned(self) -> bool:
        return self.word_size == self.dtype.itemsize

    @property
    def uniform(self) -> bool:
        """Whether one element is repeated throughout."""
        return not any(self.strides) and self.size > 1

    def take(self, axes: Sequence[int]) -> "Layout":
        shape, strides, dtype, address = self
        taken = tuple([shape[axis] for axis in axes]), tuple([strides[axis] for axis in axes])
        return Layout(*taken, dtype, address)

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
        stride *= shape[axis] or 1
    return Layout(shape, tuple(strides), dtype)


def dense_like(layout: Layout) -> Layout:
    """A new array's layout, with its axes in the same order in memory: NumPy's order="K"."""
    order = sorted(range(len(layout.shape)), key=lambda axis: (abs(layout.strides[axis]), -axis))
    return contiguous(layout.shape, layout.dtype, order)


def coalesce(layouts: Sequence[Layout], *, keep_order: bool = False) -> list[Layout]:
    """Drop size-1 axes of equally shaped layouts, and merge those adjacent in all of them.

    The axes come back innermost first: by the first layout's strides, or in C order if
    `keep_order`. At least one axis is left.
    """
    shape = layouts[0].shape
    order = [axis for axis in reversed(range(len(shape))) if shape[axis] != 1]
    if not order:
        return [Layout((1,), (a.dtype.itemsize,), a.dtype, a.address) for a in layouts]
    if not keep_order:
        order.sort(key=list(map(abs, layouts[0].strides)).__getitem__)
    extents, kept = [shape[order[0]]], order[:1]
    for axis in order[1:]:
        for layout in layouts:
            if layout.strides[axis] != extents[-1] * layout.strides[kept[-1]]:
                extents.append(shape[axis])
                kept.append(axis)
                break
        else:
            extents[-1] *= shape[axis]
    return [
        Layout(tuple(extents), tuple([a.strides[axis] for axis in kept]), a.dtype, a.address)
        for a in layouts
    ]


def merged(layout: Layout) -> Layout:
    """A coalesced layout, with the axes merged that only other operands kept apart."""
    if not any(map(eq, layout.strides[1:], map(mul, layout.shape, layout.strides))):
        return layout  # as most are, and a plan asks several times
    extents, strides = [layout.shape[0]], [layout.strides[0]]
    for extent, stride in zip(layout.shape[1:], layout.strides[1:]):
        if stride == extents[-1] * strides[-1]:
            extents[-1] *= extent
        else:
            extents.append(extent)
            strides.append(stride)
    return Layout(tuple(extents), tuple(strides), layout.dtype, layout.address)


def memory_order(layout: Layout) -> list[int]:
    """The axes that move through memory, shortest stride first."""
    moving = [axis for axis, stride in enumerate(layout.strides) if stride]
    return sorted(moving, key=list(map(abs, layout.strides)).__getitem__)
