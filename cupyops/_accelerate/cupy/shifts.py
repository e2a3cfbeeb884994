"""The rules of CuPy's shifts, borders and differences."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._core.rules import shapes
from ..._graph import typed
from ..._graph.views import Pad, Roll, View, indexed
from ..refusals import OVERLAP, require
from .arrangements import astype, in_order
from .internals import cupy
from .loops import loop_of
from .ufuncs import applied
from .values import Application, Value
from .views import at, reshaped, seen
from .writes import assigned, layout_like

_MAX_DIFFERENCES = 8  # each may double the loads of an element


def _along(value: Value, axis: int, *bounds: int | None) -> Value:
    return at(value, (*[slice(None)] * axis, slice(*bounds)))


def _rolled(source: Value, shift: Any, axis: Any, in_halves: bool = False) -> Value:
    shifts, pairs = [0] * len(source.layout.shape), np.broadcast(shift, axis)
    require(pairs.ndim <= 1)
    require(source.node.operation != "array" or source.layout.aligned, OVERLAP)
    for own, along in pairs:
        shifts[normalize_axis_index(along, len(shifts))] += int(own)
    node = typed.view(source.node, Roll(tuple(shifts), in_halves))
    return source._replace(node=node, layout=layout_like(source.layout, source.layout.dtype))


def roll(call: Application) -> Value:
    """Any `out` is a new array."""
    (source,), (shift, axis) = call.inputs, call.options
    if axis is not None or len(source.layout.shape) == 1:
        return _rolled(source, shift, 0 if axis is None else axis)
    return reshaped(_rolled(reshaped(source, (-1,)), shift, 0), source.layout.shape)


def centre(call: Application) -> Value:
    """An FFT shift, in either direction."""
    (source,), (axes, direction) = call.inputs, call.options
    rank = len(source.layout.shape)
    require(rank and axes != ())
    return _rolled(source, direction, tuple(range(rank)) if axes is None else axes, True)


def _pairs(given: Any, rank: int) -> tuple[tuple[int, int], ...]:
    """As CuPy reads a pad's widths."""
    widths = np.array(given, np.int64)
    is_for_all = widths.size == 1 or (widths.size == 2 and widths.shape != (2, 1))
    require(widths.ndim < 3 and widths.min() >= 0)
    pairs = np.broadcast_to(widths.ravel(), (rank, 2)) if is_for_all else widths.reshape(rank, 2)
    return tuple(map(tuple, pairs.tolist()))


def pad(call: Application) -> Value:
    (source, constant), (given, mode) = call.inputs, call.options
    layout, is_constant = source.layout, mode == "constant"
    require(layout.shape and not isinstance(constant, Value))
    widths = _pairs(given, len(layout.shape))
    padded = seen(source, Pad(widths, "edge" if is_constant else mode))
    node, shape = padded.node, padded.layout.shape
    if is_constant:
        inside = indexed(len(shape), tuple([slice(x, -y or None) for x, y in widths]))
        border = typed.shaped_like(call.context.filler(constant, layout.dtype), node)
        node = typed.patch(border, [inside], source.node)
    is_fortran = shapes.is_contiguous(layout, "F") and not shapes.is_contiguous(layout, "C")
    shapes.check_size(shape, layout.dtype)
    result = in_order(shape, layout.dtype, "F" if is_fortran else "C")
    return Value(node, result, source.has_known_strides)


def diff(call: Application) -> Value:
    (value,), (count, axis) = call.inputs, call.options
    require(1 <= count <= _MAX_DIFFERENCES)
    axis = normalize_axis_index(axis, len(value.layout.shape))
    name = "not_equal" if value.layout.dtype == bool else "subtract"
    for _ in range(count):
        value = applied(call, name, _along(value, axis, 1, None), _along(value, axis, -1))
    return value


def _first_order(call: Application, f: Value, axis: int) -> Value:
    """Past each end the last element repeats, so the ends differ only in their divisor."""
    _, both_sides, one_side = call.inputs
    rank = len(f.layout.shape)
    widths = tuple([(1, 1) if i == axis else (0, 0) for i in range(rank)])
    padded = seen(f, Pad(widths, "edge"))
    change = applied(call, "subtract", _along(padded, axis, 2, None), _along(padded, axis, -2))
    loops = {loop_of(cupy.true_divide, [f.layout.dtype, x.kind], None) for x in call.inputs[1:]}
    require(len(loops) == 1 and f.layout.dtype.kind == "f")
    dtype = loops.pop().inputs[1]
    inner, outer = call.context.nodes([both_sides, one_side], [dtype, dtype])
    inside: View = _along(f, axis, 1, -1).node.detail
    divisor = typed.patch(typed.shaped_like(outer, f.node), [inside], inner)
    return applied(call, "true_divide", change, Value(divisor, layout_like(f.layout, dtype)))


def _second_order(call: Application, f: Value, axis: int) -> Value:
    (_, both_sides, *weights), part = call.inputs, partial(_along, f, axis)

    def weighted(own: list[Any], first: int) -> Value:
        rows = [part(i, i + 1 or None) for i in range(first, first + 3)]
        a, b, c = (applied(call, "multiply", *pair) for pair in zip(own, rows))
        return applied(call, "add", applied(call, "add", a, b), c)

    change = applied(call, "subtract", part(2, None), part(-2))
    inside = applied(call, "true_divide", change, both_sides)
    pieces = weighted(weights[:3], 0), inside, weighted(weights[3:], -3)
    nodes = [
        assigned(call.context, x, x._replace(layout=layout_like(x.layout, f.layout.dtype)))
        for x in pieces
    ]
    return f._replace(node=typed.join(nodes, axis))


def gradient(call: Application) -> Value:
    """Along one axis. The host has worked out the later inputs from the spacing, as CuPy would."""
    f, (axis, order) = call.inputs[0], call.options
    axis = normalize_axis_index(axis, len(f.layout.shape))
    require(f.layout.shape[axis] > 2 and f.layout.dtype.kind in "iufc")
    if f.layout.dtype.kind in "iu":
        f = astype(call._replace(options=(np.dtype(float), "K", True), inputs=[f]))
    result = f._replace(layout=layout_like(f.layout, f.layout.dtype))
    value = (_first_order if order == 1 else _second_order)(call, result, axis)
    return result._replace(node=assigned(call.context, value, result))
