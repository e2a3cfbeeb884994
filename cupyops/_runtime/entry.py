"""A call's entry in the cache. Its Executable depends on addresses, and on how often it came."""

import sys
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, TypeAlias

from .._core.device import SECTOR
from .._schedule.plan import FallbackError, NotYetError, Plan, Prepare, Spec
from .._traversals.policy import Effort, Target, policy_for
from . import admission, cache
from .backend import Place
from .background import compile_together, is_ready
from .driver import device_facts, runtime
from .executable import Executable
from .hazards import (
    Hazard,
    alignments_of,
    are_aligned,
    blurred,
    distances_of,
    hazards_of,
    placed_at,
)
from .sizes import HAZARDS, WRITTEN_BYTES, Sizes, sizes_of

Key: TypeAlias = tuple[Any, ...]
Ready: TypeAlias = tuple[Executable, Sizes]

COMPILING = "its kernel was still compiling"
MAX_OVERLAPS_COUNTED, CALLS_BEFORE_EXACT_OVERLAP = 8, 16  # in a small call's entry


def compile_plan(
    plan: Plan, operands: Sequence[Any], place: Place, waits: bool = False
) -> Executable:
    """Unless it `waits`, it raises NotYetError while anything else could run the call meanwhile.

    That is an untuned plan, or the library if that has the same bits.
    """
    launches = [step.launch for step in plan.steps]
    can_wait = [
        x for x in launches if x.has_stand_in or (plan.has_library_bits and not x.is_untuned)
    ]
    # A list, so that all of them begin to compile.
    if not waits and not all([is_ready(x.kernel, place.device) for x in can_wait]):  # noqa: C419
        raise NotYetError(COMPILING)
    try:
        compile_together([x.kernel for x in launches], place.device)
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
        calls_to_leave: int = 0,
    ) -> None:
        """If the call is small and its library may run it, it is first left so many times."""
        self.place, self.guard = place, place.guard
        self.next: Entry | None = None  # under the same key, for operands that fail the guard
        self._prepare, self._options, self._operands = prepare, options, operands
        self._distances = distances or {}
        self._effort = effort  # of the executable that runs now, or that will run first
        self._calls_to_leave = calls_to_leave
        self._hazards: tuple[Hazard, ...] | None = None  # until it has been planned
        self._pending: Plan | None = None  # the next plan, until its kernels are compiled
        self._current: Ready | None = None
        self._stand_in: Entry | None = None  # which runs until the first plan has its kernels
        self._overlaps: dict[tuple[Any, ...], int] = {}  # calls, by their distances
        self._refusal = ""  # why it is always left
        self._calls_left = 0  # before it looks for a better plan
        # What `ready` returns once that cannot change, for addresses that are aligned and apart.
        self.settled: Ready | None = None
        self._align_for(is_tuned=False)

    def _align_for(self, is_tuned: bool) -> None:
        """A caller with bare addresses has put their alignment in the key."""
        self._is_tuned = is_tuned
        self._alignments = alignments_of(self._operands, is_tuned) if self.place.backend else ()
        # Addresses with none of these bits set are aligned.
        self.low_bits = reduce(or_, [-1 if at else n - 1 for _, n, at in self._alignments], 0)

    def run(self, values: list[Any], stream: int) -> None:
        """For a call on bare addresses, which has its `out`. The values are an Executable's."""
        executable, sizes = self.ready(values, stream)
        executable.run(values, stream, sizes)

    def at(self, values: Sequence[Any]) -> "Entry | Ready":
        """The entry for these addresses; or what that has settled on. It raises if it is left."""
        settled = self.settled  # read first, since another thread may plan it
        if (entry := self._or_sibling(values)) is not self:
            return entry.at(values)
        if self._refusal:
            raise FallbackError(self._refusal)
        return settled or self

    def ready(self, values: Sequence[Any], stream: int) -> Ready:
        is_planned = self._hazards is not None  # likewise
        if (found := self.at(values)) is not self:
            return found if isinstance(found, tuple) else found.ready(values, stream)
        if not is_planned:
            self._plan_first()
            return self.ready(values, stream)
        if settled := self.settled:
            return settled
        if stream and runtime().capturing(stream):
            return self._under_capture()
        if (current := self._current) and self._calls_left > 0:
            self._calls_left -= 1
            return current
        effort = Effort.COST_MODEL if current else self._effort
        self._pending = plan = self._pending or self._plan(effort)
        try:
            return self._compile(plan, effort, False)
        except NotYetError:
            # The library compiles its own kernel for one call sooner than we would an untuned one.
            is_one_call = plan.has_library_bits and not plan.is_group
            has_stand_in = not is_one_call and any(x.launch.has_stand_in for x in plan.steps)
            if not (current or has_stand_in):
                raise
        return current or self._meanwhile(plan, values, stream)

    def adopt(self, ready: Ready) -> Ready:
        executable, sizes = ready
        self._align_for(executable.is_tuned)
        self._current, self._hazards, self._pending = ready, sizes[HAZARDS], None
        self._stand_in = None
        if executable.next_effort is Effort.COST_MODEL:
            policy = policy_for(device_facts(self.place.device))
            self._calls_left = policy.first_calls(sizes[WRITTEN_BYTES]) - 1
        elif executable.next_effort is Effort.SPECIALISED:  # which only a graph gets
            self._calls_left = sys.maxsize
        else:
            self.settled = ready
        return ready

    def effort_now(self, values: Sequence[Any]) -> Effort:
        """That of the plan which ran last on these values, or else would run first."""
        entry = self._or_sibling(values)
        return self._effort if entry is self else entry.effort_now(values)

    def _plan_first(self) -> None:
        if self.place.may_be_left:
            self._calls_to_leave -= 1
            admission.admit(self._operands, is_awaited=self._calls_to_leave < 0)
        self._pending = plan = self._plan(self._effort)
        self._align_for(plan.is_tuned)
        self._hazards = () if self._distances else hazards_of(plan, self._operands)

    def _or_sibling(self, values: Sequence[Any]) -> "Entry":
        """Another alignment, or an overlap, has an entry of its own under one more key."""
        operands, distances, detail = self._operands, self._distances, tuple[Any, ...]()
        if not are_aligned(self._alignments, values):
            detail = tuple([values[slot] % SECTOR for slot, _, _ in self._alignments])
        elif self._hazards and (distances := distances_of(self._hazards, values)):
            if not (self._is_tuned or self._keeps_coming(distances)):
                distances = blurred(distances)
            detail = tuple(distances.items())
        else:
            return self
        key = self._prepare, self._options, self, detail
        if found := cache.entries.get(key):
            return found
        # Arrays that are the very same will be so again, but a tuned plan's distance must repeat.
        waits = self._is_tuned and any(distances.values())
        calls = admission.SMALL_CALLS_LEFT if waits else 0
        operands = placed_at(operands, values) if self._alignments else operands
        effort = min(self._effort, Effort.HEURISTIC)
        entry = Entry(self._prepare, self._options, operands, self.place, effort, distances, calls)
        return cache.remember(key, entry)

    def _keeps_coming(self, distances: dict[tuple[int, int], int]) -> bool:
        """Then its own plan may repay, by finding that the arrays only interleave.

        That plan may have other kernels, so the call must have its library's bits in any.
        """
        mark, counts = tuple(distances.items()), self._overlaps
        if mark not in counts and len(counts) >= MAX_OVERLAPS_COUNTED:
            counts.clear()
        counts[mark] = count = counts.get(mark, 0) + 1
        return count > CALLS_BEFORE_EXACT_OVERLAP and self.place.may_be_left

    def _meanwhile(self, plan: Plan, values: Sequence[Any], stream: int) -> Ready:
        """What runs while the first plan's kernels compile."""
        self._stand_in = stand_in = self._stand_in or Entry(
            self._prepare,
            self._options,
            self._operands,
            self.place,
            Effort.UNTUNED,
            self._distances,
        )
        try:
            return stand_in.ready(values, stream)
        except NotYetError:
            raise
        except FallbackError:  # it would need a temporary that the tuned plan does not
            return self._compile(plan, self._effort, True)

    def _under_capture(self) -> Ready:
        """A graph is replayed many times, and keeps whichever plan it is given."""
        current = self._current
        while not current or current[0].next_effort is not None:
            effort = max((current and current[0].next_effort) or self._effort, Effort.COST_MODEL)
            current = self._compile(self._plan(effort), effort, True)
        return current

    def _plan(self, effort: Effort) -> Plan:
        target = Target.of(device_facts(self.place.device), effort)
        try:
            return self._prepare(Spec(self._options, self._operands, self._distances, target))
        except FallbackError as fallback:
            self._refusal = fallback.reason
            raise

    def _compile(self, plan: Plan, effort: Effort, waits: bool) -> Ready:
        try:
            executable = compile_plan(plan, self._operands, self.place, waits)
        except NotYetError:
            raise
        except FallbackError as fallback:
            self._refusal, self._pending = fallback.reason, None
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
