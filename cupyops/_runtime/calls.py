"""The one way in, for a call by name, a hooked call and a fused group alike."""

from collections.abc import Callable, Sequence
from textwrap import indent
from typing import Any, TypeAlias, TypeVar

from .._core.layout import Layout
from .._schedule.plan import Prepare
from .._traversals.policy import Effort
from . import admission, cache
from .backend import Vet
from .descriptions import describing
from .driver import has_started, runtime
from .entry import Entry, Key, Ready
from .families import MAX_RANK, Family, family_key
from .generated import Code, function_of
from .hazards import distances_of
from .launcher import HeldCalls
from .making import on_its_device
from .sizes import HAZARDS

MAX_UNDER_A_KEY = 32  # each costs a later one a failed guard
Runner: TypeAlias = Callable[..., Any]  # which does what `run` does, for one count of operands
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
    if family:
        if family.learn(key, described, values) and (found := family.find(key, values)):
            return found
        calls = family.calls_to_leave()
    elif all(len(x.shape) <= MAX_RANK for x in described if isinstance(x, Layout)):
        _keep(family_key(key), Family(key, place))
        calls = 0
    else:
        calls = admission.SMALL_CALLS_LEFT
    return Entry(key[0], key[1], described, place, calls_to_leave=calls)


def _ready(entry: Entry, values: list[Any]) -> Ready:
    place = entry.place
    if place.current_device and place.current_device() != place.device:
        return on_its_device(place, _ready, entry, values)
    return entry.ready(values, place.find_stream())


def _look_further(
    key: Key, found: Any, values: list[Any], operands: Sequence[Any], vet: Vet | None
) -> Ready | None:
    """For a call whose first entry, `found`, is missing or is not settled for these operands."""
    if found and found.guard:
        found = _find(key, operands, vet is not None)
        if not (found or vet):  # its guard has failed, as with a gradient
            return None
    if not found:
        family = _find(family_key(key), operands, vet is not None)
        if not (found := family and family.find(key, values)):
            if not vet:
                return None
            found = _on_a_miss(key, family, operands, values, vet)
        if type(found) is tuple:
            return found
        _keep(key, found)
    found = found.at(values)
    return found if type(found) is tuple else _ready(found, values)


def _uncached(
    prepare: Prepare, options: tuple[Any, ...], operands: Sequence[Any], vet: Vet | None, held: Any
) -> Any:
    """For a key that cannot be hashed, or even an operand's class."""
    if not vet:
        return NotImplemented
    place, described, values = vet(options, operands)
    executable, sizes = _ready(Entry(prepare, options, described, place), values)
    return executable.make(sizes, held, operands, *values)


_RUN = f"""\
try:
{{describe}}
    entry = entries.get(key)
except TypeError:
    key = None
if key is None:
    return uncached(prepare, options, operands, vet, held)
if (
    entry is None
    or not (ready := entry.settled)
    or bits & entry.low_bits
    or (entry.guard and not entry.guard(operands, vet is not None))
    or ((hazards := ready[1][{HAZARDS}]) and distances_of(hazards, ({{values}},)))
) and not (ready := look_further(key, entry, [{{values}}], operands, vet)):
    return NotImplemented
executable, sizes = ready
if record:
    record.executable = executable
return executable.make(sizes, held, operands, {{values}})"""


def _runner(count: int) -> Runner:
    code, values = describing(count)
    constants = {
        **code.constants,
        "entries": cache.entries,
        "distances_of": distances_of,
        "look_further": _look_further,
        "uncached": _uncached,
    }
    text = _RUN.format(describe=indent(code.text, "    "), values=values)
    parameters = "prepare, options, operands, vet=None, held=None, record=None"
    return function_of("run", parameters, Code(text, constants))


def _before_starting(
    prepare: Prepare, options: Any, operands: Sequence[Any], vet: Vet | None = None, *others: Any
) -> Any:
    """Nothing can be in the cache yet, and a call on the host must not start CUDA."""
    if not vet:
        return NotImplemented
    vet(options, operands)  # which refuses what is not ours to run
    runtime()
    return run(prepare, options, operands, vet, *others)


class _Runners(dict[int, Runner]):
    """By the count of operands."""

    _wrap: Callable[[Runner], Runner] | None = None

    def __missing__(self, count: int) -> Runner:
        if not has_started():
            return _before_starting
        return self.setdefault(count, self._wrap(_runner(count)) if self._wrap else _runner(count))

    def watch(self, wrap: Callable[[Runner], Runner] | None) -> None:
        """From now on each is wrapped by this. So no call pays for a profile that is not made."""
        self._wrap = wrap
        self.clear()


RUNNERS = _Runners()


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
    return RUNNERS[len(operands)](prepare, options, operands, vet, held, record)


def effort_now(prepare: Prepare, options: tuple[Any, ...], operands: Sequence[Any]) -> Effort:
    """That of the plan which a call on GPU arrays and scalars has reached."""
    code, values = describing(len(operands))
    code = code._replace(text=f"{code.text}\nreturn key, [{values}]")
    key, own = function_of("describe", "prepare, options, operands", code)(
        prepare, options, operands
    )
    try:
        entry = _find(key, operands, True)
    except TypeError:  # the key cannot be hashed
        entry = None
    return entry.effort_now(own) if entry else Effort.HEURISTIC
