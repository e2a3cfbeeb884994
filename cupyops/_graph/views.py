"""Views as index arithmetic: which element of its source each element of a view reads.

Bounds are kept as Python's slices keep them, counted from either end, so one view fits any extent.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

from .._core.layout import Layout, Shape, ceil_div, coalesce


class Axis(NamedTuple):
    """Element i along it is element ``start + i * step`` along an axis of the source."""

    source: int | None  # None makes a new axis, with an extent of 1
    start: int | None = None
    stop: int | None = None
    step: int = 1
    wrap: int = 0  # the elements move on by so many places, and those past the end come first

    def span(self, length: int) -> tuple[int, int]:
        """The first index and the count of elements, in a source of that length."""
        low, high = (0, length) if self.step > 0 else (-1, length - 1)

        def clamped(given: int | None, default: int) -> int:
            if given is None:
                return default
            return max(given + length, low) if given < 0 else min(given, high)

        first, last = (low, high) if self.step > 0 else (high, low)
        start, stop = clamped(self.start, first), clamped(self.stop, last)
        return start, max(ceil_div(stop - start, self.step), 0)


class View(NamedTuple):
    axes: tuple[Axis, ...]
    fixed: tuple[tuple[int, int], ...] = ()  # the source's other axes, each with one index

    def of(self, source: Layout) -> tuple[Layout, int]:
        """Its layout and its offset in bytes. Strides cannot express a wrap, so it has none."""
        shape, strides, offset = [], [], 0
        for axis, index in self.fixed:
            if not -source.shape[axis] <= index < source.shape[axis]:
                raise IndexError(f"index {index} is out of bounds for axis {axis}")
            offset += (index + source.shape[axis] * (index < 0)) * source.strides[axis]
        for own in self.axes:
            along, first, stop, step, wrap = own
            extent, stride = (
                (1, 0) if along is None else (source.shape[along], source.strides[along])
            )
            if first or stop is not None or step != 1:
                start, extent = own.span(extent)
                offset, stride = offset + start * stride, stride * step
            assert not wrap
            shape.append(extent)
            strides.append(stride)
        return Layout(tuple(shape), tuple(strides), source.dtype), offset


class NeedsCopyError(Exception):
    """No strides give that shape to an array with that layout."""


@dataclass(frozen=True)
class Reshape:
    """The same elements in C order, with another shape. One of its extents may be -1."""

    shape: Shape
    axes = ()  # none of which wraps

    def shape_for(self, size: int) -> Shape:
        known = prod(n for n in self.shape if n != -1)
        shape = tuple([size // known if n == -1 else n for n in self.shape])
        if self.shape.count(-1) > 1 or min(shape, default=1) < 1 or prod(shape) != size:
            raise ValueError(f"{size} elements cannot have the shape {self.shape}")
        return shape

    def of(self, source: Layout) -> tuple[Layout, int]:
        """Each new axis must lie within one run of the source's axes that is evenly spaced."""
        shape, (merged,) = self.shape_for(source.size), coalesce([source], keep_order=True)
        runs, strides = zip(merged.shape, merged.strides), []
        left, stride = next(runs)
        for extent in reversed(shape):
            if left == 1 != extent:
                left, stride = next(runs)
            if left % extent:
                raise NeedsCopyError
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return Layout(shape, tuple(strides[::-1]), source.dtype), 0


@dataclass(frozen=True)
class Stretch:
    """The source, broadcast to that shape."""

    shape: Shape
    axes = ()

    def of(self, source: Layout) -> tuple[Layout, int]:
        return source._replace(address=0).broadcast_to(self.shape), 0


AnyView: TypeAlias = View | Reshape | Stretch

_whole_axis = cache(Axis)


def permuted(axes: Iterable[int]) -> View:
    return View(tuple(map(_whole_axis, axes)))


def indexed(rank: int, index: tuple[Any, ...]) -> View:
    """From a basic index of NumPy's: integers, slices, None and an ellipsis."""
    spare = rank - sum(item is not None and item is not Ellipsis for item in index)
    if spare < 0 or index.count(Ellipsis) > 1:
        raise IndexError("too many indices")
    at = index.index(Ellipsis) if Ellipsis in index else len(index)
    axes, fixed, sources = [], [], iter(range(rank))
    for item in (*index[:at], *[slice(None)] * spare, *index[at + 1 :]):
        if item is None:
            axes.append(Axis(None))
        elif isinstance(item, slice):
            step = 1 if item.step is None else item.step
            axes.append(Axis(next(sources), item.start, item.stop, step))
        else:
            fixed.append((next(sources), item))
    return View(tuple(axes), tuple(fixed))
