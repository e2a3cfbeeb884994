"""Concatenation; and rolls, which join an array's two ends the other way round."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core.dtypes import anonymous
from .._core.layout import Layout, contiguous
from .._core.rules import shapes
from .._graph.expression import MAX_INPUTS
from .._traversals.joins import plan_join, repays_joining
from .builder import Builder
from .plan import RESULT, Buffer, Plan, Spec, Step

SOURCE = 1


def _sliced(buffer: Buffer, axis: int, start: int, stop: int) -> Buffer:
    shape, strides = buffer.layout[:2]
    layout = buffer.layout._replace(shape=(*shape[:axis], stop - start, *shape[axis + 1 :]))
    return buffer.seen_as(layout, start * strides[axis])


def _outermost_first(layout: Layout) -> list[int]:
    return sorted(range(len(layout.shape)), key=lambda axis: -abs(layout.strides[axis]))


def _join(builder: Builder, out: Buffer, pieces: Sequence[Buffer], axis: int) -> None:
    """Lay the pieces end to end in `out`. All have one dtype, and no piece overlaps `out`."""
    order, dtype = _outermost_first(out.layout), anonymous(out.layout.dtype.itemsize)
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
        part, start = _sliced(out, axis, start, stop), stop
        if len(group) == 1:
            builder.copy(part, group[0])
        else:
            launch = plan_join(part.layout, [x.layout for x in group], axis, target)
            builder.add(Step(launch, (part, *group)))


def prepare_concatenate(spec: Spec) -> Plan:
    """Of arrays of one dtype, which do not overlap `out`. The one option is the axis."""
    (out, *layouts), (axis,) = spec.operands, spec.options
    rank, dtype = len(layouts[0].shape), layouts[0].dtype
    axis = normalize_axis_index(axis, rank)
    others = {(len(x.shape), x.shape[:axis], x.shape[axis + 1 :]) for x in layouts}
    if len(others) > 1:
        raise ValueError("the arrays differ along an axis other than the one that joins them")
    _, before, after = others.pop()
    shape = *before, sum(x.shape[axis] for x in layouts), *after
    shapes.check_size(shape, dtype)
    result, builder = out or contiguous(shape, dtype), Builder(spec)
    shapes.check_out(result, shape)
    pieces = [Buffer(slot, layout) for slot, layout in enumerate(layouts, start=1)]
    _join(builder, Buffer(RESULT, result), pieces, axis)
    return builder.finish(result)


def prepare_roll(spec: Spec) -> Plan:
    """Into C order, or into a new `out`. The options are the shifts and their axes."""
    (out, source), totals = spec.operands, dict[int, int]()
    for shift, given in np.broadcast(*spec.options):
        axis = normalize_axis_index(given, len(source.shape))
        totals[axis] = (totals.get(axis, 0) + int(shift)) % (source.shape[axis] or 1)
    result, builder = out or contiguous(source.shape, source.dtype), Builder(spec)
    rolled = [axis for axis in _outermost_first(result) if totals.get(axis)]
    # Only the innermost cut could fall inside sectors, so the others get a launch for each side.
    *outer, inner = rolled or _outermost_first(result)[:1]

    def ends(buffer: Buffer, axis: int, cut: int) -> tuple[Buffer, Buffer]:
        return _sliced(buffer, axis, 0, cut), _sliced(buffer, axis, cut, source.shape[axis])

    for sides in product((0, 1), repeat=len(outer)):
        written, read = Buffer(RESULT, result), Buffer(SOURCE, source)
        for axis, side in zip(outer, sides):
            written = ends(written, axis, totals[axis])[side]
            read = ends(read, axis, source.shape[axis] - totals[axis])[1 - side]
        cut = source.shape[inner] - totals.get(inner, 0)
        _join(builder, written, ends(read, inner, cut)[::-1], inner)
    return builder.finish(result)
