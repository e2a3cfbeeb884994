"""The operations, each with what it does in every place."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._exec import host, host_blends, host_chains, host_slopes, streamed
from .._ops import blends, chains, copies, powers, slopes
from .._ops.call import Call, Spec


class Operation(NamedTuple):
    """Its functions take the options, in their normal forms, then the operands.

    The operands begin with `out`, and None stands for one that is absent.
    """

    name: str
    prepare: Callable[[Spec], Call]
    on_host: Callable[[tuple[Any, ...], Sequence[Any]], Any] | None = None
    streamed: Callable[[tuple[Any, ...], Sequence[Any], int], Any] | None = None  # and a GPU
    scalar_slots: tuple[int, ...] = ()  # in which a scalar travels with the launch


POWER = Operation(
    "power", powers.prepare_power, host.power, streamed.power, (powers.BASE, powers.EXPONENT)
)
SLOPES = Operation(
    "slopes",
    slopes.prepare_slopes,
    host_slopes.slopes,
    None,
    (slopes.WEIGHT, slopes.BASE, slopes.EXPONENT),
)
REDUCE = Operation("reduce", chains.prepare_reduce, host_chains.reduce, None, (chains.INITIAL,))
ACCUMULATE = Operation("accumulate", chains.prepare_accumulate, host_chains.accumulate)
AT = Operation("at", chains.prepare_at)
TRANSPOSE = Operation("transpose", copies.prepare_transpose, host.transpose, streamed.transpose)
BLEND = Operation(
    "blend",
    blends.prepare_blend,
    host_blends.blend,
    streamed.blend,
    (blends.ALPHA, blends.ADD, blends.BETA),
)
CONTIGUOUS = Operation("contiguous", copies.prepare_contiguous, host.contiguous)
COPYTO = Operation("copyto", copies.prepare_copyto, host.copyto, None, (copies.SOURCE,))
COPY = Operation("copy", copies.prepare_copy)
