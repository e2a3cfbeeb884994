"""The operations, each with what it does in every place."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._schedule.functions import axpby, copies, folds, partials, powers
from .._schedule.plan import Plan, Spec
from .host import arrays as host
from .host import axpby as host_axpby
from .host import folds as host_folds
from .host import partials as host_partials
from .host import streamed


class Operation(NamedTuple):
    """Its functions take the options, in their normal forms, then the operands.

    The operands begin with `out`, and None stands for one that is absent.
    """

    name: str
    prepare: Callable[[Spec], Plan]
    on_host: Callable[[tuple[Any, ...], Sequence[Any]], Any] | None = None
    streamed: Callable[[tuple[Any, ...], Sequence[Any], int], Any] | None = None  # and a GPU
    scalar_slots: tuple[int, ...] = ()  # in which a scalar travels with the launch


POWER = Operation(
    "power", powers.prepare_power, host.power, streamed.power, (powers.BASE, powers.EXPONENT)
)
PARTIALS = Operation(
    "partials",
    partials.prepare_partials,
    host_partials.partials,
    None,
    (partials.WEIGHT, partials.BASE, partials.EXPONENT),
)
REDUCE = Operation("reduce", folds.prepare_reduce, host_folds.reduce, None, (folds.INITIAL,))
ACCUMULATE = Operation("accumulate", folds.prepare_accumulate, host_folds.accumulate)
AT = Operation("at", folds.prepare_at)
TRANSPOSE = Operation("transpose", copies.prepare_transpose, host.transpose, streamed.transpose)
AXPBY = Operation(
    "axpby",
    axpby.prepare_axpby,
    host_axpby.axpby,
    streamed.axpby,
    (axpby.ALPHA, axpby.ADD, axpby.BETA),
)
CONTIGUOUS = Operation("contiguous", copies.prepare_contiguous, host.contiguous)
COPYTO = Operation("copyto", copies.prepare_copyto, host.copyto, None, (copies.SOURCE,))
COPY = Operation("copy", copies.prepare_copy)
