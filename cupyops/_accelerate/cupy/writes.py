"""The rules of CuPy's new arrays, and of assignments to arrays."""

import numpy as np

from ..._core.dtypes import DType
from ..._core.layout import Layout, dense_like
from ..._core.rules import shapes
from ..._graph import typed
from ..._graph.node import Node
from ..._graph.views import Stretch, View
from ..refusals import is_number, require
from .arrangements import in_order
from .ufuncs import conversion
from .values import Application, Context, Number, Value
from .views import shape_in

THROUGH_A_RESHAPE = "it writes to a new array through a reshape or a broadcast"


def layout_like(like: Layout, dtype: DType) -> Layout:
    """That of `empty_like`."""
    for order in "CF":
        if shapes.is_contiguous(like, order):
            return in_order(like.shape, dtype, order)
    return dense_like(like._replace(dtype=dtype))


def create(call: Application) -> Value:
    """Its inputs are the array that it is like, if any; and its elements' value."""
    (*likes, number), (shape, dtype, order) = call.inputs, call.options
    require(type(number) is Number)
    if dtype is None:
        usual = np.dtype(number.kind if call.row.name == "full" else float)
        dtype = likes[0].layout.dtype if likes else usual
    require(is_number(dtype))
    node = call.context.filler(number, dtype)
    node = typed.undefined(node) if call.row.name.startswith("empty") else node
    if not likes:
        shape = shape_in((shape,))
        require(min(shape, default=1) > 0)
        shapes.check_size(shape, dtype)
        return Value(typed.view(node, Stretch(shape)), in_order(shape, dtype, order))
    (like,) = likes
    node = typed.shaped_like(node, like.node)
    if order == "K":
        return Value(node, layout_like(like.layout, dtype), like.has_known_strides)
    return Value(node, in_order(like.layout.shape, dtype, order))


def fill(call: Application) -> Value:
    """Its one input is a scalar, which is left to CuPy wherever a part of it could be lost."""
    (number,), (out,) = call.inputs, call.outs
    assert out
    return Value(call.context.filler(number, out.layout.dtype, is_fill=True), out.layout)


def assigned(context: Context, given: Value | Number, target: Value) -> Node:
    """In the target's dtype. It broadcasts to the target's shape."""
    dtype = target.layout.dtype
    shape = given.layout.shape if isinstance(given, Value) else ()
    shapes.check_out(target.layout, shapes.broadcast([target.layout.shape, shape]))
    if isinstance(given, Number):
        return context.filler(given, dtype)
    return given.node if given.layout.dtype == dtype else conversion(given.node, dtype)


def assign(call: Application) -> Value:
    """What a store then writes."""
    (given,), (target,) = call.inputs, call.outs
    assert target
    return Value(assigned(call.context, given, target), target.layout)


def patch(call: Application) -> Value:
    """A new array as it is after the assignment, whose `out` is a view of it."""
    (whole, given), (target,) = call.inputs, call.outs
    assert target
    node, part, views = assigned(call.context, given, target), target.node, list[View]()
    while part is not whole.node:
        require(type(part.detail) is View, THROUGH_A_RESHAPE)
        part, views = part.arguments[0], [part.detail, *views]
    if views:
        return whole._replace(node=typed.patch(whole.node, views, node))
    is_as_large = isinstance(given, Value) and given.layout.shape == whole.layout.shape
    return whole._replace(node=node if is_as_large else typed.shaped_like(node, whole.node))
