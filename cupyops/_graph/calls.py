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


class Release(NamedTuple):
    """As written, the group frees an array that is `like` one node `before` it comes to another."""

    like: Node
    before: int


class Effects(NamedTuple):
    """The detail of a "group" node, whose arguments are all of its nodes in the order written."""

    # A store into an operand that is None makes a new array.
    stores: tuple[Node, ...]
    releases: tuple[Release, ...] = ()


def operand(slot: int) -> Node:
    return Node("operand", detail=slot)


def call(own: Call, arguments: Iterable[Node]) -> Node:
    return Node("call", arguments, detail=own)


def group(nodes: Iterable[Node], stores: Sequence[Node], releases: Sequence[Release] = ()) -> Node:
    return Node("group", nodes, detail=Effects(tuple(stores), tuple(releases)))


def have_library_bits(nodes: Iterable[Node]) -> bool:
    """Whatever their dtypes."""
    rows = [FUNCTIONS[x.detail.function] for x in nodes if x.operation == "call"]
    return all(row.bits is Bits.ALWAYS for row in rows)
