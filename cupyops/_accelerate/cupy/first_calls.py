"""What every hook does with a call that the cache does not know."""

from collections.abc import Sequence
from itertools import zip_longest
from math import prod
from typing import Any

from ..._runtime import calls
from ..._runtime.admission import admit
from ..._runtime.launcher import HeldCalls
from ..._schedule.plan import FallbackError, Prepare
from .. import overrides
from .internals import are_ours_to_run, is_scalar, ndarray


def run_first(
    prepare: Prepare,
    options: tuple[Any, ...],
    operands: Sequence[Any],
    always: bool = False,
    later: int = 0,
    held: HeldCalls | None = None,
) -> Any:
    """The result, or a FallbackError. Only the first operand, which is `out`, may be None.

    The last `later` are None too, and stand for new results.
    """
    out, *others = operands[: len(operands) - later]
    arrays = [x for x in operands if type(x) is ndarray]
    plain = all(type(x) is ndarray or is_scalar(x) for x in others)
    if not (
        plain and arrays and (out is None or type(out) is ndarray) and are_ours_to_run(*arrays)
    ):
        raise FallbackError(overrides.NOT_PLAIN)
    if not always:
        shapes = [x.shape for x in arrays]
        broadcast = prod(map(max, zip_longest(*map(reversed, shapes), fillvalue=1)))
        admit((options, *shapes), broadcast * arrays[0].itemsize)
    return calls.run(prepare, options, operands, True, held)
