"""What a loop's variant calls to run some of its turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any

from ..._backends.cupy.arrays import empty
from ..._core.layout import Layout
from ..._runtime.loops import LoopExecutable
from ..._schedule.plan import FallbackError
from ..groups.launching import MORE_MEMORY, after_launching
from ..progress import Progress
from ..protocol import ForNow, Outcome
from ..sites import HOST_ERRORS, SWITCHBOARD

UNUSUAL_TURN = ForNow("a turn raises an error, or has other types or shapes than the rest")
MAX_TURNS = 1 << 14  # in a piece, some of which may add nothing to the tape


class TurnError(ValueError):
    """This turn must run as written."""


class _OutOfRoomError(Exception):
    pass


class Unmade(tuple[Any, ...]):
    """A view that is made only if a variable is left with it.

    It holds the function that makes it, the array that it is a view of, and any other arguments.
    """


def _made(value: Any, views: dict[int, Any]) -> Any:
    chain = []
    while type(value) is Unmade and id(value) not in views:
        chain.append(value)
        value = value[1]
    value = views.get(id(value), value)
    for view in reversed(chain):
        value = views[id(view)] = view[0](value, *view[2:])
    return value


@dataclass(slots=True)
class TracedLoop:
    executable: LoopExecutable
    layouts: Sequence[Layout]  # of the arrays that its groups make
    room: int  # in bytes, for those
    attributes: Sequence[str]  # that it sets
    refusal: str = ""


class Fresh:
    """The arrays that a piece makes. Each is used again once no variable holds it.

    CuPy's pool cannot do that here. It might hand one to another thread before the launch.
    """

    def __init__(self, loop: TracedLoop) -> None:
        self._layouts, self._room, self._count = loop.layouts, loop.room, 0
        self._arrays: list[list[tuple[int, int, Any]]] = [[] for _ in loop.layouts]

    def take(self, number: int, held: int) -> tuple[int, int, Any]:
        """A root that is not among those `held`, with its address and its array."""
        for found in self._arrays[number]:
            if not found[0] & held:
                return found
        self._room -= self._layouts[number].nbytes
        if self._room < 0:
            raise _OutOfRoomError
        array = empty(self._layouts[number])
        self._arrays[number].append(found := (root_of_new(self._count), array.data.ptr, array))
        self._count += 1
        return found


# A *root* has a bit for each piece of memory that an array may lie in.
def root_of_given(number: int) -> int:
    return 1 << 2 * number


def root_of_new(number: int) -> int:
    return 2 << 2 * number


def _written(loop: TracedLoop, piece: Callable[..., Any], turns: range) -> Any:
    """As many of the turns as fill a launch, up to one that fails; or None if that is the first."""
    while turns:
        rest, rows, fresh = iter(turns), list[bytes](), Fresh(loop)
        try:
            fixed, values = piece(rest, rows, fresh)
            return len(turns) - length_hint(rest), rows, fresh, fixed, values
        except (*HOST_ERRORS, FallbackError):
            turns = turns[: max(len(turns) - length_hint(rest) - 1, 0)]
    return None


def run_piece(
    loop: TracedLoop, progress: Progress, piece: Callable[..., Any], owners: Sequence[Any]
) -> Outcome | str:
    """The `owners` are those of the attributes that it sets."""
    if loop.refusal:
        return loop.refusal
    try:
        if not (written := _written(loop, piece, progress.turns[:MAX_TURNS])):
            return UNUSUAL_TURN
    except _OutOfRoomError:
        loop.refusal = MORE_MEMORY
        return MORE_MEMORY
    count, rows, fresh, fixed, values = written
    views: dict[int, Any] = {}
    made = tuple([_made(value, views) for value in values])
    held = loop.executable.calls(rows, fixed, progress)
    held.append((id, fresh))  # so that its arrays live until the launches have been made
    for owner, name, value in zip(owners, loop.attributes, made[len(made) - len(owners) :]):
        if value is not SWITCHBOARD:
            held.append((setattr, owner, name, value))
    loop.executable.turns += count
    return after_launching(held, ((), progress.after_fusing(count), made))
