"""Which Executable a call gets: it depends on how its arrays overlap, and how often it came."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from .._core.layout import Layout
from .._core.rules.overlap import danger_zone, may_overlap_itself
from .._schedule.plan import ELEMENTWISE, RESULT, FallbackError, NotYetError, Plan, Prepare, Spec
from .._traversals.policy import Effort, Target, policy_for
from . import cache
from .background import compile_together, is_ready, speculate
from .driver import device_facts, runtime
from .executable import Allocate, Executable

# An input's slot; the distances to `out` at which the two interleave; and one that is harmless.
Hazard: TypeAlias = tuple[int, range, int | None]

CALLS_BETWEEN_POLLS = 32  # of a kernel that compiles for a hot layout


def hazards_of(prepare: Prepare, operands: Sequence[Any]) -> tuple[Hazard, ...]:
    if not (out := operands[RESULT]):
        return ()
    twin = out if prepare in ELEMENTWISE and not may_overlap_itself(out) else None
    arrays = [(slot, x) for slot, x in enumerate(operands) if slot and isinstance(x, Layout)]
    return tuple([(slot, danger_zone(out, x), 0 if x == twin else None) for slot, x in arrays])


def distances_of(hazards: Sequence[Hazard], values: Sequence[Any]) -> dict[int, int]:
    """By slot, for the inputs that are in the way of `out`."""
    return {
        slot: distance
        for slot, zone, harmless in hazards
        if (distance := values[RESULT] - values[slot]) in zone and distance != harmless
    }


class Entry:
    """An operation with its options and layouts, on one device."""

    def __init__(
        self,
        prepare: Prepare,
        options: tuple[Any, ...],
        operands: tuple[Any, ...],
        device: int,
        allocate: Allocate | None = None,  # for a workspace
        effort: Effort = Effort.HEURISTIC,
        distances: dict[int, int] | None = None,
    ) -> None:
        self._prepare, self._options, self._operands = prepare, options, operands
        self.device, self._allocate, self._distances = device, allocate, distances
        self._hazards = () if distances else hazards_of(prepare, operands)
        self._effort = effort  # of the executable that runs now, or that will run first
        self.current: Executable | None = None  # for arrays that do not overlap
        self._compiling: Plan | None = None  # the next plan, while its kernels compile
        self._fallback = ""
        self._calls_left = 0  # before it looks for a better plan
        self.settled: Executable | None = None  # what `executable` returns, once that cannot change

    def run(self, values: list[Any], stream: int) -> None:
        """For a call that has its `out`. The values are Executable.run's."""
        (self.settled or self.executable(values, stream)).run(values, stream)

    def executable(self, values: Sequence[Any], stream: int) -> Executable:
        for slot, zone, harmless in self._hazards:
            if (distance := values[RESULT] - values[slot]) in zone and distance != harmless:
                return self._overlapping(values).executable(values, stream)
        if self._fallback:
            raise FallbackError(self._fallback)
        current = self.current
        if current and current.next_effort is None:
            return current
        if stream and runtime().capturing(stream):
            return self._under_capture()
        if current and self._calls_left:
            self._calls_left -= 1
            return current
        if current and current.next_effort is Effort.SPECIALISED:
            return self._when_hot(current)
        effort = Effort.COST_MODEL if current else self._effort
        plan = self._compiling or self._plan(effort)
        kernels = (step.launch.kernel for step in plan.steps)
        if plan.optional and not all(is_ready(x, self.device, plan.is_group) for x in kernels):
            self._compiling = plan
            if not current:
                raise NotYetError("its kernel was still compiling")
            return current
        return self._adopt(plan, effort)

    def grown(self, operands: tuple[Any, ...], executable: Executable) -> "Entry":
        """For other extents, with the executable that they get where nothing overlaps."""
        other = Entry(self._prepare, self._options, operands, self.device, self._allocate)
        other.current = executable
        return other

    def effort_now(self, values: Sequence[Any]) -> Effort:
        """That of the plan which ran last on these values, or else would run first."""
        overlaps = distances_of(self._hazards, values) if self._hazards else None
        return (self._overlapping(values) if overlaps else self)._effort

    def _overlapping(self, values: Sequence[Any]) -> "Entry":
        distances = distances_of(self._hazards, values)
        if found := cache.entries.get(key := (self, *distances.items())):
            return found
        given = self._prepare, self._options, self._operands, self.device, self._allocate
        return cache.remember(key, Entry(*given, distances=distances))

    def _under_capture(self) -> Executable:
        """A graph is replayed many times, and keeps whichever plan it is given."""
        current = self.current
        if not current or current.next_effort is Effort.COST_MODEL:
            current = self._adopt(self._plan(Effort.COST_MODEL), Effort.COST_MODEL)
        if current.next_effort is None or current.optional:  # which must not wait for a compiler
            return current
        return self._adopt(self._plan(Effort.SPECIALISED), Effort.SPECIALISED)

    def _when_hot(self, current: Executable) -> Executable:
        """Its own kernel, once another thread has compiled that."""
        self._calls_left = CALLS_BETWEEN_POLLS
        self._compiling = plan = self._compiling or self._plan(Effort.SPECIALISED)
        if all(speculate(step.launch.kernel, self.device) for step in plan.steps):
            self._calls_left = sys.maxsize
            with suppress(Exception):  # it has a kernel that works
                return self._use(self._compile(plan), Effort.SPECIALISED)
        return current

    def _compile(self, plan: Plan) -> Executable:
        compile_together([step.launch.kernel for step in plan.steps], self.device)
        return Executable(plan, len(self._operands), self.device, self._allocate)

    def _plan(self, effort: Effort) -> Plan:
        target = Target.of(device_facts(self.device), effort)
        try:
            return self._prepare(Spec(self._options, self._operands, self._distances or {}, target))
        except FallbackError as fallback:
            self._fallback = "" if isinstance(fallback, NotYetError) else str(fallback)
            raise

    def _adopt(self, plan: Plan, effort: Effort) -> Executable:
        try:
            executable = self._compile(plan)
        except Exception as error:
            if not (plan.optional or plan.is_group):
                raise
            self._fallback = "its kernel did not compile"
            raise FallbackError(self._fallback) from error
        return self._use(executable, effort)

    def _use(self, executable: Executable, effort: Effort) -> Executable:
        self.current, self._compiling, self._effort = executable, None, effort
        if executable.next_effort is not None:
            policy, size = policy_for(device_facts(self.device)), executable.result.nbytes
            searches = executable.next_effort is Effort.COST_MODEL
            calls = policy.first_calls(size) if searches else policy.calls_until_hot(size)
            self._calls_left = (calls or sys.maxsize) - 1
        elif not self._hazards:
            self.settled = executable
        return executable


def entry_for(
    prepare: Prepare,
    options: tuple[Any, ...],
    operands: tuple[Any, ...],
    device: int,
    effort: Effort = Effort.HEURISTIC,
) -> Entry:
    """For a caller that has layouts and addresses, rather than a library's arrays."""
    key = prepare, options, *operands, device, effort
    found = cache.entries.get(key)
    return found or cache.remember(key, Entry(prepare, options, operands, device, effort=effort))
