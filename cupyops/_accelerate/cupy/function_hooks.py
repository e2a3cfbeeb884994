"""The hooks that the table names. Most of CuPy's reductions call a method of `ndarray`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from operator import attrgetter
from types import FunctionType
from typing import Any

from ..._graph.table import FUNCTIONS, Function
from ..._runtime import admission
from ..._schedule.plan import FallbackError
from ..._traversals.policy import UntunedShape
from ..refusals import NOT_PLAIN
from .internals import Hook, Undo, cupy, divert, ndarray, override, replace
from .options import bind
from .reductions import uses_cub
from .taking import leave, take

AS_FAST = "CUB is as fast on a whole array"
_CUB_FACTOR = 128  # past so many MiB, a plan costs little beside the work round it
_UNTUNED_LENGTH = UntunedShape().max_length  # up to which one plan serves any size, and is quicker


def _suits_cub(array: Any) -> bool:
    """Taken whole. CUB needs no plan, and the size of such as `x[mask]` seldom repeats."""
    return bool(
        array.size > _UNTUNED_LENGTH
        and array._c_contiguous
        and array.dtype.char in "fd"
        and array.nbytes < _CUB_FACTOR * admission.SMALL_BYTES
        and uses_cub()
    )


def _take(row: Function, arguments: Any, keywords: Any) -> Any:
    count = row.inputs
    if len(arguments) < count or type(arguments[0]) is not ndarray:
        raise FallbackError(NOT_PLAIN)
    out, options = bind(row, arguments[count:], keywords)
    return take(row.name, options, (out, *arguments[:count]), uses_cub())


def _hooked(row: Function, own: Callable[..., Any]) -> Callable[..., Any]:
    """In place of a compiled function or method."""
    name, is_in_cub = row.name, row.reducing and row.reducing.is_in_cub

    @wraps(own)
    def hooked(*arguments: Any, **keywords: Any) -> Any:
        array = arguments[0] if arguments else None
        if is_in_cub and type(array) is ndarray:
            axis = arguments[1] if len(arguments) > 1 else keywords.get("axis")
            if axis is None and _suits_cub(array):
                return leave(name, AS_FAST, own, arguments, keywords, False)
        try:
            return _take(row, arguments, keywords)
        except FallbackError as fallback:
            reason = fallback.reason
        may_warn = isinstance(array, ndarray) and array.dtype.kind == "c"  # of imaginary parts
        return leave(name, reason, own, arguments, keywords, may_warn)

    return hooked


def _diverted(row: Function, own: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """For a function in Python. One that is left is counted as the calls that CuPy makes of it."""
    with suppress(FallbackError):
        return _take(row, arguments, keywords)
    return own(*arguments, **keywords)


def _whole_norm(
    own: Callable[..., Any], x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Any:
    """CuPy would first square the array into another. Its other norms end in hooks of their own."""
    is_whole = type(x) is ndarray and axis is None
    if is_whole and (ord is None or (type(ord) is int and ord == 2 and x.ndim == 1)):
        with suppress(FallbackError):
            return _take(FUNCTIONS["norm"], (x,), {"keepdims": keepdims})
    return own(x, ord, axis, keepdims)


def _hook(row: Function, path: str) -> Undo:
    own, (home, _, name) = attrgetter(path)(cupy), path.rpartition(".")
    if type(own) is FunctionType and home != "ndarray":
        return divert(own, _whole_norm if path == "linalg.norm" else partial(_diverted, row))
    if home == "ndarray":
        return override({name: _hooked(row, own)})
    return replace(attrgetter(home)(cupy), name, _hooked(row, own))


def hooks() -> dict[str, Hook]:
    rows = [row for row in FUNCTIONS.values() if row.reducing or row.decomposition]
    return {path: partial(_hook, row, path) for row in rows for path in row.hooks}
