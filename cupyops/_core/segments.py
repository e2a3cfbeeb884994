"""Index arithmetic that strides alone cannot express: rolls, pads, and the pieces of a join."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .layout import Layout, Segment, Shape

MAX_SEGMENTS = 5  # along one axis; a kernel compares each position with the end of each
# The dtype of an imagined array of bytes, each of which holds its own address. Seen through
# segments, it tells a kernel which piece of a join each element lies in.
PIECE_NUMBER = np.dtype([("piece", np.uint8)])


class NeedsCopyError(Exception):
    """No layout can show an array with that layout in that way."""


class Run(NamedTuple):
    """Evenly spaced indices along an axis. With a step of 0, one index repeats."""

    start: int
    count: int  # type: ignore[assignment]
    step: int = 1


def _under(run: Run, segments: Sequence[Segment]) -> Iterator[Segment]:
    """Where a run's elements lie."""
    position, left, step = run
    ends = [*accumulate(segment.count for segment in segments)]
    while left:
        end, own = next(pair for pair in zip(ends, segments) if position < pair[0])
        within = position - (end - own.count)
        room = own.count - 1 - within if step > 0 else within
        count = min(left, room // abs(step) + 1) if step else left
        yield Segment(count, own.offset + within * own.stride, own.stride * step)
        position, left = position + count * step, left - count


def without_seams(segments: Sequence[Segment]) -> list[Segment]:
    """Neighbours become one where the second goes on just as the first would have."""
    found = [segments[0]]
    for count, offset, stride in segments[1:]:
        last = found[-1]
        if stride == last.stride and offset == last.offset + last.count * stride:
            found[-1] = last._replace(count=last.count + count)
        else:
            found.append(Segment(count, offset, stride))
    return found


def _laid_out(like: Layout, axes: Sequence[Sequence[Segment]]) -> tuple[Layout, int]:
    """And its offset, which is that of its first element."""
    shape, strides, segments = [], [], []
    for own in map(without_seams, axes):
        if len(own) > MAX_SEGMENTS:
            raise NeedsCopyError
        shape.append(sum(segment.count for segment in own))
        strides.append(max((segment.stride for segment in own), key=abs))
        moved = [segment._replace(offset=segment.offset - own[0].offset) for segment in own]
        segments.append(tuple(moved) if own[1:] else ())
    kept = tuple(segments) if any(segments) else ()
    layout = Layout(tuple(shape), tuple(strides), like.dtype, 0, kept, like.looked_up)
    return layout, sum(own[0].offset for own in axes)


def picked(source: Layout, runs: Mapping[int, Sequence[Run]]) -> tuple[Layout, int]:
    """With each of some axes made of those runs of it. It gives the layout, and its offset."""
    axes = [[*source.segments_along(axis)] for axis in range(len(source.shape))]
    for axis, own in runs.items():
        axes[axis] = [segment for run in own for segment in _under(run, axes[axis])]
    return _laid_out(source, axes)


def with_axes(source: Layout, axes: Sequence[int | None]) -> Layout:
    """In that order. Each None is a new one; and one that is left out has an extent of 1."""
    widened = source.broadcast_to((1, *source.shape))
    return widened.take([0 if axis is None else axis + 1 for axis in axes])


def numbering(axes: Sequence[Sequence[tuple[int, int]]]) -> tuple[Layout, int]:
    """Piece numbers. Along each axis lie counts of elements, each with what it adds to theirs."""
    segments = [[Segment(count, number, 0) for count, number in own if count] for own in axes]
    return _laid_out(Layout((), (), PIECE_NUMBER), segments)


def embedded(piece: Layout, begins: Shape, shape: Shape) -> tuple[Layout, int]:
    """The piece, from those indices on in an array of that shape. Round it, its edges repeat."""
    runs = {}
    for axis, (count, begin, extent) in enumerate(zip(piece.shape, begins, shape)):
        if count == 1:
            runs[axis] = [Run(0, extent, 0)]
        elif count != extent:
            runs[axis] = [
                Run(0, begin, 0),
                Run(0, count),
                Run(count - 1, extent - begin - count, 0),
            ]
    return picked(piece, runs)
