"""The one kind of node, of which calls, their typed graphs and kernels' expressions are made.

Nodes are interned: two with the same parts are the same object. So a graph of any size is compared
and hashed in one step, and a repeated calculation is shared without a search for it. A node holds
only plain data and no extents, so it pickles, and serves arrays of any size.
"""

from collections.abc import Iterable
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

_interned = WeakValueDictionary[tuple[Any, ...], "Node"]()
_lock = RLock()


class Node:
    __slots__ = "__weakref__", "arguments", "detail", "dtype", "operation"
    operation: str
    arguments: tuple["Node", ...]
    dtype: Any  # of its result; or None in a call that has yet to be typed
    detail: Any  # what its operation needs besides

    def __new__(
        cls, operation: str, arguments: Iterable["Node"] = (), dtype: Any = None, detail: Any = None
    ) -> "Node":
        parts = operation, tuple(arguments), dtype, detail
        with _lock:
            if (node := _interned.get(parts)) is None:
                node = object.__new__(cls)
                node.operation, node.arguments, node.dtype, node.detail = parts
                _interned[parts] = node
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.operation, self.arguments, self.dtype, self.detail)

    def __repr__(self) -> str:
        return f"<Node {self.operation} of {len(self.arguments)}: {self.dtype}, {self.detail}>"

    def on(self, arguments: Iterable["Node"]) -> "Node":
        """The same operation on other arguments."""
        return Node(self.operation, arguments, self.dtype, self.detail)


def in_order(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they need, each after its arguments. A long chain needs no stack."""
    found, waiting = dict[Node, None](), [*roots][::-1]
    while waiting:
        for argument in waiting[-1].arguments:
            if argument not in found:
                waiting.append(argument)
                break
        else:
            found[waiting.pop()] = None
    return [*found]
