"""The nodes of a call's typed graph, which is a sequence of stores.

Every load sees memory as it was before the call, and the stores then take effect in order.
Element-wise nodes broadcast their arguments, and are made by `expression.apply`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.dtypes import DType, Kind
from .node import Node
from .primitives import BOOL
from .views import AnyView, View


class Scalar(NamedTuple):
    """An operand that travels with the launch: its bytes from `offset` on."""

    slot: int
    kind: Kind
    dtype: DType  # that the host converts it to
    rule: Callable[[Any, DType], np.ndarray]  # which does that, or raises if the value is refused
    offset: int = 0

    def encode(self, value: Any) -> bytes:
        return self.rule(value, self.dtype).tobytes()


class Destination(NamedTuple):
    target: Node  # an array, a view of one, or a flag
    leading: int | None = None  # the count of elements in C order, if not all are stored


def array(slot: int, dtype: DType) -> Node:
    return Node("array", (), dtype, slot)


def scalar(given: Scalar) -> Node:
    return Node("scalar", (), given.dtype, given)


def zero(dtype: DType) -> Node:
    """Only a store may take it."""
    return Node("scalar", (), dtype)


def undefined(stand_in: Node) -> Node:
    """As the elements of an array from `empty` are. Whatever reads them gets the stand-in."""
    return Node("undefined", (stand_in,), stand_in.dtype)


def view(source: Node, seen: AnyView) -> Node:
    return Node("view", (source,), source.dtype, seen)


def join(pieces: Sequence[Node], axis: int) -> Node:
    """Each piece is valid only in its own stretch of the axis."""
    return Node("join", pieces, pieces[0].dtype, axis)


def patch(base: Node, views: Sequence[View], value: Node) -> Node:
    """The base, with the value in the part of it that those views show. Both have one dtype."""
    return Node("patch", (base, value), base.dtype, tuple(views))


def shaped_like(value: Node, like: Node) -> Node:
    """The value, broadcast to the shape of a node that is not itself needed."""
    return Node("shaped_like", (value,), value.dtype, like)


def is_undefined(node: Node) -> bool:
    while node.operation in ("view", "shaped_like"):
        (node,) = node.arguments
    return node.operation == "undefined"


def look_up(table: Node, axis: int, indices: Sequence[Node], rank: int) -> Node:
    """Each array of indices picks along one axis from `axis` on, and wraps round its ends.

    Their `rank` axes take the place of those. Each has a new axis for every later one of the table.
    """
    return Node("look_up", (table, *indices), table.dtype, (axis, rank))


def flag(like: Node, message: str) -> Node:
    """A target with the shape of `like`. If true is stored in it, the call raises the message."""
    return Node("flag", (like,), BOOL, message)


def store(target: Node, value: Node, mask: Node | None = None, leading: int | None = None) -> Node:
    """The value has the target's dtype. It and the mask broadcast to the target's shape."""
    arguments = (value, mask) if mask else (value,)
    return Node("store", arguments, target.dtype, Destination(target, leading))


def base_of(node: Node) -> tuple[Node, tuple[Node, ...]]:
    """What it is a view of, if it is one; and the views, from that to this."""
    views: tuple[Node, ...] = ()
    while node.operation == "view":
        node, views = node.arguments[0], (node, *views)
    return node, views
