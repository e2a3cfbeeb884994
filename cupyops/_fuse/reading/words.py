"""Names a piece of the program for the report, as its author wrote it."""

import ast
from copy import copy

from .templates import copied
from .trees import walk

_WIDTH = 40


def standing_for(part: ast.expr, name: str) -> ast.Name:
    """A variable of ours, which the report will spell as the part that it holds."""
    variable = ast.copy_location(ast.Name(name, ast.Load()), part)
    variable.spelling = spelt(part)  # type: ignore[attr-defined]
    return variable


def spelt(node: ast.AST) -> str:
    """Its beginning, without any blocks that it has."""
    head = copy(node)
    if isinstance(head, ast.stmt):
        for block in {"body", "orelse", "handlers", "finalbody", "cases"} & {*head._fields}:
            setattr(head, block, [])
    ours = {x: ast.Name(x.spelling) for x in walk(head) if hasattr(x, "spelling")}
    text = ast.unparse(copied(head, ours) if ours else head).splitlines()[0]
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..."


def described(node: ast.AST) -> str:
    """Of something that no group can hold, and so that may end one."""
    match node:
        case ast.Name():
            return f"`{spelt(node)}`, which may be unbound"
        case ast.Call(func=function) | ast.Expr(value=ast.Call(func=function)):
            return f"the call of {spelt(function)}"
        case ast.BinOp(op=ast.MatMult()):
            return "a matrix product"
    return f"`{spelt(node)}`"


def described_as_a_use(node: ast.AST) -> str:
    """Of what takes the value of an expression that is fused."""
    match node:
        case ast.Assign(targets=[target, *_]) | ast.AugAssign(target) | ast.AnnAssign(target):
            return f"the assignment to `{spelt(target)}`"
        case ast.Return() | ast.Lambda():
            return "its return"
        case ast.If() | ast.While():
            return "the test of its value"
    return described(node)
