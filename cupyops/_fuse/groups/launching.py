"""Plans a traced group, and runs it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import islice, starmap
from operator import call
from typing import Any

from ..._accelerate.cupy.internals import fusion
from ..._accelerate.cupy.lowering import AtNode, Lowering
from ..._accelerate.cupy.reductions import uses_cub
from ..._accelerate.cupy.taking import vetted
from ..._accelerate.refusals import leaving_errors, require
from ..._core.device import SMALL_BYTES
from ..._core.layout import Layout
from ..._graph.calls import have_library_bits
from ..._runtime.backend import Vetted
from ..._runtime.calls import RUNNERS
from ..._runtime.launcher import HeldCalls
from ..._schedule.plan import RESULT, FallbackError, NotYetError, Plan, Spec
from ..protocol import AtStatement, Outcome, Postponed, TracedGroup
from .memory import peak_as_written

MORE_MEMORY = "it would hold more arrays at once than it does as written"


def new_arrays(plan: Plan, spec: Spec) -> dict[int, Layout]:
    """By slot."""
    return dict(plan.later_results) | ({} if spec.operands[RESULT] else {RESULT: plan.result})


@leaving_errors
def prepare_group(spec: Spec) -> Plan:
    """The options are the group, its Given options, and whether CUB is in use."""
    group, given, cub_is_in_use = spec.options
    lowering = Lowering(group, spec, cub_is_in_use, given)
    plan = lowering.plan()
    allocated = plan.intermediate_bytes + sum(x.nbytes for x in new_arrays(plan, spec).values())
    require(allocated - peak_as_written(group, lowering.values) < SMALL_BYTES, MORE_MEMORY)
    return plan


def _vet(options: tuple[Any, ...], operands: Sequence[Any]) -> Vetted:
    return vetted(operands, "fused group", have_library_bits(options[0].arguments))


def launch(group: TracedGroup, given: Any, operands: Any, held: HeldCalls | None) -> Any:
    """The results; or, as a string, why the group is left."""
    if fusion.is_fusing():
        return "cupy.fuse is tracing"
    try:
        options = group.graph, given, uses_cub()
        made = RUNNERS[len(operands)](prepare_group, options, operands, _vet, held, group)
        if held is not None:
            held.append((id, made))  # no variable may be left with one, yet the launches need it
        return made
    except NotYetError as fallback:
        return Postponed(fallback)
    except FallbackError as fallback:
        reason, ends = fallback.reason, group.statement_ends
    if isinstance(reason, AtNode) and len(ends) > 1 and reason.number < ends[-1]:
        return AtStatement.at(bisect_right(ends, reason.number), reason)
    return reason


def after_launching(held: HeldCalls, results: tuple[Any, ...]) -> Outcome:
    """For a group that writes to an existing array.

    The launches are made as the program's own `for` takes the item. Python runs no signal handler
    between that and binding the results, so an interrupt finds all of the group done, or none.
    """
    held.append((tuple, results))
    return islice(starmap(call, held), len(held) - 1, None)
