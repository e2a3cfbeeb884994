"""How much memory a group takes as written, which is the most that it may take fused.

As written, a statement frees the array that its name had held before the next one allocates. A
fused group allocates all of its results first.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from .recipe import Node, Recipe, Release


def _owners(nodes: Sequence[Node]) -> list[int]:
    """For each node, the one whose memory it lies in."""
    owners: list[int] = []
    for number, (kind, arguments, detail) in enumerate(nodes):
        is_view = kind == "view" or (kind == "part" and detail != "conj")
        shares = is_view or (kind == "ufunc" and detail.in_place)
        owners.append(owners[arguments[0]] if shares else number)
    return owners


def releases_of(
    nodes: Sequence[Node], named_until: Mapping[int, int], given_up: Iterable[int]
) -> list[Release]:
    """Of each array that the group makes, and of the inputs that are `given_up` to it.

    `named_until` has the count of nodes at the last time that a variable held a node.
    """
    owners = _owners(nodes)
    uses = [(x, number + 1) for number, node in enumerate(nodes) for x in (number, *node.arguments)]
    ends = defaultdict[int, int](int)
    for node, end in (*uses, *named_until.items()):
        ends[owners[node]] = max(ends[owners[node]], end)
    freed = {*given_up, *(owner for owner in owners if nodes[owner].kind != "input")}
    return [Release(owner, ends[owner]) for owner in sorted(freed)]


def peak_as_written(recipe: Recipe, values: Sequence[Any]) -> int:
    """In bytes beyond those in use at its start. By node, `values` has an array's layout."""
    sizes = [x.layout.nbytes if hasattr(x, "layout") else 0 for x in values]
    changes = [0] * (len(sizes) + 1)
    for owner in set(_owners(recipe.nodes)):
        changes[owner] += 0 if recipe.nodes[owner].kind == "input" else sizes[owner]
    for like, before in recipe.releases:
        changes[before] -= sizes[like]
    return max(0, *accumulate(changes))
