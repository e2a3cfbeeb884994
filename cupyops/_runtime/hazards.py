"""The addresses at which a plan would not do: by their alignment, or by their distances."""

from collections.abc import Sequence
from itertools import combinations, groupby, product
from typing import Any, TypeAlias

from .._core.device import SECTOR, SMALL_BYTES
from .._core.layout import Layout
from .._core.rules import overlap
from .._schedule.plan import WORKSPACE, Buffer, Plan, Step

# Two slots; the lowest and highest distance from the second's address to the first's that needs a
# plan of its own; and one between those that is harmless.
Hazard: TypeAlias = tuple[int, int, int, int, int | None]
# A slot, a modulus, and the remainder that the array's address must leave.
Alignment: TypeAlias = tuple[int, int, int]


def alignments_of(operands: Sequence[Any], is_tuned: bool) -> tuple[Alignment, ...]:
    """A tuned plan goes by each array's place in a sector. Any other needs only whole elements."""
    found = []
    for slot, x in enumerate(operands):
        if isinstance(x, Layout):
            size = x.dtype.itemsize
            is_loose = not is_tuned and size and not (SECTOR % size or x.address % size)
            found.append((slot, size, 0) if is_loose else (slot, SECTOR, x.address))
    return tuple(found)


def are_aligned(alignments: Sequence[Alignment], values: Sequence[Any]) -> bool:
    for slot, modulus, remainder in alignments:  # noqa: SIM110, since a generator is slower
        if values[slot] % modulus != remainder:
            return False
    return True


def placed_at(operands: Sequence[Any], values: Sequence[Any]) -> tuple[Any, ...]:
    """As a Spec has them, with those addresses."""
    pairs = zip(operands, values)
    return tuple([x._replace(address=at % SECTOR) if type(x) is Layout else x for x, at in pairs])


def _buffers(arguments: Sequence[Any]) -> list[Buffer]:
    return [x for x in arguments if type(x) is Buffer and x.slot != WORKSPACE]


def _may_be_the_same(written: int, read: int, steps: Sequence[Step]) -> bool:
    """Whether each element is written only after it has been read, by the thread that read it."""
    *earlier, last = steps
    if not last.in_step or any(x.slot == written for s in earlier for x in _buffers(s.arguments)):
        return False
    outs = [x for x in _buffers(last.arguments[: last.outputs]) if x.slot == written]
    sources = [x for x in _buffers(last.arguments[last.outputs :]) if x.slot == read]
    pairs = product(outs, sources)
    return all(a.offset == b.offset and overlap.in_step(a.layout, b.layout) for a, b in pairs)


def _mirrors(plan: Plan) -> list[Hazard]:
    """Inputs that may be one array in two orders, as in ``a + a.T``, and so be read only once."""
    if len(plan.steps) != 1 or plan.written_bytes < 4 * SMALL_BYTES:
        return []
    (step,) = plan.steps
    if not (step.in_step and step.launch.kernel.functors[0].cost.cheap):
        return []
    pairs = combinations(_buffers(step.arguments[step.outputs :]), 2)
    mirrors = [
        (a, b) for a, b in pairs if a.slot != b.slot and overlap.reorders(a.layout, b.layout, 0)
    ]
    return [(a.slot, b.slot, b.offset - a.offset, b.offset - a.offset, None) for a, b in mirrors]


def _of_one_phase(steps: Sequence[Step], operands: Sequence[Any]) -> list[Hazard]:
    written, used, found = dict[int, None](), dict[int, None](), list[Hazard]()
    for step in steps:
        written |= {x.slot: None for x in _buffers(step.arguments[: step.outputs])}
        used |= {x.slot: None for x in _buffers(step.arguments)}
    reads_first = len(steps) == 1 and steps[0].launch.reads_first
    for out in written:
        for other in (written if reads_first else used) if operands[out] else ():
            if other != out and isinstance(operands[other], Layout):
                harmless = other not in written and _may_be_the_same(out, other, steps)
                zone = overlap.danger_zone(operands[out], operands[other])
                found.append((out, other, *zone, 0 if harmless else None))
    return found


def hazards_of(plan: Plan, operands: Sequence[Any]) -> tuple[Hazard, ...]:
    """Of the plan for arrays that are all apart."""
    found = _mirrors(plan)
    for _, steps in groupby(plan.steps, lambda step: step.phase):
        found += _of_one_phase([*steps], operands)
    return tuple(found)


def distances_of(hazards: Sequence[Hazard], values: Sequence[Any]) -> dict[tuple[int, int], int]:
    """For a Spec. There are none if the plan will do; or else harmless ones are there too."""
    for first, second, low, high, harmless in hazards:
        if low <= (distance := values[first] - values[second]) <= high and distance != harmless:
            return {
                (a, b): values[a] - values[b]
                for a, b, least, most, _ in hazards
                if least <= values[a] - values[b] <= most
            }
    return {}


def blurred(distances: dict[tuple[int, int], int]) -> dict[tuple[int, int], int]:
    """A small call sets an input aside sooner than it could be planned for each distance."""
    return {pair: distance and overlap.ANYWHERE for pair, distance in distances.items()}
