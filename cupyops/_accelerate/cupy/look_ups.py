"""The rules of reading by arrays of integers."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._core.layout import contiguous
from ..._core.rules import shapes
from ..._graph import typed
from ..refusals import require
from .values import Application, Value
from .views import at, reshaped

NOT_INTEGERS = "an array is indexed by arrays that are not all of integers"


def look_up(call: Application) -> Value:
    """The indices follow the table. The option is the axis that the first of them picks along."""
    (table, *indices), (axis,) = call.inputs, call.options
    dtypes = [x.layout.dtype for x in indices]
    require(all(dtype.kind in "iu" for dtype in dtypes), NOT_INTEGERS)
    require(len(dtypes) == 1 or np.uint64 not in dtypes)  # CuPy would take those as signed
    own, dtype = table.layout.shape, table.layout.dtype
    axis = normalize_axis_index(axis, len(own))
    require(axis + len(indices) <= len(own))
    picks, after = shapes.broadcast([x.layout.shape for x in indices]), own[axis + len(indices) :]
    shape = *own[:axis], *picks, *after
    shapes.check_size(shape, dtype)
    nodes = [at(x, (..., *[None] * len(after))).node if after else x.node for x in indices]
    return Value(typed.look_up(table.node, axis, nodes, len(picks)), contiguous(shape, dtype))


def take(call: Application) -> Value:
    (table, indices), (axis,) = call.inputs, call.options
    table = reshaped(table, (-1,)) if axis is None else table
    return look_up(call._replace(options=(axis or 0,), inputs=[table, indices]))
