"""What the cache holds for a call. Its Executable depends on overlap, and on how often it came."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

from .._schedule.plan import FallbackError, NotYetError, Plan, Prepare, Spec
from .._traversals.policy import Effort, Target, policy_for
from . import admission, cache
from .backend import Place
from .background import compile_together, is_ready
from .driver import device_facts, runtime
from .executable import HAZARDS, WRITTEN_BYTES, Executable, Sizes, sizes_of
from .hazards import Hazard, distances_of, hazards_of

Key: TypeAlias = tuple[Any, ...]
Ready: TypeAlias = tuple[Executable, Sizes]


def compile_plan(
    plan: Plan, operands: Sequence[Any], place: Place, waits: bool = False
) -> Executable:
    """Unless it `waits`, a call that its library can run meanwhile is left until that is done."""
    kernels = [step.launch.kernel for step in plan.steps]
    must_be_ready = kernels if plan.has_library_bits and not waits else ()
    if not all(is_ready(kernel, place.device, plan.is_group) for kernel in must_be_ready):
        raise NotYetError("its kernel was still compiling")
    try:
        compile_together(kernels, place.device)
        return Executable(plan, operands, place)
    except Exception as error:
        if not (plan.has_library_bits or plan.is_group):
            raise
        raise FallbackError("its kernel did not compile") from error


class Entry:
    def __init__(
        self,
        prepare: Prepare,
        options: tuple[Any, ...],
        operands: tuple[Any, ...],
        place: Place,
        effort: Effort = Effort.HEURISTIC,
        distances: dict[tuple[int, int], int] | None = None,
    ) -> None:
        self.place, self.guard = place, place.guard
        self.next: Entry | None = None  # under the same key, for operands that fail the guard
        self._prepare, self._options, self._operands = prepare, options, operands
        self._distances = distances or {}
        self._effort = effort  # of the executable that runs now, or that will run first
        self._times_seen = 0  # before it was planned
        self._hazards: tuple[Hazard, ...] | None = None  # until it has been planned
        self._pending: Plan | None = None  # the next plan, until its kernels are compiled
        self._current: Ready | None = None
        self._refusal = ""  # why it is always left
        self._calls_left = 0  # before it looks for a better plan
        self.settled: Ready | None = None  # what `ready` returns, once that cannot change

    def run(self, values: list[Any], stream: int) -> None:
        """For a call on bare addresses, which has its `out`. The values are an Executable's."""
        executable, sizes = self.settled or self.ready(values, stream)
        executable.run(values, stream, sizes)

    def ready(self, values: Sequence[Any], stream: int) -> Ready:
        if self._hazards is None:
            self._plan_first()
        if self._hazards and (distances := distances_of(self._hazards, values)):
            return self._overlapping(distances).ready(values, stream)
        if (current := self._current) and current[0].next_effort is None:
            return current
        if stream and runtime().capturing(stream):
            return self._under_capture()
        if current and self._calls_left > 0:
            self._calls_left -= 1
            return current
        effort = Effort.COST_MODEL if current else self._effort
        self._pending = plan = self._pending or self._plan(effort)
        try:
            return self._compile(plan, effort, False)
        except NotYetError:
            if not current:
                raise
            return current

    def adopt(self, ready: Ready) -> Ready:
        executable, sizes = self._current = ready
        self._hazards, self._pending = sizes[HAZARDS], None
        if executable.next_effort is Effort.COST_MODEL:
            policy = policy_for(device_facts(self.place.device))
            self._calls_left = policy.first_calls(sizes[WRITTEN_BYTES]) - 1
        elif executable.next_effort is Effort.SPECIALISED:  # which only a graph gets
            self._calls_left = sys.maxsize
        elif not self._hazards:
            self.settled = ready
        return ready

    def effort_now(self, values: Sequence[Any]) -> Effort:
        """That of the plan which ran last on these values, or else would run first."""
        distances = distances_of(self._hazards or (), values)
        return (self._overlapping(distances) if distances else self)._effort

    def _plan_first(self) -> None:
        # Arrays that are the very same will be so again, but any other distance has to repeat.
        is_new = any(self._distances.values()) or not self._distances
        if self.place.may_be_left and is_new and not self._refusal:
            self._times_seen += 1
            admission.admit(self._operands, self._times_seen)
        self._pending = plan = self._plan(self._effort)
        self._hazards = () if self._distances else hazards_of(plan, self._operands)

    def _overlapping(self, distances: dict[tuple[int, int], int]) -> "Entry":
        key = self._prepare, self._options, self, tuple(distances.items())
        if found := cache.entries.get(key):
            return found
        entry = Entry(self._prepare, self._options, self._operands, self.place, distances=distances)
        # The calls so far were likely at the first distance that comes.
        entry._times_seen, self._times_seen = self._times_seen, 0
        return cache.remember(key, entry)

    def _under_capture(self) -> Ready:
        """A graph is replayed many times, and keeps whichever plan it is given."""
        current = self._current
        while not current or current[0].next_effort is not None:
            effort = max((current and current[0].next_effort) or self._effort, Effort.COST_MODEL)
            current = self._compile(self._plan(effort), effort, True)
        return current

    def _plan(self, effort: Effort) -> Plan:
        if self._refusal:
            raise FallbackError(self._refusal)
        target = Target.of(device_facts(self.place.device), effort)
        try:
            return self._prepare(Spec(self._options, self._operands, self._distances, target))
        except FallbackError as fallback:
            self._refusal = str(fallback)
            raise

    def _compile(self, plan: Plan, effort: Effort, waits: bool) -> Ready:
        try:
            executable = compile_plan(plan, self._operands, self.place, waits)
        except NotYetError:
            raise
        except FallbackError as fallback:
            self._refusal, self._pending = str(fallback), None
            raise
        self._effort = effort
        return self.adopt(
            (executable, sizes_of(plan, self._operands, self._hazards or (), self.place))
        )


def entry_for(
    prepare: Prepare,
    options: tuple[Any, ...],
    operands: tuple[Any, ...],
    device: int,
    effort: Effort = Effort.HEURISTIC,
) -> Entry:
    """For a caller that has layouts and addresses, rather than a library's arrays."""
    key = prepare, options, *operands, (device, effort)
    found = cache.entries.get(key)
    return found or cache.remember(key, Entry(prepare, options, operands, Place(device), effort))
