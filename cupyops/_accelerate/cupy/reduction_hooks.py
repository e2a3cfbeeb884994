"""The hooks on CuPy's reductions. Most of its functions call a method of `ndarray`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from ..._runtime import admission, calls
from ..._runtime.tally import TAKEN, count, tally
from ..._schedule.plan import FallbackError
from .. import overrides
from .call_site import caller
from .first_calls import run_first
from .internals import (
    Undo,
    as_integers,
    cupy,
    current_device,
    divert,
    fusion,
    ndarray,
    override,
    replace,
)
from .reductions import is_exact, prepare_reduction, uses_cub

Function = Callable[..., Any]
AS_FAST = "CUB is as fast on a whole array"
_IN_CUB = "sum", "mean", "max", "min"
_CUB_FACTOR = 128  # past so many MiB, a plan costs little beside the work round it


# Each takes the arguments after the array, in one of CuPy's four orders.
def _as_sum(axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return axis, dtype, out, 0, keepdims


def _as_var(
    axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False
) -> Any:
    return axis, dtype, out, ddof, keepdims


def _as_max(axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return axis, None, out, 0, keepdims


def _as_argmax(axis: Any = None, out: Any = None, dtype: Any = None, keepdims: Any = False) -> Any:
    return axis, dtype, out, 0, keepdims


_METHODS: dict[str, Function] = {
    **dict.fromkeys(("sum", "prod", "mean"), _as_sum),
    **dict.fromkeys(("var", "std"), _as_var),
    **dict.fromkeys(("max", "min", "ptp", "any", "all"), _as_max),
    **dict.fromkeys(("argmax", "argmin"), _as_argmax),
}
# By module and name, what the other functions end in.
_ROUTINES: dict[tuple[str, str], tuple[str, Function]] = {
    ("_core._routines_math", "_nansum"): ("nansum", _as_sum),
    ("_core._routines_math", "_nanprod"): ("nanprod", _as_sum),
    ("_core._routines_statistics", "_nanmean"): ("nanmean", _as_sum),
    ("_core._routines_statistics", "_nanvar"): ("nanvar", _as_var),
    ("_core._routines_statistics", "_nanstd"): ("nanstd", _as_var),
    ("_core._routines_statistics", "_nanargmax"): ("nanargmax", _as_argmax),
    ("_core._routines_statistics", "_nanargmin"): ("nanargmin", _as_argmax),
    ("_core", "nanmax"): ("nanmax", _as_sum),
    ("_core", "nanmin"): ("nanmin", _as_sum),
    ("_sorting.count", "_count_nonzero"): ("count_nonzero", _as_sum),
    ("linalg._norms", "_norm_ord2"): ("norm", _as_sum),
    ("linalg._norms", "_norm_ord2_complex"): ("norm", _as_sum),
}


def _is_whole(arguments: Any, keywords: Any) -> bool:
    return (arguments[1] if arguments[1:] else keywords.get("axis")) is None


def _suits_cub(function: str, array: Any) -> bool:
    """For a whole array. CUB needs no plan, and the size of such as `x[mask]` seldom repeats."""
    return (
        function in _IN_CUB
        and array.dtype.char in "fd"
        and array._c_contiguous
        and array.nbytes < _CUB_FACTOR * admission.SMALL_BYTES
        and uses_cub()
    )


def _take(function: str, array: Any, axis: Any, dtype: Any, out: Any, ddof: Any, keep: Any) -> Any:
    axes = None if axis is None else (axis,) if type(axis) is int else as_integers(axis)
    usual = type(ddof) is int and (keep is None or type(keep) is bool)
    if not usual or (axis is not None and (not axes or type(axis) is list)):
        raise FallbackError(overrides.UNUSUAL)
    if fusion.is_fusing() or not (out is None or type(out) is ndarray):
        raise FallbackError(overrides.NOT_PLAIN)
    dtype = overrides.wanted_dtype(dtype)
    options = function, axes, dtype, ddof, bool(keep), uses_cub(), current_device()
    result = calls.run(prepare_reduction, options, (out, array))
    if result is NotImplemented:
        may_be_left = is_exact(function, array.dtype, dtype)
        result = run_first(prepare_reduction, options, (out, array), always=not may_be_left)
    return result


def _leave(reason: str, function: str, own: Function, arguments: Any, keywords: Any) -> Any:
    # CuPy warns only about imaginary parts, and the warning must name the program's line.
    if arguments and isinstance(arguments[0], ndarray) and arguments[0].dtype.kind == "c":
        result = caller()(SimpleNamespace(), own, arguments, keywords)
    else:
        result = own(*arguments, **keywords)
    count("cupy", function, reason, getattr(result, "nbytes", 0))
    return result


def _hooked(function: str, parse: Function, own: Function) -> Function:
    """Unless a result is exact, only the call itself decides whether it is taken."""
    taken = tally("cupy", function, TAKEN)

    @wraps(own)
    def reduction(*arguments: Any, **keywords: Any) -> Any:
        array: Any = arguments[0] if arguments else None
        if type(array) is not ndarray:
            reason = overrides.NOT_PLAIN
        elif _is_whole(arguments, keywords) and _suits_cub(function, array):
            reason = AS_FAST
        else:
            try:
                result = _take(function, array, *_parsed(parse, arguments[1:], keywords))
            except FallbackError as fallback:
                reason = str(fallback)
            else:
                taken.calls += 1
                taken.bytes += result.nbytes
                return result
        return _leave(reason, function, own, arguments, keywords)

    return reduction


def _parsed(parse: Function, arguments: Any, keywords: Any) -> Any:
    try:
        return parse(*arguments, **keywords)
    except TypeError as error:
        raise FallbackError(overrides.UNUSUAL) from error


def _whole_norm(
    own: Function, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Any:
    """CuPy would first square the array into another."""
    whole = type(x) is ndarray and axis is None
    if whole and (ord is None or (type(ord) is int and ord == 2 and x.ndim == 1)):
        with suppress(FallbackError):  # it is then counted as the calls that CuPy makes of it
            result = _take("norm", x, *_as_sum(keepdims=keepdims))
            count("cupy", "norm", TAKEN, result.nbytes)
            return result
    return own(x, ord, axis, keepdims)


def _hook_methods() -> Undo:
    return override({x: _hooked(x, parse, getattr(ndarray, x)) for x, parse in _METHODS.items()})


def _hook_routine(module: str, name: str) -> Undo:
    owner = attrgetter(module)(cupy)
    return replace(owner, name, _hooked(*_ROUTINES[module, name], getattr(owner, name)))


HOOKS = {
    "ndarray's reductions": _hook_methods,
    "linalg.norm": lambda: divert(cupy.linalg.norm, _whole_norm),
    **{name: partial(_hook_routine, module, name) for module, name in _ROUTINES},
}
