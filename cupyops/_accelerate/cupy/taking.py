"""What every hook does to have a call taken, and to leave one to CuPy."""

from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

from ..._backends import registry
from ..._graph.table import FUNCTIONS, Bits
from ..._runtime.backend import Vetted
from ..._runtime.calls import RUNNERS
from ..._runtime.tally import TAKEN, Tally, tally
from ..._schedule.plan import FallbackError
from .. import switch
from ..refusals import NOT_PLAIN, require
from .call_site import call_past_hook, caller
from .internals import are_ours_to_run, fusion, is_scalar, ndarray
from .lowering import prepare_function
from .reductions import has_library_bits

_NO_HOOK = SimpleNamespace()
_is_fusing = fusion.is_fusing


@cache
def _tally(name: str, reason: str) -> Tally:
    return tally("cupy", name.removeprefix("cupy_").removeprefix("cupyx_scipy_"), reason)


def vetted(operands: Sequence[Any], name: str, may_be_left: bool) -> Vetted:
    """If the operands are plain. The call is counted under that name."""
    arrays = [x for x in operands if type(x) is ndarray]
    is_plain = all(x is None or type(x) is ndarray or is_scalar(x) for x in operands)
    require(is_plain and arrays and are_ours_to_run(*arrays), NOT_PLAIN)
    for listener in switch.told_of_new_calls:
        listener()
    found = registry.vet((), operands)
    found.place.tally, found.place.may_be_left = _tally(name, TAKEN), may_be_left
    found.place.if_not_current = NOT_PLAIN
    return found


def _vet(options: tuple[Any, ...], operands: Sequence[Any]) -> Vetted:
    row, own = FUNCTIONS[options[0]], options[1]
    if row.reducing:
        return vetted(operands, row.name, has_library_bits(row, operands[1].dtype, own[1]))
    return vetted(operands, row.name, row.bits is Bits.ALWAYS)


def take(
    name: str, options: tuple[Any, ...], operands: Sequence[Any], uses_cub: bool = False
) -> Any:
    """A call of a row of the table, whose operands begin with `out`. It raises if that is left."""
    if _is_fusing():
        raise FallbackError(NOT_PLAIN)
    return RUNNERS[len(operands)](prepare_function, (name, options, uses_cub), operands, _vet)


def _bytes_of(result: Any) -> int:
    return sum(map(_bytes_of, result)) if type(result) is tuple else getattr(result, "nbytes", 0)


def leave(
    name: str,
    reason: str,
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    may_warn: bool,
    hook: Any = _NO_HOOK,
) -> Any:
    """CuPy's own call, past the `hook` on ufuncs. Any warning names the program's line."""
    counts = _tally(name, reason)
    counts.calls += 1
    if hook is _NO_HOOK and not may_warn:
        result = function(*arguments, **keywords)
    else:
        try:
            result = (caller() if may_warn else call_past_hook)(hook, function, arguments, keywords)
        finally:
            hook.wants_next_call = True
    counts.bytes += result.nbytes if type(result) is ndarray else _bytes_of(result)
    return result
