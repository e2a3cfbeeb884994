"""Which Program a call gets: that depends on how its arrays overlap, and on how often it came."""

from collections.abc import Callable, Sequence
from typing import Any

from .._core.layout import Layout
from .._ops.call import RESULT, Call, DeclinedError, Spec
from .._plan.policy import Target, policy_for
from .._rules.overlap import danger_zone
from . import cache
from .background import is_ready
from .program import Allocate, Program
from .runtime import device_facts, runtime


def hazards_of(operands: Sequence[Any]) -> tuple[tuple[int, range], ...]:
    """Each input's slot, with the distances to a given `out` at which the two interleave."""
    out = operands[RESULT]
    arrays = [(slot, x) for slot, x in enumerate(operands) if slot and isinstance(x, Layout)]
    return tuple([(slot, danger_zone(out, layout)) for slot, layout in arrays]) if out else ()


def distances_of(hazards: Sequence[tuple[int, range]], values: Sequence[Any]) -> dict[int, int]:
    start = values[RESULT]
    return {slot: start - values[slot] for slot, zone in hazards if start - values[slot] in zone}


class Prepared:
    """An operation with its options and layouts, on one device."""

    def __init__(
        self,
        prepare: Callable[[Spec], Call],
        options: tuple[Any, ...],
        operands: tuple[Any, ...],
        device: int,
        allocate: Allocate | None = None,  # for a workspace
        distances: dict[int, int] | None = None,
        search_at_once: bool = False,
    ) -> None:
        self._prepare, self._options, self._operands = prepare, options, operands
        self.device, self._allocate, self._distances = device, allocate, distances
        self._hazards = () if distances else hazards_of(operands)
        self._search_at_once = search_at_once
        self._program: Program | None = None
        self._baked: Program | None = None
        self._compiling: Call | None = None  # the next plan, while its kernels compile
        self._declined = ""
        self._calls_left: int | None = 0  # before a search; None if no search is to come
        self.settled: Program | None = None  # what `program` returns, once that cannot change

    def program(self, values: Sequence[Any], stream: int) -> Program:
        for slot, zone in self._hazards:
            if values[RESULT] - values[slot] in zone:
                return self._overlapping(values).program(values, stream)
        if self._declined:
            raise DeclinedError(self._declined)
        program, calls_left = self._program, self._calls_left
        if program and calls_left is None:
            return program
        # A graph is replayed many times, and keeps whichever plan it is given.
        if self._search_at_once or runtime().capturing(stream):
            return self._adopt(self._plan(search=True))
        if program and calls_left:
            self._calls_left = calls_left - 1
            return program
        call = self._compiling or self._plan(search=program is not None)
        if call.optional and not all(is_ready(s.launch.kernel, self.device) for s in call.steps):
            self._compiling = call
            if not program:
                raise DeclinedError("its kernel was still compiling")
            return program
        return self._adopt(call)

    def _overlapping(self, values: Sequence[Any]) -> "Prepared":
        distances = distances_of(self._hazards, values)
        key = self, *distances.items()
        given = self._prepare, self._options, self._operands, self.device, self._allocate
        return cache.entries.get(key) or cache.remember(key, Prepared(*given, distances))

    def _for_graphs(self) -> Program:
        self._baked = self._baked or self._compile(self._plan(search=True, bake=True))
        return self._baked

    def _compile(self, call: Call) -> Program:
        return Program(call, len(self._operands), self.device, self._allocate)

    def _plan(self, search: bool, bake: bool = False) -> Call:
        target = Target.of(device_facts(self.device), search, bake)
        try:
            return self._prepare(Spec(self._options, self._operands, self._distances or {}, target))
        except DeclinedError as declined:
            self._declined = str(declined)
            raise

    def _adopt(self, call: Call) -> Program:
        self._program = program = self._compile(call)
        if call.bakeable and not call.provisional:
            program.under_capture(self._for_graphs)
        self._compiling = None
        if call.provisional:
            result_bytes = call.result.size * call.result.dtype.itemsize
            self._calls_left = policy_for(device_facts(self.device)).first_calls(result_bytes) - 1
        else:
            self._calls_left = None
            self.settled = None if self._hazards else program
        return program
