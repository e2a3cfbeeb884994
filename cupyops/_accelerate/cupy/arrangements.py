"""The rules of CuPy's copies and conversions."""

from itertools import pairwise

from ..._core.dtypes import DType, real_dtype
from ..._core.layout import Layout, Shape, contiguous, dense_like
from ..._core.rules import promotion, shapes
from ..._graph.expression import apply, convert
from ..refusals import is_number, require, truncates
from .ufuncs import conversion
from .values import Application, Value
from .views import with_moved_axes


def part(call: Application) -> Value:
    (source,), name = call.inputs, call.row.name
    dtype = source.layout.dtype
    if dtype.kind != "c":  # CuPy gives the array itself, which no new result is
        require(name == "real")
        return source._replace(has_known_strides=False)
    layout = source.layout._replace(dtype=real_dtype(dtype))
    return source._replace(node=apply(name, dtype, source.node), layout=layout)


def in_order(shape: Shape, dtype: DType, order: str) -> Layout:
    return contiguous(shape, dtype, range(len(shape)) if order == "F" else None)


def copy(call: Application) -> Value:
    return astype(call._replace(options=(call.inputs[0].layout.dtype, *call.options, True)))


def astype(call: Application) -> Value:
    (source,), (dtype, order, copies) = call.inputs, call.options
    layout, node = source.layout, conversion(source.node, dtype)
    if dtype == layout.dtype and not copies:
        is_in_order = order == "K" or shapes.is_contiguous(layout, order)
        if is_in_order or not source.has_known_strides:  # CuPy gives the array itself, or may
            return source._replace(has_known_strides=False)
    if order != "K" or len(layout.shape) < 2:
        return Value(node, in_order(layout.shape, dtype, order))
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
