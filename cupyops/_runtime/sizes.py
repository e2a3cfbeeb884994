"""What tells apart the calls that share an Executable."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from .._schedule.plan import RESULT, Buffer, Plan
from . import launcher
from .backend import Place
from .hazards import Hazard

# All of a Plan that changes with its extents. It is a plain tuple, since that is quickest to make.
Sizes: TypeAlias = tuple[Any, ...]
ALLOCATION, LATER_ALLOCATIONS, WRITTEN_BYTES, HAZARDS, WORKSPACE_BYTES, OFFSETS, GEOMETRIES = range(
    7
)


def shifted(plan: Plan, kind: type) -> list[Any]:
    """The arguments of that kind that begin at an offset."""
    return [x for step in plan.steps for x in step.arguments if x and type(x) is kind and x.offset]


def sizes_of(
    plan: Plan, operands: Sequence[Any], hazards: tuple[Hazard, ...], place: Place
) -> Sizes:
    is_new = operands[RESULT] is None and not plan.returns_input
    return (
        place.backend.allocation(plan.result) if is_new else None,
        tuple([place.backend.allocation(layout) for _, layout in plan.later_results]),
        plan.written_bytes,
        hazards,
        plan.workspace_bytes,
        tuple([x.offset for x in shifted(plan, Buffer)]),
        tuple(map(launcher.Launcher.geometry_of, plan.steps)),
    )
