"""Builds the code that goes round the user's own."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..protocol import FIRST

Place: TypeAlias = ast.stmt | ast.expr
_HOLE = "__cupyops_hole_"  # which no variable of the user's begins with


def copied(node: Any, instead: Mapping[Any, ast.AST] = {}) -> Any:
    """A tree or a list of trees, with some nodes replaced. deepcopy takes more frames."""
    if isinstance(node, list):
        return [copied(item, instead) for item in node]
    if not isinstance(node, ast.AST):
        return node
    if node in instead:
        return instead[node]
    copy = type(node).__new__(type(node))
    for name, value in vars(node).items():
        setattr(copy, name, copied(value, instead))
    return copy


class _Filler(ast.NodeTransformer):
    def __init__(self, place: Place, holes: dict[str, Any]) -> None:
        self._start = ast.copy_location(ast.Pass(), place)
        self._start.end_lineno, self._start.end_col_offset = place.lineno, place.col_offset
        self._holes = {_HOLE + name: x for name, x in holes.items()}

    def visit(self, node: ast.AST) -> Any:
        name = getattr(node.value if isinstance(node, ast.Expr) else node, "id", None)
        if name in self._holes:
            return self._holes[name]
        return self.generic_visit(ast.copy_location(node, self._start))


def filled(template: str, place: Place, **holes: Any) -> Any:
    """A statement, with code for each `$name`.

    It lies where the user's code at `place` begins, and so theirs is the line in a traceback.
    """
    return _Filler(place, holes).visit(ast.parse(template.replace("$", _HOLE)).body[0])


def unbinding(names: Iterable[str], place: Place) -> list[ast.stmt]:
    """Statements after which the names have no value, whether or not they had one."""
    return [filled(line, place) for name in names for line in (f"{name} = None", f"del {name}")]


class Releaser(ast.NodeTransformer):
    """Lets go of each part that was worked out first as it is read, so that it is freed on time."""

    def visit_Name(self, node: ast.Name) -> Any:
        if not node.id.startswith(FIRST):
            return node
        # A call of the part, or a failure in it, keeps the position that it had.
        return ast.copy_location(filled(f"({node.id}, {node.id} := None)[0]", node).value, node)


def then_unbinding(body: Sequence[ast.stmt], names: Sequence[str]) -> ast.stmt:
    after = unbinding(names, body[0])
    return filled("try: $body\nfinally: $after", body[0], body=body, after=after)
