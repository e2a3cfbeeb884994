"""The hook that sees every call of a ufunc, CuPy's own included.

A ufunc first asks a module whether cupy.fuse is tracing, and if so hands it the call. This stands
in for that module.
"""

import threading
from functools import cache, partial
from typing import Any

import numpy as np

from ..._accelerate import admission, overrides
from ..._accelerate.tally import TAKEN, Tally, tally
from ..._ops.plan import FallbackError
from .. import resident
from .first_calls import run_first
from .internals import SCALARS, Undo, cupy, current_device, fusion, ndarray, replace
from .loops import loop_of
from .ufuncs import POWER, prepare_ufunc

_KEYWORDS = {"out", "dtype", "casting", "_where"}
_is_fusing = fusion.is_fusing


@cache
def _tally(name: str, reason: str) -> Tally:
    return tally("cupy", name.removeprefix("cupy_").removeprefix("cupyx_scipy_"), reason)


def _with_later_outputs(ufunc: Any, inputs: Any, outputs: list[Any], dtype: Any) -> list[Any]:
    """The cache allocates only the first result, and sees overlap only with that."""
    arrays = [x for x in (*inputs, *outputs) if type(x) is ndarray]
    plain = all(type(x) is ndarray or type(x) in SCALARS for x in inputs)
    if not (plain and arrays and all(x is None or type(x) is ndarray for x in outputs)):
        raise FallbackError(overrides.NOT_PLAIN)
    if max(x.nbytes for x in arrays) < admission.SMALL_BYTES:
        raise FallbackError("under 1 MiB, with several results")
    for given in outputs[1:]:
        if given is not None and sum(cupy.may_share_memory(given, x) for x in arrays) > 1:
            raise FallbackError(overrides.OVERLAP)
    try:
        dtypes = loop_of(ufunc, [resident.described(x) for x in inputs], dtype).outputs
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
    except (TypeError, ValueError) as error:
        raise FallbackError(overrides.UNUSUAL) from error
    later = [ndarray(shape, own) if x is None else x for x, own in zip(outputs[1:], dtypes[1:])]
    return [outputs[0], *later]


def _outputs(ufunc: Any, positional: tuple[Any, ...], out: Any) -> list[Any]:
    """One for each result, or None for a new one."""
    if out is None:
        outputs = [*positional, *[None] * (ufunc.nout - len(positional))]
    else:
        outputs = [] if positional else [*out] if type(out) is tuple else [out]
    if len(outputs) != ufunc.nout:
        raise FallbackError(overrides.UNUSUAL)
    return outputs


def _take_any_form(ufunc: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    inputs, casting = arguments[: ufunc.nin], keywords.get("casting", ufunc._default_casting)
    outputs = _outputs(ufunc, arguments[ufunc.nin :], keywords.get("out"))
    mask, dtype = keywords.get("_where"), keywords.get("dtype")
    usual = keywords.keys() <= _KEYWORDS and len(inputs) == ufunc.nin and type(casting) is str
    if not (usual and (mask is None or (type(mask) is ndarray and outputs[0] is not None))):
        raise FallbackError(overrides.UNUSUAL)
    try:
        dtype = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise FallbackError(overrides.UNUSUAL) from error
    first, *later = _with_later_outputs(ufunc, inputs, outputs, dtype) if outputs[1:] else outputs
    operands = first, *inputs, *later, *(() if mask is None else (mask,))
    result = _take((ufunc, dtype, casting, current_device()), operands)
    return (result, *later) if later else result


def _take(options: tuple[Any, ...], operands: tuple[Any, ...]) -> Any:
    result = resident.run(prepare_ufunc, options, operands)
    if result is NotImplemented:  # a power has our bits, so it cannot wait for its turn
        return run_first(prepare_ufunc, options, operands, always=options[0] is POWER)
    return result


def _bytes_of(result: Any) -> int:
    return sum(map(_bytes_of, result)) if type(result) is tuple else getattr(result, "nbytes", 0)


def call_ufunc(ufunc: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if _is_fusing():
        return fusion.call_ufunc(ufunc, *arguments, **keywords)
    try:
        given = len(arguments) - ufunc.nin
        if keywords or ufunc.nout != 1 or not 0 <= given <= 1:
            result = _take_any_form(ufunc, arguments, keywords)
        else:
            operands = (arguments[-1], *arguments[:-1]) if given else (None, *arguments)
            result = _take((ufunc, None, None, current_device()), operands)
    except FallbackError as fallback:
        reason = str(fallback)
    else:
        counts = _tally(ufunc.name, TAKEN)
        counts.calls += 1
        counts.bytes += result.nbytes if type(result) is ndarray else _bytes_of(result)
        return result
    return _leave(reason, ufunc, arguments, keywords)


def _leave(reason: str, ufunc: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    counts = _tally(ufunc.name, reason)
    counts.calls += 1
    try:
        _stand_in.wants_next_call = False
        result = ufunc(*arguments, **keywords)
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
