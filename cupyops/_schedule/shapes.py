"""The shape of each node of a typed graph."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

from .._core.layout import Layout, Shape
from .._core.rules.shapes import broadcast
from .._graph.node import Node, in_order


class Shapes:
    """Each distinct shape has a number, since one with Symbols in it cannot be a key."""

    def __init__(self, graph: Sequence[Node], layouts: Sequence[Any]) -> None:
        """`layouts` are by slot."""
        self.distinct: list[Shape] = []
        self.numbers: dict[Node, int] = {}  # in an order that puts a node after its arguments
        self._layouts = layouts
        self.add([*(store.detail.target for store in graph), *graph])

    def add(self, roots: Iterable[Node]) -> None:
        """A store's target must come before it."""
        for node in in_order(roots):
            if node not in self.numbers:
                shape = self._inferred(node)
                if shape not in self.distinct:
                    self.distinct.append(shape)
                self.numbers[node] = self.distinct.index(shape)

    def __getitem__(self, node: Node) -> Shape:
        return self.distinct[self.numbers[node]]

    def size(self, node: Node) -> int:
        return prod(self[node])

    def _of_all(self, nodes: Iterable[Node]) -> list[Shape]:
        return [
            self.distinct[number] for number in dict.fromkeys(map(self.numbers.__getitem__, nodes))
        ]

    def _inferred(self, node: Node) -> Shape:
        match node.operation:
            case "array":
                return self._layouts[node.detail].shape
            case "store":
                return self[node.detail.target]
            case "view":
                source = self[node.arguments[0]]
                return node.detail.of(Layout(source, (0,) * len(source), node.dtype))[0].shape
            case "reduce":
                return node.detail.shape_from(self[node.arguments[0]])
            case "shaped_like":
                self.add([node.detail])
                return self[node.detail]
            case "patch":
                return self[node.arguments[0]]
            case "look_up":
                (table, *indices), (axis, rank) = node.arguments, node.detail
                others = *self[table][:axis], *[1] * rank, *self[table][axis + len(indices) :]
                return broadcast([others, *self._of_all(indices)])
            case "join":
                first, axis = self[node.arguments[0]], node.detail
                return *first[:axis], sum(self[x][axis] for x in node.arguments), *first[axis + 1 :]
        return broadcast(self._of_all(node.arguments))
