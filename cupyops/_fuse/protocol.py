"""What the rewriter, the sites and the tracer tell one another. It imports no array library."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._accelerate.reasons import Located

NAME, RETURNED = "__cupyops__", "__cupyops_returned__"
NEXT_STEP, MADE = "__cupyops_next_step__", "__cupyops_made__"  # chains.py explains these
FIRST = "__cupyops_first"  # begins the name of a part that Python works out before the rest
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


class Source(NamedTuple):
    """All that the rewriter knows of a group."""

    file: str
    statements: Sequence[ast.stmt]
    steps: Sequence[GroupStep] = (GroupStep(),)  # one for each of those
    inputs: Sequence[str] = ()
    replaced: Sequence[str] = ()  # the names that it binds, and that may have a value before it
    # Whether it spells a power or a reduction. Fused, those have last bits that are not CuPy's, so
    # nothing that came before a call may decide whether that call is fused.
    may_have_own_bits: bool = False
    has_switch: bool = False
    first_step: int | None = None  # its place in a chain, if it is in one
    refusal: str = ""  # why it is never fused
    may_write: bool = True  # an expression's site may not, since no `for` takes its outcome

    def up_to(self, count: int) -> "Source":
        return self._replace(statements=self.statements[:count], steps=self.steps[:count])
