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


class Segment(NamedTuple):
    """Evenly spaced elements along an axis. The offset is that of the first of them, in bytes."""

    count: int  # type: ignore[assignment]
    offset: int
    stride: int


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: DType
    address: int = 0  # modulo SECTOR
    # Only a kernel's input can have the next two, and so not be *plain*.
    # By axis, what lies end to end along it, as in a roll or a pad; or nothing, if its stride tells
    # all. The stride of an axis with segments is only a guide for the planner.
    segments: tuple[tuple[Segment, ...], ...] = ()
    # The extent and stride of each further axis, along which an array of indices picks an element.
    looked_up: tuple[tuple[int, int], ...] = ()

    @property
    def is_plain(self) -> bool:
        return not (self.segments or self.looked_up)

    def segments_along(self, axis: int) -> tuple[Segment, ...]:
        own = self.segments and self.segments[axis]
        return own or (Segment(self.shape[axis], 0, self.strides[axis]),)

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
        if not self.is_plain:
            axes = [*map(self.segments_along, range(len(self.shape)))]
            axes += [(Segment(n, 0, stride),) for n, stride in self.looked_up]
            ends = [[at + i * stride for n, at, stride in own for i in (0, n - 1)] for own in axes]
            return sum(map(min, ends)), sum(map(max, ends)) + self.dtype.itemsize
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
        return not any(self.strides) and self.size > 1 and self.is_plain

    def take(self, axes: Sequence[int]) -> "Layout":
        shape, strides, dtype, address, segments, looked_up = self
        taken = tuple([shape[axis] for axis in axes]), tuple([strides[axis] for axis in axes])
        segments = segments and tuple([segments[axis] for axis in axes])
        return Layout(*taken, dtype, address, segments, looked_up)

    def reversed(self) -> "Layout":
        return self.take(range(len(self.shape))[::-1])

    def broadcast_to(self, shape: Shape) -> "Layout":
        kept = tuple(stride if n != 1 else 0 for n, stride in zip(self.shape, self.strides))
        new = len(shape) - len(kept)
        segments = self.segments and ((),) * new + self.segments
        return Layout(shape, (0,) * new + kept, self.dtype, self.address, segments, self.looked_up)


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
        return [a._replace(shape=(1,), strides=(a.dtype.itemsize,)) for a in layouts]
    if not keep_order:
        order.sort(key=list(map(abs, layouts[0].strides)).__getitem__)
    extents, kept = [shape[order[0]]], order[:1]
    segmented = {axis for x in layouts for axis, own in enumerate(x.segments) if own}
    for axis in order[1:]:
        stays_apart = axis in segmented or kept[-1] in segmented
        for layout in layouts:
            if stays_apart or layout.strides[axis] != extents[-1] * layout.strides[kept[-1]]:
                extents.append(shape[axis])
                kept.append(axis)
                break
        else:
            extents[-1] *= shape[axis]
    return [
        Layout(tuple(extents), tuple([a.strides[axis] for axis in kept]), a.dtype, a.address)
        if a.is_plain
        else a.take(kept)._replace(shape=tuple(extents))
        for a in layouts
    ]


def merged(layout: Layout) -> Layout:
    """A coalesced layout, with the axes merged that only other operands kept apart."""
    can_merge = any(map(eq, layout.strides[1:], map(mul, layout.shape, layout.strides)))
    if not (can_merge and layout.is_plain):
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
