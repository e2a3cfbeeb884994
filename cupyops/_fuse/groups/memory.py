"""How much memory a group takes as written, which is the most that it may take fused.

As written, a statement frees the array that its name had held before the next one allocates. A
fused group allocates all of its results first.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

from ..._accelerate.cupy.values import Value
from ..._graph.calls import Release
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS


def _owners(nodes: Iterable[Node]) -> dict[Node, Node]:
    """For each node, the one whose memory it lies in."""
    owners: dict[Node, Node] = {}
    for node in nodes:
        is_call = node.operation == "call"
        shares = is_call and (FUNCTIONS[node.detail.function].is_view or node.detail.outs)
        owners[node] = owners[node.arguments[-1]] if shares or node.operation == "stored" else node
    return owners


def releases_of(
    nodes: Iterable[Node], named_until: Mapping[Node, int], given_up: Iterable[Node]
) -> list[Release]:
    """Of each array that the group makes, and of the inputs that are `given_up` to it.

    `named_until` has the count of nodes at the last time that a variable held a node.
    """
    owners, ends = _owners(nodes), defaultdict[Node, int](int)
    uses = [(x, number + 1) for number, node in enumerate(owners) for x in (node, *node.arguments)]
    for node, end in (*uses, *named_until.items()):
        ends[owners[node]] = max(ends[owners[node]], end)
    freed = {*given_up, *(owner for owner in owners.values() if owner.operation == "call")}
    return [Release(node, ends[node]) for node in owners if node in freed]


def _selections(nodes: Iterable[Node]) -> set[Node]:
    """As written these have only the elements that a mask picks, which may be none."""
    found = set[Node]()
    for node in (x for x in nodes if x.operation == "call"):
        row = FUNCTIONS[node.detail.function]
        keeps_them = row.rule in ("ufunc", "special_power", "fill_outside")
        if row.rule == "select" or (keeps_them and found.intersection(node.arguments)):
            found.add(node)
    return found


def peak_as_written(group: Node, values: Mapping[Node, Any]) -> int:
    """In bytes beyond those in use at its start."""
    sizes = {node: x.layout.nbytes if type(x) is Value else 0 for node, x in values.items()}
    sizes |= dict.fromkeys(_selections(group.arguments), 0)
    owners = _owners(group.arguments).items()
    changes = [sizes[x] if x is owner and x.operation == "call" else 0 for x, owner in owners] + [0]
    for like, before in group.detail.releases:
        changes[before] -= sizes[like]
    return max(0, *accumulate(changes))
