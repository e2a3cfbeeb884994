"""Calls that differ only in their extents and strides, and so can share a plan.

Once a family has missed the cache a few times, whatever has changed between its calls becomes a
variable, and the planner is traced on those. The trace holds over a *piece* of their range: as far
as the planner would make the same choices. A call in a known piece needs only its Sizes.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from .._core.replay import replay
from .._core.symbols import Trace, is_symbol
from .._schedule.plan import FallbackError, NotYetError, Plan, Spec
from .._traversals.policy import Effort, Target
from . import admission
from .backend import Place
from .driver import device_facts, runtime
from .entry import Entry, Key, Ready, compile_plan
from .executable import Executable
from .hazards import alignments_of, are_aligned, blurred, distances_of, hazards_of, placed_at
from .sizes import HAZARDS, sizes_of

Distances: TypeAlias = dict[tuple[int, int], int]  # as a Spec has them

_APART: Distances = {}
FIRST_OPERAND = 2  # its place in a key
MAX_RANK = 8  # past which a trace has so many steps that it saves little
MAX_PATTERNS, MAX_PIECES = 8, 64  # in a family, and in a pattern; the least used make room
SORT_EVERY = 32  # calls served, so that the commonest pieces are tried first
MAX_SEEN = 4096  # hashes of a pattern's recent calls, which tell whether one comes again
PRICE = admission.PLANS_TO_A_TRACE  # of a trace, in calls
MAX_SAVED = 8  # traces that a family can save up for
MAX_WASTE = 64  # times the price, which doubles with each trace that goes on to serve no call


def family_key(key: Key) -> Key:
    """With each array's rank in place of its shape and strides."""
    parts = [*key]
    for place in range(FIRST_OPERAND, len(key)):
        if type(part := key[place]) is tuple:
            parts[place] = len(part[0]), part[2:]
    return tuple(parts)


class _Piece:
    """One trace. Its `fit` takes the variables, and gives the Sizes if those are in range."""

    def __init__(
        self, call: Key, operands: tuple[Any, ...], distances: Distances, trace: Trace, place: Place
    ) -> None:
        """The operands hold the trace's Symbols. It raises if the plan is not general."""
        self.distances, self.is_tuned = distances, False
        self._pending: tuple[Plan, tuple[Any, ...]] | None = None  # which holds the whole trace
        self._refusal = ""
        self.executable: Executable | None = None
        (prepare, options), target = call, Target.of(device_facts(place.device), Effort.HEURISTIC)
        try:
            plan = prepare(Spec(options, operands, distances, target))
            self._pending, self.is_tuned = (plan, operands), plan.is_tuned
            hazards = () if distances else hazards_of(plan, operands)
            sizes = sizes_of(plan, operands, hazards, place)
        except FallbackError as fallback:
            if fallback.__cause__:  # which may be that the operands are Symbols
                raise
            self._refusal, sizes = fallback.reason, ((),) * (HAZARDS + 1)
        self.alignments = alignments_of(operands, self.is_tuned)
        self.fit = replay(trace, sizes)

    def compile(self, place: Place) -> Executable:
        if self._refusal:
            raise FallbackError(self._refusal)
        try:
            if pending := self._pending:  # or else another thread has just compiled it
                self.executable = compile_plan(*pending, place, waits=not place.may_be_left)
        except NotYetError:
            raise
        except FallbackError as fallback:
            self._refusal = fallback.reason
            raise
        self._pending = None
        assert self.executable
        return self.executable


class _Pattern:
    """Which of a family's extents and strides vary, and which of those follow from others."""

    def __init__(self, key: Key, earlier: Key, operands: tuple[Any, ...]) -> None:
        """From two calls' keys, and the first one's operands."""
        self._key, self._earlier, self._operands = key, earlier, operands
        self.pieces: list[_Piece] = []
        self.seen = set[int]()
        trace, variables = Trace(), list[Any]()
        given = {
            (place, field, axis): trace.variable(f"given[{place}][{field}][{axis}]", number)
            for place in self._arrays()
            for field in (0, 1)
            for axis, number in enumerate(key[place][field])
        }

        def variable(*position: int) -> Any:
            variables.append(given[position])  # type: ignore[index]
            return variables[-1]

        expected = self._numbers(variable)
        for (place, field, axis), number in given.items():
            if is_symbol(difference := number - expected[place][field][axis]):
                difference.confine(0, 0)
        # From a key to its variables; or to None, if it is not of this pattern.
        self.read = replay(trace, tuple(variables))

    def _arrays(self) -> Iterator[int]:
        return (i for i in range(FIRST_OPERAND, len(self._key)) if type(self._key[i]) is tuple)

    def _numbers(self, variable: Callable[..., Any]) -> dict[int, tuple[list[Any], list[Any]]]:
        """Each array's shape and strides. What was equal, or dense, is taken to stay so."""
        found, shared = {}, dict[tuple[int, int], Any]()
        for place in self._arrays():
            own, earlier = self._key[place], self._earlier[place]
            shape, strides = found[place] = [*own[0]], [*own[1]]
            by_stride = sorted(range(len(strides)), key=lambda axis: abs(own[1][axis]))
            for field, axes in enumerate([range(len(shape)), by_stride]):
                dense = dict[int, Any]()
                for axis in axes:
                    if (number := own[field][axis]) != earlier[field][axis]:
                        if number not in dense and (field, number) not in shared:
                            shared[field, number] = variable(place, field, axis)
                        found[place][field][axis] = dense.get(number, shared.get((field, number)))
                    if field:
                        dense[own[1][axis] * own[0][axis]] = strides[axis] * shape[axis]
        return found

    def operands(self, variables: Sequence[Any], values: Sequence[Any]) -> tuple[Any, ...]:
        """As a Spec has them. A tensor's strides are not in its key, and its guard fixes them."""
        unused, operands = iter(variables), [*self._operands]
        for place, (shape, strides) in self._numbers(lambda *_: next(unused)).items():
            layout = operands[place - FIRST_OPERAND]
            changed = layout._replace(shape=tuple(shape), strides=tuple(strides) or layout.strides)
            operands[place - FIRST_OPERAND] = changed
        return placed_at(operands, values)


class Family:
    def __init__(self, key: Key, place: Place) -> None:
        self.place, self.guard = place, place.guard
        self.next: Family | None = None  # as in an Entry
        self._patterns: list[_Pattern] = []
        self._last_miss = key
        self._credit = 1  # in calls, missed or served, that have not yet paid for a trace
        self._served, self._waste = 0, 1  # since the last miss; and the factor on the price
        self._overlap: Distances = {}  # that the last miss had, if it is known
        self._plans = 1  # of single calls

    def find(
        self, key: Key, values: Sequence[Any], distances: Distances = _APART
    ) -> Ready | Entry | None:
        """An Entry is for a call that has come before, or that needs more than its piece knows."""
        for pattern in self._patterns:
            variables = pattern.read(key)
            for piece in pattern.pieces if variables else ():
                if piece.distances != distances or not are_aligned(piece.alignments, values):
                    continue
                if not (sizes := piece.fit(variables)):
                    continue
                if sizes[HAZARDS] and (found := distances_of(sizes[HAZARDS], values)):
                    if not piece.is_tuned:
                        return self.find(key, values, blurred(found))
                    return self._entry(key, pattern.operands(variables, values))
                self._served += 1
                if not self._served % SORT_EVERY:
                    self._put_first(pattern, piece)
                executable = piece.executable or piece.compile(self.place)
                is_again = (mark := hash(variables)) in pattern.seen and not distances
                if is_again or (executable.next_effort and self._is_captured()):
                    operands = pattern.operands(variables, values)
                    return self._entry(key, operands, None if distances else (executable, sizes))
                if len(pattern.seen) >= MAX_SEEN:
                    pattern.seen.clear()
                pattern.seen.add(mark)
                return executable, sizes
        self._overlap = distances
        return None

    def _put_first(self, pattern: _Pattern, piece: _Piece) -> None:
        """In new lists, since another thread may be reading the old."""
        pattern.pieces = [*dict.fromkeys([piece, *pattern.pieces])][:MAX_PIECES]
        self._patterns = [*dict.fromkeys([pattern, *self._patterns])][:MAX_PATTERNS]

    def calls_to_leave(self) -> int:
        """For a call that needs a plan of its own."""
        self._plans += 1
        return admission.SMALL_CALLS_LEFT if self._plans > admission.PLANS_ON_TRUST else 0

    def _is_captured(self) -> bool:
        return runtime().capturing(self.place.find_stream())

    def _entry(self, key: Key, operands: tuple[Any, ...], ready: Ready | None = None) -> Entry:
        calls = 0 if ready else self.calls_to_leave()
        entry = Entry(key[0], key[1], operands, self.place, calls_to_leave=calls)
        if ready:
            entry.adopt(ready)
        return entry

    def learn(self, key: Key, operands: tuple[Any, ...], values: Sequence[Any]) -> bool:
        """From a call that it could not serve. Returns whether it now can."""
        earlier, self._last_miss = self._last_miss, key
        distances, self._overlap = self._overlap, _APART
        self._credit = min(self._credit + self._served + 1, MAX_SAVED * PRICE)
        if self._served > 1:  # more than the call that was traced
            self._waste = 1
        self._served = 0
        if self._credit < PRICE or earlier == key:
            return False
        if self.place.may_be_left and not admission.admits_trace():
            return False
        self._credit -= PRICE * self._waste
        self._waste = min(2 * self._waste, MAX_WASTE)
        try:
            known = (pattern for pattern in self._patterns if pattern.read(key))
            pattern, trace = next(known, None) or _Pattern(key, earlier, operands), Trace()
            variables = [trace.variable(f"given[{i}]", x) for i, x in enumerate(pattern.read(key))]
            operands = pattern.operands(variables, values)
            piece = _Piece(key[:FIRST_OPERAND], operands, distances, trace, self.place)
        except Exception:  # the call is then planned by itself, and raises any error of its own
            return False
        self._put_first(pattern, piece)
        return True
