"""An expression: what one kernel computes for each element, from numbered inputs."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._core.dtypes import DType
from .._core.limits import check_limit
from .node import Node, in_order
from .primitives import PRIMITIVES, Borrowed, Cost, primitive_of

MAX_INPUTS, MAX_OUTPUTS, MAX_NODES = 16, 8, 256


def leaves_of(dtypes: Iterable[DType]) -> tuple[Node, ...]:
    return tuple([Node("input", (), dtype, number) for number, dtype in enumerate(dtypes)])


def apply_many(primitive: str | Borrowed, dtype: DType, *arguments: Node) -> tuple[Node, ...]:
    """The results of a primitive that computes in `dtype`."""
    if isinstance(primitive, str):
        gives = PRIMITIVES[primitive].gives(dtype)
        node = Node(primitive, arguments, gives[0], dtype)
    else:
        gives = primitive.gives
        node = Node("borrowed", arguments, gives[0], primitive)
    if len(gives) == 1:
        return (node,)
    return tuple([Node("item", (node,), own, number) for number, own in enumerate(gives)])


def apply(primitive: str | Borrowed, dtype: DType, *arguments: Node) -> Node:
    (result,) = apply_many(primitive, dtype, *arguments)
    return result


def convert(value: Node, dtype: DType, primitive: str = "convert") -> Node:
    return value if value.dtype == dtype else apply(primitive, dtype, value)


def seal(value: Node) -> Node:
    """The same value, in a form that the compiler cannot merge with the next operation."""
    can_merge = value.dtype.char in "fdFD" or value.dtype.kind in "iu"
    return apply("seal", value.dtype, value) if can_merge else value


def sealed_if_borrowed(value: Node) -> Node:
    source = value.arguments[0] if value.operation == "item" else value
    return seal(value) if source.operation == "borrowed" else value


class Expression(NamedTuple):
    inputs: tuple[Node, ...]
    nodes: tuple[Node, ...]  # the others, each after its arguments
    outputs: tuple[Node, ...]

    @property
    def only_converts(self) -> bool:
        """Whether it is a copy, perhaps to another dtype."""
        alone = len(self.inputs) == len(self.outputs) == 1
        return alone and all(node.operation.startswith("convert") for node in self.nodes)

    @property
    def borrowed(self) -> list[Borrowed]:
        return [node.detail for node in self.nodes if node.operation == "borrowed"]

    def spread(self, flags: Sequence[bool]) -> dict[Node, bool]:
        """From a flag for each input. A node has one if all of its arguments do."""
        known = dict(zip(self.inputs, flags))
        for node in self.nodes:
            known[node] = all(map(known.__getitem__, node.arguments))
        return known

    def cost(self, uniform: Sequence[bool] = ()) -> Cost:
        """`uniform` says which inputs are the same throughout. By default none is."""
        known = self.spread(uniform or [False] * len(self.inputs))
        costs = [
            primitive_of(node).cost(node.detail, [known[x] for x in node.arguments])
            for node in self.nodes
        ]
        costly = [cost for cost in costs if cost.instructions]
        if len(costly) == 1:
            return costly[0]
        return Cost(sum(cost.instructions for cost in costly), any(cost.tables for cost in costly))

    def on(self, values: Iterable[Node]) -> list[Node]:
        """Its outputs, with these values in place of its inputs."""
        found = dict(zip(self.inputs, values))
        for node in self.nodes:
            found[node] = node.on(map(found.__getitem__, node.arguments))
        return [found[output] for output in self.outputs]

    def evaluate(self, arrays: Sequence[Any]) -> list[Any]:
        """By NumPy, on arrays of the inputs' dtypes."""
        found = dict(zip(self.inputs, arrays))
        for node in self.nodes:
            if not (function := primitive_of(node).numpy):
                raise NotImplementedError(f"{node.operation} code runs only on a GPU")
            value = function(node.detail, *map(found.__getitem__, node.arguments))
            found[node] = value if isinstance(value, tuple) else np.asanyarray(value)
        return [found[output] for output in self.outputs]


def _as_argument(value: Node, dtype: DType | None) -> Node:
    if dtype is not None and value.dtype != dtype:
        value = convert(sealed_if_borrowed(value), dtype)
    return sealed_if_borrowed(value)


@lru_cache(maxsize=1024)
def expression_of(leaves: tuple[Node, ...], *outputs: Node) -> Expression:
    """The leaves become its inputs, in that order.

    Each argument is converted as its primitive asks, and sealed if it comes from borrowed code.
    """
    check_limit(len(leaves), MAX_INPUTS, "inputs to an expression")
    check_limit(len(outputs), MAX_OUTPUTS, "outputs of an expression")
    numbered = leaves_of(leaf.dtype for leaf in leaves)
    found = dict(zip(leaves, numbered))
    for node in in_order(outputs):
        if node not in found:
            arguments = [found[x] for x in node.arguments]
            if node.operation not in ("seal", "item"):
                wanted = primitive_of(node).takes(node.detail)
                arguments = [_as_argument(*pair) for pair in zip(arguments, wanted, strict=True)]
            found[node] = node.on(arguments)
    results = tuple([found[output] for output in outputs])
    nodes = tuple([node for node in in_order(results) if node.operation != "input"])
    check_limit(len(nodes), MAX_NODES, "operations in an expression")
    return Expression(numbered, nodes, results)
