"""Views as index arithmetic: which element of its source each element of a view reads.

Bounds are kept as Python's slices keep them, counted from either end, so one view fits any extent.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, NamedTuple, Protocol

from .._core.layout import Layout, Shape, ceil_div, coalesce
from .._core.segments import NeedsCopyError, Run, picked, with_axes


class AnyView(Protocol):
    def of(self, source: Layout) -> tuple[Layout, int]:
        """Its layout, and its offset in bytes. It may raise a NeedsCopyError."""


class Axis(NamedTuple):
    """Element i along it is element ``start + i * step`` along an axis of the source."""

    source: int | None  # None makes a new axis, with an extent of 1
    start: int | None = None
    stop: int | None = None
    step: int = 1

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
        shape, strides, offset = [], [], 0
        for axis, index in self.fixed:
            if not -source.shape[axis] <= index < source.shape[axis]:
                raise IndexError(f"index {index} is out of bounds for axis {axis}")
            offset += (index + source.shape[axis] * (index < 0)) * source.strides[axis]
        if not source.is_plain:
            return self._of_segments(source)
        for own in self.axes:
            along, first, stop, step = own
            extent, stride = (
                (1, 0) if along is None else (source.shape[along], source.strides[along])
            )
            if first or stop is not None or step != 1:
                start, extent = own.span(extent)
                offset, stride = offset + start * stride, stride * step
            shape.append(extent)
            strides.append(stride)
        return Layout(tuple(shape), tuple(strides), source.dtype), offset

    def _of_segments(self, source: Layout) -> tuple[Layout, int]:
        runs = {axis: [Run(i + source.shape[axis] * (i < 0), 1)] for axis, i in self.fixed}
        for own in self.axes:
            if own.source is not None:
                runs[own.source] = [Run(*own.span(source.shape[own.source]), own.step)]
        layout, offset = picked(source, runs)
        return with_axes(layout, [own.source for own in self.axes]), offset


@dataclass(frozen=True)
class Reshape:
    """The same elements in C order, with another shape. One of its extents may be -1."""

    shape: Shape

    def shape_for(self, size: int) -> Shape:
        known = prod(n for n in self.shape if n != -1)
        shape = tuple([size // known if n == -1 else n for n in self.shape])
        if self.shape.count(-1) > 1 or min(shape, default=1) < 1 or prod(shape) != size:
            raise ValueError(f"{size} elements cannot have the shape {self.shape}")
        return shape

    def of(self, source: Layout) -> tuple[Layout, int]:
        """Each new axis must lie within one run of the source's axes that is evenly spaced."""
        shape, (merged,) = self.shape_for(source.size), coalesce([source], keep_order=True)
        if source.segments:
            if shape != source.shape:
                raise NeedsCopyError
            return source, 0
        runs, strides = zip(merged.shape, merged.strides), []
        left, stride = next(runs)
        for extent in reversed(shape):
            if left == 1 != extent:
                left, stride = next(runs)
            if left % extent:
                raise NeedsCopyError
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return source._replace(shape=shape, strides=tuple(strides[::-1]), address=0), 0


@dataclass(frozen=True)
class Stretch:
    """The source, broadcast to that shape."""

    shape: Shape

    def of(self, source: Layout) -> tuple[Layout, int]:
        return source._replace(address=0).broadcast_to(self.shape), 0


@dataclass(frozen=True)
class Roll:
    """The elements move on by so many places along each axis, and those past the end come first."""

    shifts: Shape
    in_halves: bool = False  # whether each shift counts in halves of its axis, rounded down

    def of(self, source: Layout) -> tuple[Layout, int]:
        runs = {}
        for axis, (shift, extent) in enumerate(zip(self.shifts, source.shape)):
            shift *= extent // 2 if self.in_halves else 1
            # A remainder is found only where it must be, since it would tie a plan to one extent.
            shift = shift + extent * (shift < 0) if abs(shift) < extent else shift % max(extent, 1)
            if shift:
                runs[axis] = [Run(extent - shift, shift), Run(0, extent - shift)]
        return picked(source, runs)


@dataclass(frozen=True)
class Pad:
    """In one of NumPy's modes that repeat the source's own elements, each at most once a side."""

    widths: tuple[tuple[int, int], ...]
    mode: str

    def _borders(self, extent: int, before: int, after: int) -> tuple[Run, Run]:
        last = extent - 1
        if self.mode == "edge":
            return Run(0, before, 0), Run(last, after, 0)
        skipped = int(self.mode == "reflect")
        if max(before, after) > extent - skipped:
            raise ValueError("a border is wider than the array")
        if self.mode == "wrap":
            return Run(extent - before, before), Run(0, after)
        return Run(before - 1 + skipped, before, -1), Run(last - skipped, after, -1)

    def of(self, source: Layout) -> tuple[Layout, int]:
        runs = {}
        for axis, (extent, widths) in enumerate(zip(source.shape, self.widths)):
            before, after = self._borders(extent, *widths)
            runs[axis] = [before, Run(0, extent), after]
        return picked(source, runs)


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
