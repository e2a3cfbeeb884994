"""The hook that sees every call of a ufunc, CuPy's own included.

A ufunc first asks a module whether cupy.fuse is tracing, and if so hands it the call. This stands
in for that module.
"""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from ..._runtime import admission, calls
from ..._runtime.backend import Vetted
from ..._schedule.plan import FallbackError
from ..refusals import require
from .internals import Hook, cupy, current_device, device_finder, fusion, ndarray, replace
from .loops import BY_POSITION, is_positional
from .lowering import prepare_ufunc
from .options import as_dtype
from .taking import leave, vetted

_KEYWORDS = {"out", "dtype", "casting", "_where"}
_NO_OUT = (None,)
_POWER, _is_fusing = cupy.power, fusion.is_fusing


def _vet(options: tuple[Any, ...], operands: Sequence[Any]) -> Vetted:
    """A power may have our bits, so it cannot wait for its turn."""
    return vetted(operands, options[0].name, options[0] is not _POWER)


def _take_any_form(ufunc: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    nin, nout, get = ufunc.nin, ufunc.nout, keywords.get
    inputs, outputs = arguments[:nin], arguments[nin:]
    out, mask, dtype, casting = get("out"), get("_where"), get("dtype"), get("casting")
    if out is not None:
        outputs = () if outputs else out if type(out) is tuple else (out,)
    elif len(outputs) < nout:
        outputs += _NO_OUT * (nout - len(outputs))
    require(keywords.keys() <= _KEYWORDS and len(inputs) == nin and len(outputs) == nout)
    require(type(casting) is str or "casting" not in keywords)
    require(mask is None or (type(mask) is ndarray and outputs[0] is not None))
    operands = outputs[:1] + inputs + outputs[1:] + (() if mask is None else (mask,))
    options = ufunc, as_dtype(dtype), casting, current_device()
    made = calls.run(prepare_ufunc, options, operands, _vet)
    if nout == 1:
        return made
    first, *later = made if type(made) is tuple else [made]
    return first, *(later.pop(0) if given is None else given for given in outputs[1:])


@lru_cache(maxsize=1024)
def _facts(ufunc: Any) -> tuple[int, bool, Callable[[], int]] | None:
    """What each call needs, in one lookup; or None if every call is left."""
    return None if is_positional(ufunc) else (ufunc.nin, ufunc.nout > 1, device_finder())


def call_ufunc(ufunc: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if _is_fusing():
        return fusion.call_ufunc(ufunc, *arguments, **keywords)
    if not (facts := _facts(ufunc)):
        reason = BY_POSITION
    elif (
        admission.paused_calls > 0 and ufunc is not _POWER and admission.pauses(arguments, ndarray)
    ):
        reason = admission.PAUSED
    else:
        inputs, has_several_results, device = facts
        try:
            if (
                keywords
                or has_several_results
                or not 0 <= (outputs := len(arguments) - inputs) <= 1
            ):
                return _take_any_form(ufunc, arguments, keywords)
            operands = arguments[-1:] + arguments[:-1] if outputs else _NO_OUT + arguments
            return calls.run(prepare_ufunc, (ufunc, None, None, device()), operands, _vet)
        except FallbackError as fallback:
            reason = str(fallback)
    may_warn = reason is not BY_POSITION  # `arange` never does
    return leave(ufunc.name, reason, ufunc, arguments, keywords, may_warn, _stand_in)


def call_operator(ufunc: Any, operands: tuple[Any, ...]) -> Any:
    """The same by a shorter way. The operands are `out` or None, and then the inputs."""
    if _is_fusing() or admission.paused_calls > 0:
        return call_ufunc(ufunc, *_as_arguments(operands))
    try:
        return calls.run(prepare_ufunc, (ufunc, None, None, device_finder()()), operands, _vet)
    except FallbackError as fallback:
        reason = str(fallback)
    return leave(ufunc.name, reason, ufunc, _as_arguments(operands), {}, True, _stand_in)


def _as_arguments(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return operands[1:] if operands[0] is None else operands[1:] + operands[:1]


class _StandIn(threading.local):
    call_ufunc = staticmethod(call_ufunc)

    def __init__(self) -> None:
        self.wants_next_call = True
        # To leave a call, the hook sets that flag to False. CuPy's question removes the flag, and
        # the answer with no flag is True. So only that one call gets past, and none inside it.
        self.is_fusing = partial(self.__dict__.pop, "wants_next_call", True)


_stand_in = _StandIn()


def hooks() -> dict[str, Hook]:
    return {"ufuncs": partial(replace, cupy._core._kernel, "_fusion_thread_local", _stand_in)}
