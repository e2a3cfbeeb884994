"""What the rewriter, the sites and the tracer tell one another. It imports no array library."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._accelerate.reasons import Located

NAME, RETURNED = "__cupyops__", "__cupyops_returned__"
NEXT_STEP, MADE = "__cupyops_next_step__", "__cupyops_made__"  # chains.py explains these
FIRST = "__cupyops_first"  # begins the name of a part that Python works out before the rest
TURNS = "__cupyops_turns"  # begins the names of those that source/loops.py explains
ITERATORS = "range", "enumerate", "zip"  # that a comprehension in a group may run over
NO_ARRAYS = "it does no work on CuPy's arrays"
TOO_LATE = "it has a reduction, and its large package was fused only after it had begun to run"

# A group's results, as a tuple, are its one item. With no item, the group is to run as written.
Outcome = Iterable[tuple[Any, ...]]
# It gives an outcome; or why it declines; or None if the values are not of its own types.
Variant = Callable[..., Outcome | str | None]


@dataclass(slots=True)
class TracedGroup:
    """What a variant that does not decline runs."""

    graph: Any
    statement_ends: Sequence[int]  # the count of the graph's nodes at each
    executable: Any = None  # of its last call, for the report


class Postponed(str):
    """A reason that will pass, such as a kernel that is still compiling."""


class ForNow(str):
    """A reason why a loop's next turn runs as written, though later ones may not."""


class AtStatement(Located):
    """Its number is that of a statement which cannot be fused. Those before it may yet be."""


class GroupStep(NamedTuple):
    """A statement of a group, and what holds if the group ends with it."""

    binds: Sequence[str] = ()
    unread: Sequence[str] = ()  # of the names bound so far, those that nothing reads again
    ending: str = ""
    # Whether it has a call that is likely to be the program's own. If that cannot be fused, the
    # work round the call has other sites, and a site that begins here reports nothing.
    is_guess: bool = False


class LoopFacts(NamedTuple):
    binds: Sequence[str]
    shared: Sequence[str]  # those of them that another function may read
    has_calls: bool  # of functions that are not known by their names
    has_loops: bool


class Source(NamedTuple):
    """All that the rewriter knows of a group, or of a loop."""

    file: str
    statements: Sequence[ast.stmt]
    steps: Sequence[GroupStep] = (GroupStep(),)  # one for each of those, or for each within a loop
    inputs: Sequence[str] = ()
    replaced: Sequence[str] = ()  # the names that it binds, and that may have a value before it
    # Whether it spells a power or a reduction. Fused, those have last bits that are not CuPy's, so
    # nothing that came before a call may decide whether that call is fused.
    may_have_own_bits: bool = False
    has_switch: bool = False
    first_step: int | None = None  # its place in a chain, if it is in one
    refusal: str = ""  # why it is never fused
    may_write: bool = True  # an expression's site may not, since no `for` takes its outcome
    loop: LoopFacts | None = None
    # For the report, the first and last line of each loop round it that has no site, and why.
    loops_left: Sequence[tuple[int, int, str]] = ()

    def up_to(self, count: int) -> "Source":
        return self._replace(statements=self.statements[:count], steps=self.steps[:count])
