"""How one kernel sees a join, or an array that has been written in parts."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from .._core.device import SECTOR
from .._core.layout import Layout, Shape
from .._core.segments import MAX_SEGMENTS, Run, embedded, numbering, picked, with_axes
from .._graph.node import Node
from .._graph.views import Stretch, View
from .paths import ExtraView
from .plan import NOWHERE, Buffer
from .shapes import Shapes


class Piece(NamedTuple):
    number: int  # the least that its elements have
    value: Node
    views: tuple[ExtraView, ...]  # from its own shape to that of the whole


class Pieces(NamedTuple):
    numbers: Buffer  # of each element of the whole
    pieces: Sequence[Piece]

    def reached(self, numbers: Layout) -> Sequence[Piece]:
        """Those that a view of the numbers may have."""
        low, high = (numbers.address + end for end in numbers.bounds)
        first = max(piece.number for piece in self.pieces if piece.number <= low)
        return [piece for piece in self.pieces if first <= piece.number < high]


class _Embedding(NamedTuple):
    begins: Shape
    shape: Shape

    def of(self, source: Layout) -> tuple[Layout, int]:
        return embedded(source, self.begins, self.shape)


class _Alignment(NamedTuple):
    """It gives a view the axes of what it is a view of, each in that one's direction."""

    axes: Sequence[int | None]
    backward: Sequence[int]

    def of(self, source: Layout) -> tuple[Layout, int]:
        layout = with_axes(source, self.axes)
        runs = {i: [Run(layout.shape[i] - 1, layout.shape[i], -1)] for i in self.backward}
        return picked(layout, runs)


def _numbers(axes: Sequence[Sequence[tuple[int, int]]]) -> Buffer:
    layout, first = numbering(axes)
    return Buffer(NOWHERE, layout).seen_as(layout, first)


def _of_join(join: Node, shapes: Shapes) -> Pieces | None:
    if len(join.arguments) > MAX_SEGMENTS:
        return None
    shape, lengths = shapes[join], [shapes[piece][join.detail] for piece in join.arguments]
    axes, pieces = [[(extent, 0)] for extent in shape], list[Piece]()
    axes[join.detail] = [(length, number) for number, length in enumerate(lengths)]
    for value, begin in zip(join.arguments, accumulate(lengths, initial=0)):
        begins = tuple([begin if axis == join.detail else 0 for axis in range(len(shape))])
        pieces.append(Piece(len(pieces), value, (ExtraView(_Embedding(begins, shape), value),)))
    return Pieces(_numbers(axes), pieces)


def _region(shape: Shape, views: Sequence[View]) -> tuple[list[Run], list[int | None]]:
    """The indices that the views show along each axis; and the axis that each of theirs is."""
    runs, axes = [Run(0, extent) for extent in shape], list[int | None](range(len(shape)))
    for view in views:
        for source, index in view.fixed:
            if (axis := axes[source]) is not None:
                start, count, step = runs[axis]
                runs[axis] = Run(start + (index + count * (index < 0)) * step, 1)
        axes = [None if own.source is None else axes[own.source] for own in view.axes]
        for own, axis in zip(view.axes, axes):
            if axis is not None:
                start, count, step = runs[axis]
                first, count = own.span(count)
                runs[axis] = Run(start + first * step, count, step * own.step)
    return runs, axes


def _of_patch(patch: Node, shapes: Shapes) -> Pieces | None:
    """An element's number is the count of axes along which it lies outside the written part."""
    (base, value), shape = patch.arguments, shapes[patch]
    runs, axes = _region(shape, patch.detail)
    if len(shape) >= SECTOR or any(abs(run.step) != 1 and run.count > 1 for run in runs):
        return None
    begins = tuple([min(start, start + (count - 1) * step) for start, count, step in runs])
    extents = tuple([1 if axis is None else runs[axis].count for axis in axes])
    alignment = _Alignment(
        [axes.index(axis) if axis in axes else None for axis in range(len(shape))],
        [axis for axis, run in enumerate(runs) if run.step < 0],
    )
    views = Stretch(extents), alignment, _Embedding(begins, shape)
    outside = [
        [(begin, 1), (run.count, 0), (extent - begin - run.count, 1)]
        for begin, run, extent in zip(begins, runs, shape)
    ]
    pieces = Piece(0, value, tuple([ExtraView(view, value) for view in views])), Piece(1, base, ())
    return Pieces(_numbers(outside), pieces)


def pieces_of(value: Node, shapes: Shapes) -> Pieces | None:
    """Of a join or a patch; or None if it must be made in memory."""
    return _of_join(value, shapes) if value.operation == "join" else _of_patch(value, shapes)
