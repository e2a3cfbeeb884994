"""The nodes of a group of calls as the program wrote them, before any dtype or layout is known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .node import Node
from .table import FUNCTIONS, Bits


class Call(NamedTuple):
    function: str  # a row of the table
    options: Any = ()  # in their normal forms; or a Given
    outs: int = 0  # of its last arguments, which give its results their layouts
    number: int = 0  # its place in the group, since two calls that are alike make two arrays


@dataclass(frozen=True)  # as a tuple, it would equal the options of the index [number]
class Given:
    """Options that change from call to call, and so come with the call rather than the graph."""

    number: int
    later: tuple[Any, ...] = ()  # the options after those, which do not change


class Release(NamedTuple):
    """As written, the group frees an array that is `like` one node `before` it comes to another."""

    like: Node
    before: int


class Effects(NamedTuple):
    """The detail of a "group" node, whose arguments are all of its nodes in the order written."""

    # The stores, in turns that each see what the last has written. A store into an operand that is
    # None makes a new array.
    phases: tuple[tuple[Node, ...], ...]
    releases: tuple[Release, ...] = ()


def operand(slot: int) -> Node:
    return Node("operand", detail=slot)


def call(own: Call, arguments: Iterable[Node]) -> Node:
    return Node("call", arguments, detail=own)


def stored(value: Node, slot: int) -> Node:
    """A new array that an earlier phase has stored, as it now lies in memory."""
    return Node("stored", (value,), detail=slot)


def group(
    nodes: Iterable[Node], phases: Iterable[Sequence[Node]], releases: Sequence[Release] = ()
) -> Node:
    return Node("group", nodes, detail=Effects(tuple(map(tuple, phases)), tuple(releases)))


def have_library_bits(nodes: Iterable[Node]) -> bool:
    """Whatever their dtypes."""
    rows = [FUNCTIONS[x.detail.function] for x in nodes if x.operation == "call"]
    return all(row.bits is Bits.ALWAYS for row in rows)
