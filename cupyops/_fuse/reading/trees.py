"""Walks syntax trees. Half of a rewrite is that, and `ast`'s own way takes three times as long."""

import ast
from collections.abc import Iterable
from functools import cache

# These hold names, or the markers that say which operator it is and whether a name is read.
_NOT_WALKED = frozenset(["ctx", "op", "ops", "id", "attr", "kind", "type_comment"])


@cache
def _fields(kind: type[ast.AST]) -> tuple[str, ...]:
    return () if kind is ast.Constant else tuple([x for x in kind._fields if x not in _NOT_WALKED])


def children(node: ast.AST) -> list[ast.AST]:
    found = []
    for field in _fields(type(node)):  # type: ignore[arg-type]
        held = getattr(node, field, None)
        if type(held) is list:
            found += [item for item in held if isinstance(item, ast.AST)]
        elif isinstance(held, ast.AST):
            found.append(held)
    return found


def walk(*roots: ast.AST, stops: Iterable[type] = ()) -> list[ast.AST]:
    """The roots and all within them, outermost first. It does not go into the `stops`."""
    found, leaves = [*roots], {ast.Name, ast.Constant, *stops}
    for node in found:
        if type(node) not in leaves:
            found += children(node)
    return found
