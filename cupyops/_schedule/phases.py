"""Merges graphs that follow one another, where one kernel can do the work of both.

In `v += a * dt; x += v * dt`, each element of x needs only its own element of v. So the second
graph can take that from the first one's value, rather than from memory.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._graph.expression import MAX_INPUTS, MAX_OUTPUTS
from .._graph.node import Node, in_order
from .._graph.typed import base_of
from .kernel import MAX_OPERATIONS
from .plan import Spec
from .shapes import Shapes

_NOT_ELEMENT_WISE = "reduce", "join", "patch", "look_up"


def _forwarded(graph: Sequence[Node], values: Mapping[Node, Node]) -> list[Node]:
    """With each of those values in place of a load of its target."""
    found = dict(values)
    for node in in_order(graph):
        found.setdefault(node, node.on([found[x] for x in node.arguments]))
    return [found[store] for store in graph]


def _leaves(graph: Sequence[Node]) -> tuple[set[Node], set[Node]]:
    """The arrays, views and scalars that its stores work on element by element; and that work."""
    leaves, operations, waiting = set[Node](), set[Node](), [x.arguments[0] for x in graph]
    while waiting:
        if (node := waiting.pop()).operation in ("array", "view", "scalar"):
            leaves.add(node)
        elif node not in operations:
            operations.add(node)
            waiting += node.arguments
    return leaves, operations


def _merged(first: Sequence[Node], then: Sequence[Node], layouts: Sequence[Any]) -> list[Node]:
    """One graph that does the work of both; or nothing."""
    both = [*first, *then]
    targets = {store.detail.target for store in both}
    written = {base_of(target)[0] for target in targets}
    if len(written) < len(targets) or any(store.arguments[1:] for store in both):
        return []
    leaves, _ = _leaves(both)
    if written.intersection(in_order(leaves - targets)):  # one is also read in another way
        return []
    if any(node.operation in _NOT_ELEMENT_WISE for node in in_order(both)):
        return []
    values, loaded = {store.detail.target: store.arguments[0] for store in first}, _leaves(then)[0]
    replaced = {store.detail.target for store in then} & values.keys()
    # A value that nothing uses would take its inputs with it, and so hide their overlaps.
    if replaced - loaded:
        return []
    shapes = Shapes(both, layouts)
    if len({shapes.numbers[x] for x in (*both, *(values[x] for x in loaded & values.keys()))}) > 1:
        return []
    merged = [*(x for x in first if x.detail.target not in replaced), *_forwarded(then, values)]
    leaves, operations = _leaves(merged)
    views = [x for x in leaves if base_of(x)[0].arguments]  # of values, which have more inputs
    fits = len(leaves) <= MAX_INPUTS and len(operations) <= MAX_OPERATIONS and not views
    return merged if fits and len(merged) <= MAX_OUTPUTS else []


def merge(
    graphs: Sequence[Sequence[Node]], layouts: Sequence[Any], spec: Spec
) -> Iterator[tuple[Sequence[Node], bool]]:
    """Each graph, and whether it is merged. If so, it holds only while its operands lie apart."""
    current, is_merged = graphs[0], False
    for graph in graphs[1:]:
        if both := not spec.distances and _merged(current, graph, layouts):
            current, is_merged = both, True
        else:
            yield current, is_merged
            current, is_merged = graph, False
    yield current, is_merged
