"""What the rewriter, the sites and the tracer tell one another. It imports no array library."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

NAME, RETURNED = "__cupyops__", "__cupyops_returned__"
FIRST = "__cupyops_first"  # begins the name of a part that Python works out before the rest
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
    executable: Any = None  # of its last call, for the report


class Postponed(str):
    """A reason that will pass, such as a kernel that is still compiling."""


class Source(NamedTuple):
    """All that the rewriter knows of a group."""

    file: str
    statements: Sequence[ast.stmt]
    inputs: Sequence[str] = ()
    results: Sequence[str] = ()
    unread: Sequence[str] = ()  # the results that nothing reads again
    replaced: Sequence[str] = ()  # the names that it binds, and that may have a value before it
    ending: str = ""
    # Whether it spells a power or a reduction. Fused, those have last bits that are not CuPy's, so
    # nothing that came before a call may decide whether that call is fused.
    may_have_own_bits: bool = False
    has_switch: bool = False
    parent: str = ""  # for one statement of a group that cannot be fused whole, that group's key
    refusal: str = ""  # why it is never fused
