"""The rules of indexing by a mask, whose elements are chosen as they are written or reduced."""

from typing import Any

import numpy as np

from ..._graph.expression import apply
from ..._graph.table import FUNCTIONS
from ..refusals import require
from .reductions import reduction
from .ufuncs import applied, conversion
from .values import Application, Value
from .views import in_c_order
from .writes import assigned

NOT_A_MASK = "an array is indexed by an array that is no mask of its own shape"


def _check(array: Value, mask: Value) -> None:
    shape = array.layout.shape
    require(mask.layout.dtype == bool and shape and mask.layout.shape == shape, NOT_A_MASK)


def select(call: Application) -> Value:
    array, mask = call.inputs
    _check(array, mask)
    return in_c_order(array)


def assign_by_mask(call: Application) -> Value:
    """With the option to blend, it has the target's other elements too, and needs no mask later."""
    (mask, given), (target,), (blends,) = call.inputs, call.outs, call.options
    assert target
    _check(target, mask)
    node = assigned(call.context, given, target)
    if blends:
        node = apply("where", target.layout.dtype, mask.node, node, target.node)
    return target._replace(node=node)


def fill_outside(call: Application) -> Value:
    """With a scalar that changes no result, it reduces as the selection would."""
    array, mask, neutral = call.inputs
    dtype = array.layout.dtype
    node = apply("where", dtype, mask.node, array.node, call.context.filler(neutral, dtype))
    return in_c_order(array._replace(node=node))


def _as_dtype(value: Value, dtype: Any) -> Value:
    return in_c_order(Value(conversion(value.node, dtype), value.layout._replace(dtype=dtype)))


def mean_by_mask(call: Application) -> Value:
    """Its last input is 0, and its option is "mean", "var" or "std". Of nothing, each is NaN."""
    (array, mask, zero), (name,) = call.inputs, call.options
    result = np.dtype(float) if array.layout.dtype.kind in "biu" else array.layout.dtype
    require(result.char in "efd")
    working = np.promote_types(result, np.float32)

    def total(row: str, value: Value) -> Value:
        return reduction(Application(call.context, FUNCTIONS[row], (None, None, 0, False), [value]))

    def mean(value: Value) -> Value:
        chosen = fill_outside(call._replace(inputs=[value, mask, zero]))
        quotient = applied(call, "true_divide", total("sum", chosen), total("count_nonzero", mask))
        return _as_dtype(quotient, working)

    found = mean(array := _as_dtype(array, working))
    if name != "mean":
        found = mean(applied(call, "square", applied(call, "subtract", array, found)))
    return _as_dtype(applied(call, "sqrt", found) if name == "std" else found, result)
