"""Lays arrays end to end, in as few launches as repays."""

from collections.abc import Sequence

from .._core.device import VECTOR
from .._core.dtypes import anonymous
from .._core.layout import Layout
from .._graph import typed
from .._graph.expression import MAX_INPUTS, apply
from .._graph.node import Node
from .._traversals.joins import plan_join, repays_joining
from .builder import Builder
from .plan import Buffer, Step
from .shapes import Shapes


def sliced(buffer: Buffer, axis: int, start: int, stop: int) -> Buffer:
    shape, strides = buffer.layout[:2]
    layout = buffer.layout._replace(shape=(*shape[:axis], stop - start, *shape[axis + 1 :]))
    return buffer.seen_as(layout, start * strides[axis])


def outermost_first(layout: Layout) -> list[int]:
    return sorted(range(len(layout.shape)), key=lambda axis: -abs(layout.strides[axis]))


def stores_of_pieces(value: Node, out: Buffer, shapes: Shapes) -> dict[Node, Buffer]:
    """Of a join's pieces, each with its own part of `out`."""
    axis, pieces = value.detail, [*value.arguments]
    # Neighbours of one element each are stored as one word, or each store would fill half a sector.
    while not len(pieces) % 2 and all(shapes[x][axis] == 1 for x in value.arguments):
        (shape, strides, dtype), word = out.layout[:3], anonymous(2 * out.layout.dtype.itemsize)
        shape = (*shape[:axis], len(pieces) // 2, *shape[axis + 1 :])
        wider = Layout(shape, (*strides[:axis], word.itemsize, *strides[axis + 1 :]), word)
        paired = out.seen_as(wider)
        if strides[axis] != dtype.itemsize or word.itemsize > VECTOR or not paired.layout.aligned:
            break
        out = paired
        pieces = [apply("side_by_side", dtype, *pair) for pair in zip(pieces[::2], pieces[1::2])]
    shapes.add(pieces)
    found, start = {}, 0
    for number, piece in enumerate(pieces):
        part = sliced(out, axis, start, start := start + shapes[piece][axis])
        found[typed.store(Node("piece", (piece,), piece.dtype, (value, number)), piece)] = part
    return found


def join(builder: Builder, out: Buffer, pieces: Sequence[Buffer], axis: int) -> None:
    """Lay the pieces end to end in `out`. All have one dtype, and no piece overlaps `out`."""
    order, dtype = outermost_first(out.layout), anonymous(out.layout.dtype.itemsize)
    out, *pieces = [
        x.seen_as(x.layout.take(order)._replace(dtype=dtype))
        for x in (out, *pieces)
        if x is out or x.layout.size
    ]
    axis, target, layouts = order.index(axis), builder.target, [x.layout for x in pieces]
    aligned = all(x.aligned for x in (out.layout, *layouts))
    together = aligned and repays_joining(out.layout, layouts, axis, target.policy)
    start, count = 0, MAX_INPUTS if together else 1
    for group in (pieces[first : first + count] for first in range(0, len(pieces), count)):
        stop = start + sum(x.layout.shape[axis] for x in group)
        part, start = sliced(out, axis, start, stop), stop
        if len(group) == 1:
            builder.copy(part, group[0])
        else:
            launch = plan_join(part.layout, [x.layout for x in group], axis, target)
            builder.add(Step(launch, (part, *group)))
