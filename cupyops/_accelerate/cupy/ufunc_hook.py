"""The hook that sees every call of a ufunc, CuPy's own included.

A ufunc first asks a module whether cupy.fuse is tracing, and if so hands it the call. This stands
in for that module.
"""

import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

from ..._runtime import admission
from ..._runtime.backend import Vetted
from ..._runtime.calls import RUNNERS, run
from ..._schedule.plan import FallbackError
from ..refusals import require
from .internals import Hook, cupy, fusion, ndarray, replace
from .loops import BY_POSITION, is_positional
from .lowering import prepare_ufunc
from .options import as_dtype
from .taking import leave, vetted

Options: TypeAlias = tuple[Any, Any, Any]  # the ufunc, its dtype and its casting

_KEYWORDS = {"out", "dtype", "casting", "_where"}
_NO_OUT = (None,)
_POWER, _is_fusing = cupy.power, fusion.is_fusing


def vet(options: tuple[Any, ...], operands: Sequence[Any]) -> Vetted:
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
    options = ufunc, as_dtype(dtype), casting
    made = run(prepare_ufunc, options, operands, vet)
    if nout == 1:
        return made
    first, *later = made if type(made) is tuple else [made]
    return first, *(later.pop(0) if given is None else given for given in outputs[1:])


@lru_cache(maxsize=1024)
def _facts(ufunc: Any) -> tuple[int, bool, Options] | None:
    """What each call needs, in one lookup; or None if every call is left."""
    return None if is_positional(ufunc) else (ufunc.nin, ufunc.nout == 1, usual(ufunc))


def usual(ufunc: Any) -> Options:
    """With no dtype and no casting."""
    return ufunc, None, None


def call_ufunc(ufunc: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if _is_fusing():
        return fusion.call_ufunc(ufunc, *arguments, **keywords)
    if not (facts := _facts(ufunc)):  # `arange` never warns
        return leave(ufunc.name, BY_POSITION, ufunc, arguments, keywords, False, _stand_in)
    inputs, has_one_result, options = facts
    try:
        if admission.paused_calls > 0 and ufunc is not _POWER:
            require(not admission.pauses(arguments, ndarray), admission.PAUSED)
        outputs = len(arguments) - inputs
        if has_one_result and not keywords and not outputs:
            operands = _NO_OUT + arguments
        elif has_one_result and not keywords and outputs == 1:
            operands = arguments[-1:] + arguments[:-1]
        elif (
            has_one_result
            and not outputs
            and len(keywords) == 1
            and type(keywords.get("out")) is ndarray
        ):
            operands = keywords["out"], *arguments
        else:
            return _take_any_form(ufunc, arguments, keywords)
        return RUNNERS[inputs + 1](prepare_ufunc, options, operands, vet)
    except FallbackError as fallback:
        reason = fallback.reason
    return leave(ufunc.name, reason, ufunc, arguments, keywords, True, _stand_in)


def leave_usual(ufunc: Any, reason: str, arguments: tuple[Any, ...]) -> Any:
    return leave(ufunc.name, reason, ufunc, arguments, {}, True, _stand_in)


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
