"""The hook that sees every call of a ufunc, CuPy's own included.

A ufunc first asks a module whether cupy.fuse is tracing, and if so hands it the call. This stands
in for that module.
"""

import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from ..._runtime import admission, calls
from ..._runtime.tally import TAKEN, Tally, tally
from ..._schedule.plan import FallbackError
from .. import overrides
from .call_site import call_past_hook, caller
from .first_calls import run_first
from .internals import (
    Undo,
    cupy,
    current_device,
    device_finder,
    fusion,
    is_scalar,
    ndarray,
    replace,
)
from .loops import BY_POSITION, is_positional, loop_of
from .ufuncs import POWER, prepare_ufunc

_KEYWORDS = {"out", "dtype", "casting", "_where"}
_NO_OUT = (None,)
_is_fusing = fusion.is_fusing


@cache
def _tally(name: str, reason: str) -> Tally:
    return tally("cupy", name.removeprefix("cupy_").removeprefix("cupyx_scipy_"), reason)


def _with_later_outputs(ufunc: Any, inputs: Any, outputs: Any, dtype: Any) -> tuple[Any, ...]:
    """The cache allocates only the first result, and sees overlap only with that."""
    arrays = [x for x in (*inputs, *outputs) if type(x) is ndarray]
    plain = all(type(x) is ndarray or is_scalar(x) for x in inputs)
    if not (plain and arrays and all(x is None or type(x) is ndarray for x in outputs)):
        raise FallbackError(overrides.NOT_PLAIN)
    if max(x.nbytes for x in arrays) < admission.SMALL_BYTES:
        raise FallbackError("under 1 MiB, with several results")
    for given in outputs[1:]:
        if given is not None and sum(cupy.may_share_memory(given, x) for x in arrays) > 1:
            raise FallbackError(overrides.OVERLAP)
    try:
        dtypes = loop_of(ufunc, [calls.described(x) for x in inputs], dtype).outputs
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
    except (TypeError, ValueError) as error:
        raise FallbackError(overrides.UNUSUAL) from error
    later = [ndarray(shape, own) if x is None else x for x, own in zip(outputs[1:], dtypes[1:])]
    return outputs[0], *later


def _take_any_form(ufunc: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    nin, nout, get = ufunc.nin, ufunc.nout, keywords.get
    inputs, outputs = arguments[:nin], arguments[nin:]
    out, mask, dtype, casting = get("out"), get("_where"), get("dtype"), get("casting")
    if out is not None:
        outputs = () if outputs else out if type(out) is tuple else (out,)
    elif len(outputs) < nout:
        outputs += _NO_OUT * (nout - len(outputs))
    usual = keywords.keys() <= _KEYWORDS and len(inputs) == nin and len(outputs) == nout
    if not usual or (type(casting) is not str and "casting" in keywords):
        raise FallbackError(overrides.UNUSUAL)
    if mask is not None and (type(mask) is not ndarray or outputs[0] is None):
        raise FallbackError(overrides.UNUSUAL)
    dtype = overrides.wanted_dtype(dtype)
    if nout > 1:
        outputs = _with_later_outputs(ufunc, inputs, outputs, dtype)
    later = outputs[1:]
    operands = outputs[:1] + inputs + later + (() if mask is None else (mask,))
    options = ufunc, dtype, casting, current_device()
    result = calls.run(prepare_ufunc, options, operands)
    if result is NotImplemented:
        result = _run_first(options, operands)
    return (result, *later) if later else result


def _run_first(options: tuple[Any, ...], operands: tuple[Any, ...]) -> Any:
    """A power has our bits, so it cannot wait for its turn."""
    return run_first(prepare_ufunc, options, operands, always=options[0] is POWER)


def _bytes_of(result: Any) -> int:
    return sum(map(_bytes_of, result)) if type(result) is tuple else getattr(result, "nbytes", 0)


def _is_small(arguments: tuple[Any, ...]) -> bool:
    """Quickly, and so with no thought of how they broadcast."""
    for x in arguments:  # noqa: SIM110, since a generator takes longer
        if type(x) is ndarray and x.nbytes >= admission.SMALL_BYTES:
            return False
    return True


@lru_cache(maxsize=1024)
def _facts(ufunc: Any) -> tuple[int, bool, Callable[[], int], Tally] | None:
    """What each call needs, in one lookup; or None if every call is left."""
    if is_positional(ufunc):
        return None
    return ufunc.nin, ufunc.nout > 1, device_finder(), _tally(ufunc.name, TAKEN)


def call_ufunc(ufunc: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if _is_fusing():
        return fusion.call_ufunc(ufunc, *arguments, **keywords)
    if not (facts := _facts(ufunc)):
        return _leave(BY_POSITION, ufunc, arguments, keywords)
    if admission.paused_calls > 0 and ufunc is not POWER and _is_small(arguments):
        admission.paused_calls -= 1
        return _leave(admission.PAUSED, ufunc, arguments, keywords)
    inputs, has_several_results, device, counts = facts
    try:
        if keywords or has_several_results or not 0 <= (outputs := len(arguments) - inputs) <= 1:
            result = _take_any_form(ufunc, arguments, keywords)
            counts.bytes += _bytes_of(result)
        else:
            options = ufunc, None, None, device()
            operands = arguments[-1:] + arguments[:-1] if outputs else _NO_OUT + arguments
            result = calls.run(prepare_ufunc, options, operands)
            if result is NotImplemented:
                result = _run_first(options, operands)
            counts.bytes += result.nbytes
    except FallbackError as fallback:
        reason = str(fallback)
    else:
        counts.calls += 1
        return result
    return _leave(reason, ufunc, arguments, keywords)


def _leave(reason: str, ufunc: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    counts = _tally(ufunc.name, reason)
    call = call_past_hook if reason is BY_POSITION else caller()  # `arange` never warns
    counts.calls += 1
    try:
        result = call(_stand_in, ufunc, arguments, keywords)
    finally:
        _stand_in.wants_next_call = True
    counts.bytes += _bytes_of(result)
    return result


class _StandIn(threading.local):
    call_ufunc = staticmethod(call_ufunc)

    def __init__(self) -> None:
        self.wants_next_call = True
        # A refusal is used up as it is read, so the calls inside one that is left come here again.
        self.is_fusing = partial(self.__dict__.pop, "wants_next_call", True)


_stand_in = _StandIn()


def hook_ufuncs() -> Undo:
    return replace(cupy._core._kernel, "_fusion_thread_local", _stand_in)


HOOKS = {"ufuncs": hook_ufuncs}
