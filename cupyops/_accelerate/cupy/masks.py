"""The rules of indexing by a mask, where the elements are chosen only as they are assigned."""

from ..._core.layout import contiguous
from ..refusals import require
from .arrangements import fill
from .internals import cupy
from .ufuncs import conversion, ufunc
from .values import Application, Value

NOT_A_MASK = "an array is indexed by an array that is no mask of its own shape"


def _check(array: Value, mask: Value) -> None:
    shape = array.layout.shape
    require(mask.layout.dtype == bool and shape and mask.layout.shape == shape, NOT_A_MASK)


def select(call: Application) -> Value:
    array, mask = call.inputs
    _check(array, mask)
    return Value(array.node, contiguous(array.layout.shape, array.layout.dtype))


def assign(call: Application) -> Value:
    """With the option to blend, it has the target's other elements too, and needs no mask later."""
    (mask, given), (target,), (blends,) = call.inputs, call.outs, call.options
    assert target
    _check(target, mask)
    dtype = target.layout.dtype
    if isinstance(given, Value):
        value = target._replace(node=conversion(given.node, dtype))
    else:
        value = fill(call._replace(inputs=[given]))
    if not blends:
        return value
    options = cupy._sorting.search._where_ufunc, None, None
    blended = ufunc(call._replace(options=options, inputs=[mask, value, target], outs=()))
    assert isinstance(blended, Value)
    require(blended.layout.dtype == dtype)
    return target._replace(node=blended.node)
