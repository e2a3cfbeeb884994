"""The one way in, for a call by name, a hooked call and a fused group alike."""

from collections.abc import Sequence
from typing import Any, TypeVar

from .._core.layout import Layout
from .._schedule.plan import RESULT, Prepare
from .._traversals.policy import Effort
from . import cache
from .backend import DESCRIBERS, Vet
from .driver import runtime
from .entry import Entry, Key, Ready
from .executable import ALLOCATION, LATER_ALLOCATIONS, WRITTEN_BYTES
from .families import MAX_RANK, Family, family_key
from .launcher import HeldCalls

MAX_UNDER_A_KEY = 32  # each costs a later one a failed guard
Guarded = TypeVar("Guarded", Entry, Family)


def _keep(key: Key, kept: Guarded) -> Guarded:
    kept.next = last = cache.entries.get(key)
    if last:
        for _ in range(MAX_UNDER_A_KEY - 2):
            last = last.next or last
        last.next = None
    return cache.remember(key, kept)


def _find(key: Key, operands: Sequence[Any], is_vetted: bool) -> Any:
    found = cache.entries.get(key)
    while found and found.guard and not found.guard(operands, is_vetted):
        found = found.next
    return found


def _on_a_miss(
    key: Key, family: Family | None, operands: Sequence[Any], values: list[Any], vet: Vet
) -> Entry | Ready:
    """For a call that no family has served."""
    place, described, _ = vet(key[1], operands)
    if family and family.learn(key, described) and (found := family.find(key, values)):
        return found
    if not family and all(len(x.shape) <= MAX_RANK for x in described if isinstance(x, Layout)):
        _keep(family_key(key), Family(key, place))
    return Entry(key[0], key[1], described, place)


def effort_now(prepare: Prepare, options: tuple[Any, ...], operands: Sequence[Any]) -> Effort:
    """That of the plan which a call on GPU arrays and scalars has reached."""
    pairs = [(None, None) if x is None else DESCRIBERS[type(x)](x) for x in operands]
    descriptions, values = zip(*pairs)
    try:
        entry = _find((prepare, options, *descriptions), operands, True)
    except TypeError:  # the key cannot be hashed
        entry = None
    return entry.effort_now(values) if entry else Effort.HEURISTIC


def run(
    prepare: Prepare,
    options: tuple[Any, ...],
    operands: Sequence[Any],
    vet: Vet | None = None,
    held: HeldCalls | None = None,
    record: Any = None,
) -> Any:
    """The result, or a tuple of it and any later ones. A FallbackError leaves the call.

    With no `vet`, it returns NotImplemented unless a call like this one has been vetted already.
    Launches that write to a given `out` on the current device may be `held` for the caller to make.
    A `record` is given the `executable` that ran.
    """
    parts: list[Any] = [prepare, options]
    values: list[Any] = []
    found: Any
    try:
        for x in operands:
            if x is None:
                parts.append(None)
                values.append(None)
            else:
                description, value = DESCRIBERS[type(x)](x)
                parts.append(description)
                values.append(value)
        key = tuple(parts)
        found = first = cache.entries.get(key)
    except TypeError:  # the key cannot be hashed, or even an operand's class
        if not vet:
            return NotImplemented
        place, described, values = vet(options, operands)
        found = Entry(prepare, options, described, place)
    else:
        while found and found.guard and not found.guard(operands, vet is not None):
            found = found.next  # as in _find, without the time of a call
        if found:
            place, found = found.place, found.settled or found
        elif first and not vet:  # its guard has failed, as with a gradient
            return NotImplemented
        else:
            family = _find(family_key(key), operands, vet is not None)
            if not (found := family and family.find(key, values)):
                if not vet:
                    return NotImplemented
                found = _on_a_miss(key, family, operands, values, vet)
            place = family.place if type(found) is tuple else _keep(key, found).place

    device = place.device
    previous = place.current_device() if place.current_device else device
    if device != previous:
        runtime().set_device(device)
    try:
        stream, result = place.find_stream(), operands[RESULT]
        executable, sizes = found if type(found) is tuple else found.ready(values, stream)
        if executable.returns_input:
            return operands[1] if operands[1].ndim else operands[1][None]
        if executable.later:
            later = []
            for (slot, allocate), allocation in zip(executable.later, sizes[LATER_ALLOCATIONS]):
                array, values[slot] = allocate(*allocation)
                later.append(array)
        if result is None:
            result, values[RESULT] = executable.allocate(*sizes[ALLOCATION])
            executable.run(values, stream, sizes)
        else:
            executable.run(values, stream, sizes, held)
            place.backend.written(result)
        if place.finish:
            place.finish(device)
        if tally := place.tally:
            tally.calls += 1
            tally.bytes += sizes[WRITTEN_BYTES]
        if record:
            record.executable = executable
        return (result, *later) if executable.later else result
    finally:
        if device != previous:
            runtime().set_device(previous)
