"""Builds the code that goes round the user's own."""

import ast
from typing import Any

from ..sites import FIRST

_HOLE = "__cupyops_hole_"  # which no variable of the user's begins with


class _Filler(ast.NodeTransformer):
    def __init__(self, place: ast.AST, holes: dict[str, Any]) -> None:
        self._place, self._holes = place, {_HOLE + name: x for name, x in holes.items()}

    def visit(self, node: ast.AST) -> Any:
        name = getattr(node.value if isinstance(node, ast.Expr) else node, "id", None)
        if name in self._holes:
            return self._holes[name]
        return self.generic_visit(ast.copy_location(node, self._place))


def filled(template: str, place: ast.AST, **holes: Any) -> Any:
    """A statement, with code for each `$name`.

    Our own code has the position of the user's, and so theirs is the line in a traceback.
    """
    return _Filler(place, holes).visit(ast.parse(template.replace("$", _HOLE)).body[0])


class Releaser(ast.NodeTransformer):
    """Lets go of each part that was worked out first as it is read, so that it is freed on time."""

    def visit_Name(self, node: ast.Name) -> Any:
        if not node.id.startswith(FIRST):
            return node
        return filled(f"({node.id}, {node.id} := None)[0]", node).value
