"""Writes the function that makes a call: it allocates the results, launches, and counts."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._core.layout import Layout
from .._schedule.plan import RESULT, FallbackError, Plan
from .backend import Place
from .driver import runtime
from .generated import Code, function_of
from .sizes import ALLOCATION, LATER_ALLOCATIONS, WRITTEN_BYTES

# It takes the Sizes, the HeldCalls or None, the operands, and then each value as an argument. It
# returns the result, or a tuple of that and any later ones.
Make: TypeAlias = Callable[..., Any]


def on_its_device(place: Place, function: Callable[..., Any], *arguments: Any) -> Any:
    """For a call that comes while another device is current."""
    if place.if_not_current:
        raise FallbackError(place.if_not_current)
    with runtime().on_device(place.device):
        return function(*arguments)


def make_for(plan: Plan, operands: Sequence[Any], place: Place, launches: Code) -> Make:
    """The `launches` read `stream`, `sizes`, `held` and each slot's value, such as `value0`."""
    parameters = ", ".join(["sizes, held, operands", *(f"value{i}" for i in range(len(operands)))])
    lines, constants = list[str](), {"place": place, "device": place.device, **launches.constants}

    def add(line: str, **own: Any) -> None:
        lines.append(line)
        constants.update(own)

    def allocate(slot: int, layout: Layout, allocation: str, subclass: type | None = None) -> None:
        code = place.backend.allocator(layout, place.device, subclass).numbered(
            slot, "made", "value"
        )
        add(code.text.replace("allocation", allocation), **code.constants)

    if place.current_device:
        add(
            f"if current_device() != device: return on_its_device(place, make, {parameters})",
            current_device=place.current_device,
            on_its_device=on_its_device,
        )
    add("stream = find_stream()", find_stream=place.find_stream)
    if plan.returns_input:
        add("return operands[1] if operands[1].ndim else operands[1][None]")
        return function_of("make", parameters, Code("\n".join(lines), constants))

    for number, (slot, layout) in enumerate(plan.later_results):
        allocate(slot, layout, f"sizes[{LATER_ALLOCATIONS}][{number}]")
    if operands[RESULT] is None:
        allocate(
            RESULT, plan.result, f"sizes[{ALLOCATION}]", place.subclass if plan.subok else None
        )
        add("held = None")  # only a write to an existing array has to wait for its caller
    else:
        add(f"made{RESULT} = operands[{RESULT}]")
    add(launches.text)
    if operands[RESULT] is not None and place.backend.written:
        add(f"written(made{RESULT})", written=place.backend.written)
    if place.finish:
        add("finish(device)", finish=place.finish)
    if place.tally:
        add(f"tally.calls += 1; tally.bytes += sizes[{WRITTEN_BYTES}]", tally=place.tally)
    slots = RESULT, *(slot for slot, _ in plan.later_results)
    add(f"return {', '.join(f'made{slot}' for slot in slots)}")
    return function_of("make", parameters, Code("\n".join(lines), constants))
