"""The rules of CuPy's views."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..._core.layout import Shape, contiguous
from ..._core.rules import shapes
from ..._core.segments import NeedsCopyError
from ..._graph import typed
from ..._graph.views import AnyView, Reshape, Stretch, indexed, permuted
from ..refusals import require
from .options import thawed
from .values import Application, Value

_WHOLE, _BACKWARDS = slice(None), slice(None, None, -1)


def seen(source: Value, view: AnyView) -> Value:
    return source._replace(node=typed.view(source.node, view), layout=view.of(source.layout)[0])


def at(source: Value, index: Iterable[Any]) -> Value:
    return seen(source, indexed(len(source.layout.shape), tuple(index)))


def getitem(call: Application) -> Value:
    (source,), index = call.inputs, thawed(call.options)
    view = at(source, index)
    # So that what is written to `u[:]` is known to be what `u` then holds.
    return source if all(item in (_WHOLE, Ellipsis) for item in index) else view


def with_moved_axes(source: Value, name: str, options: Iterable[object]) -> Value:
    """NumPy's function moves the axes of an empty array, whose extents are their own numbers."""
    axes = np.empty(range(len(source.layout.shape)), np.dtype([]))
    function = getattr(np.ndarray, name, None) or getattr(np, name)
    return seen(source, permuted(function(axes, *options).shape))


def moved_axes(call: Application) -> Value:
    return with_moved_axes(call.inputs[0], call.row.rule, call.options)


def flip(call: Application) -> Value:
    (source,), (axis,) = call.inputs, call.options
    rank = len(source.layout.shape)
    axes = range(rank) if axis is None else normalize_axis_tuple(axis, rank)
    return at(source, (_BACKWARDS if i in axes else _WHOLE for i in range(rank)))


def expand_dims(call: Application) -> Value:
    (source,), (axis,) = call.inputs, call.options
    rank = len(source.layout.shape) + np.size(axis)
    new = normalize_axis_tuple(axis, rank)
    return at(source, (None if i in new else _WHOLE for i in range(rank)))


def squeeze(call: Application) -> Value:
    (source,), (axis,) = call.inputs, call.options
    shape = source.layout.shape
    ones = [i for i, extent in enumerate(shape) if extent == 1]
    axes = ones if axis is None else normalize_axis_tuple(axis, len(shape))
    require(all(i in ones for i in axes))
    return at(source, (0 if i in axes else _WHOLE for i in range(len(shape))))


def shape_in(options: tuple[Any, ...]) -> Shape:
    """They are the extents, or one tuple of those."""
    shape = options[0] if type(options[0]) is tuple and not options[1:] else options
    require(all(type(extent) is int for extent in shape))
    return shape


def broadcast_to(call: Application) -> Value:
    (source,), shape = call.inputs, shape_in(call.options)
    require(min(shape, default=1) > 0 and shapes.broadcast([source.layout.shape, shape]) == shape)
    return seen(source, Stretch(shape))


def reshape(call: Application) -> Value:
    """As written it may be a copy, so nothing may be stored through it."""
    return reshaped(call.inputs[0], (-1,) if call.row.name == "ravel" else shape_in(call.options))


def reshaped(source: Value, shape: Shape) -> Value:
    # A node of its own, which a kernel can store in C order even if the source is in memory.
    source, view = at(source, ()), Reshape(shape)
    try:
        return seen(source, view)
    except NeedsCopyError:
        return seen(in_c_order(source), view)


def in_c_order(value: Value) -> Value:
    return Value(value.node, contiguous(value.layout.shape, value.layout.dtype))
