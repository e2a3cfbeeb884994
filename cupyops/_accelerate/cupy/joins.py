"""The rules of CuPy's joins and repeats."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._core.layout import Shape, contiguous
from ..._core.rules import shapes
from ..._graph import typed
from ..._graph.views import Stretch
from ..refusals import require
from .ufuncs import conversion
from .values import Application, Value
from .views import at, expand_dims, in_c_order, reshaped, seen, shape_in

_ALL = slice(None)
# By an input's rank, the index that each of these gives it; and then the axis to join along.
_WIDENED: dict[str, tuple[dict[int, tuple[Any, ...]], int]] = {
    "hstack": ({0: (None,)}, 1),
    "vstack": ({0: (None, None), 1: (None,)}, 0),
    "dstack": ({0: (None,) * 3, 1: (None, _ALL, None), 2: (..., None)}, 2),
    "column_stack": ({1: (_ALL, None)}, 1),
}


def concatenate(call: Application) -> Value:
    (axis,), (out,), pieces = call.options, call.outs or [None], call.inputs
    if axis is None:
        axis, pieces = 0, [reshaped(x, (-1,)) for x in pieces]
    first, dtypes = pieces[0].layout.shape, {x.layout.dtype for x in pieces}
    # With more, CuPy's promotion depends on the order of a set. A hooked call converts nothing.
    require(len(dtypes) <= (1 if call.outs else 2))
    axis, dtype = normalize_axis_index(axis, len(first)), reduce(np.promote_types, dtypes)
    before, after, length = first[:axis], first[axis + 1 :], 0
    for shape in (x.layout.shape for x in pieces):
        require(shape == (*before, shape[axis], *after))
        length += shape[axis]
    result = out.layout if out else contiguous((*before, length, *after), dtype)
    require(result.dtype == dtype)
    shapes.check_size(result.shape, dtype)
    shapes.check_out(result, (*before, length, *after))
    nodes = [x.node if x.layout.dtype == dtype else conversion(x.node, dtype) for x in pieces]
    return Value(typed.join(nodes, axis), result)


def stack(call: Application) -> Value:
    name = call.row.name
    if name == "stack":
        (axis,), pieces = (
            call.options,
            [expand_dims(call._replace(inputs=[x])) for x in call.inputs],
        )
        require(type(axis) is int)
    else:
        indices, axis = _WIDENED[name]
        pieces = [at(x, indices.get(len(x.layout.shape), ())) for x in call.inputs]
        ranks = [len(x.layout.shape) for x in pieces]
        require(name != "column_stack" or {*ranks} == {2})
        axis = min(axis, ranks[0] - 1)
    return concatenate(call._replace(options=(axis,), inputs=pieces))


def _repeated(source: Value, counts: Shape, each_element: bool) -> Value:
    """So many times along each axis, by way of a new axis beside it that is broadcast."""
    require(min(counts) > 0)
    pair = (_ALL, None) if each_element else (None, _ALL)
    extents = [*zip(source.layout.shape, counts, strict=True)]
    apart = tuple([n for own in extents for n in (own if each_element else own[::-1])])
    shapes.check_size(apart, source.layout.dtype)
    stretched = seen(at(source, pair * len(counts)), Stretch(apart))
    return in_c_order(reshaped(stretched, tuple([n * count for n, count in extents])))


def repeat(call: Application) -> Value:
    (source,), (count, axis) = call.inputs, call.options
    require(type(count) is int)
    source = reshaped(source, (-1,)) if axis is None else source
    rank = len(source.layout.shape)
    axis = normalize_axis_index(axis or 0, rank)
    return _repeated(source, tuple([count if i == axis else 1 for i in range(rank)]), True)


def tile(call: Application) -> Value:
    (source,), counts = call.inputs, shape_in(call.options)
    require({*counts} - {1})  # or else CuPy copies in the source's own order
    spare = len(counts) - len(source.layout.shape)
    return _repeated(at(source, [None] * spare), (1,) * -spare + counts, False)
