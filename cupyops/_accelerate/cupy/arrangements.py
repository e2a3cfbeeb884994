"""The rules of CuPy's copies, differences and joins."""

from itertools import pairwise
from operator import index

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._core.dtypes import DType, real_dtype
from ..._core.layout import Layout, Shape, contiguous, dense_like
from ..._core.rules import promotion, shapes
from ..._graph import typed
from ..._graph.expression import apply, convert
from ..._graph.views import Axis, View
from ..refusals import is_number, require, truncates
from .ufuncs import conversion, ufunc
from .values import Application, Value
from .views import at, with_moved_axes

_MAX_DIFFERENCES = 8  # each may double the loads of an element


def part(call: Application) -> Value:
    (source,), name = call.inputs, call.row.name
    dtype = source.layout.dtype
    if dtype.kind != "c":  # CuPy gives the array itself, which no new result is
        require(name == "real")
        return source._replace(has_known_strides=False)
    layout = source.layout._replace(dtype=real_dtype(dtype))
    return source._replace(node=apply(name, dtype, source.node), layout=layout)


def _in_order(shape: Shape, dtype: DType, order: str) -> Layout:
    return contiguous(shape, dtype, range(len(shape)) if order == "F" else None)


def copy(call: Application) -> Value:
    (source,), (order,) = call.inputs, call.options
    return Value(source.node, _in_order(source.layout.shape, source.layout.dtype, order))


def fill(call: Application) -> Value:
    """Its one input is a scalar, which is left to CuPy wherever a part of it could be lost."""
    (scalar,), (out,) = call.inputs, call.outs
    assert out
    kind, dtype = np.dtype(scalar.kind), out.layout.dtype
    require(not (truncates(kind, dtype) or promotion.loses_imaginary(kind, dtype)))
    (node,) = call.context.nodes([scalar], [dtype])
    return Value(node, out.layout)


def astype(call: Application) -> Value:
    (source,), (dtype, order, copies) = call.inputs, call.options
    layout, node = source.layout, conversion(source.node, dtype)
    if dtype == layout.dtype and not copies:
        is_in_order = order == "K" or shapes.is_contiguous(layout, order)
        if is_in_order or not source.has_known_strides:  # CuPy gives the array itself, or may
            return source._replace(has_known_strides=False)
    if order != "K" or len(layout.shape) < 2:
        return Value(node, _in_order(layout.shape, dtype, order))
    # Where strides tie or an extent is 1, CuPy's order "K" has rules of its own.
    steps = [0, *sorted(map(abs, layout.strides))]
    is_plain = all(a < b for a, b in pairwise(steps)) and 1 not in layout.shape
    return Value(
        node, dense_like(layout._replace(dtype=dtype)), source.has_known_strides and is_plain
    )


def own_transpose(call: Application) -> Value:
    (axes, wanted), own = call.options, call.inputs[0].layout.dtype
    source = with_moved_axes(call.inputs[0], "transpose", [axes])
    dtype = own if wanted is None else wanted
    require(
        is_number(dtype) and not (truncates(own, dtype) or promotion.loses_imaginary(own, dtype))
    )
    return Value(convert(source.node, dtype), contiguous(source.layout.shape, dtype))


def diff(call: Application) -> Value:
    (value,), (count, axis) = call.inputs, call.options
    require(1 <= count <= _MAX_DIFFERENCES)
    before = [slice(None)] * normalize_axis_index(axis, len(value.layout.shape))
    options = "not_equal" if value.layout.dtype == bool else "subtract", None, None
    for _ in range(count):
        ends = at(value, (*before, slice(1, None))), at(value, (*before, slice(-1)))
        value = ufunc(call._replace(options=options, inputs=ends))
    return value


def concatenate(call: Application) -> Value:
    (axis,), (out,), first = call.options, call.outs, call.inputs[0].layout
    axis, length = normalize_axis_index(axis, len(first.shape)), 0
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for shape, _, dtype, _ in (x.layout for x in call.inputs):
        require(dtype == first.dtype and shape == (*before, shape[axis], *after))
        length += shape[axis]
    result = out.layout if out else contiguous((*before, length, *after), first.dtype)
    require(result.dtype == first.dtype)
    shapes.check_size(result.shape, result.dtype)
    shapes.check_out(result, (*before, length, *after))
    return Value(typed.join([x.node for x in call.inputs], axis), result)


def roll(call: Application) -> Value:
    """The options are the shifts and their axes. Any `out` is a new array."""
    (source,), (out,) = call.inputs, call.outs
    shape, shifts = source.layout.shape, [0] * len(source.layout.shape)
    for shift, axis in np.broadcast(*call.options):
        shifts[normalize_axis_index(axis, len(shape))] += int(shift)
    wraps = [x if abs(x) < n else x % max(index(n), 1) for x, n in zip(shifts, shape)]
    view = View(tuple([Axis(axis, wrap=wrap) for axis, wrap in enumerate(wraps)]))
    return Value(
        typed.view(source.node, view), out.layout if out else contiguous(shape, source.layout.dtype)
    )
