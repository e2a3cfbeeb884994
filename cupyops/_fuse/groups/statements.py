"""Adds a simple statement to a group."""

import ast
from typing import Any

from ..protocol import RETURNED
from .arrays import Array, DeclinedError, Items
from .expressions import Expressions


def trace_statement(expressions: Expressions, node: ast.stmt) -> None:
    expressions.masks.clear()
    match node:
        case ast.Return(value=value):
            expressions.names[RETURNED] = expressions.whole(value or ast.Constant(None))
        case ast.Expr(value=value):
            expressions.whole(value)
        case ast.Assign(targets=[ast.Subscript() as target], value=value):
            _assign(expressions, target, expressions.value(value))
        case ast.Assign(targets=[ast.Tuple() as target], value=ast.Tuple(elts=items)):
            _assign(expressions, target, Items(map(expressions.whole, items)))
        case ast.Assign(targets=targets, value=value):
            found = expressions.whole(value)
            for own in targets:
                _assign(expressions, own, found)
        case ast.AugAssign(target=ast.Subscript() as target, op=operator, value=value):
            array, mask = _target(expressions, target)
            old = expressions.selected(array, mask) if mask else array
            new = expressions.operate(operator, old, expressions.value(value), in_place=True)
            expressions.writes.assign(array, new, mask)
        case ast.AugAssign(target=own, op=operator, value=value):
            old, operand = expressions.value(own), expressions.whole(value)
            expressions.bind(own, _augmented(expressions, old, operator, operand))
    expressions.writes.check()


def _assign(expressions: Expressions, target: ast.expr, value: Any) -> None:
    if isinstance(target, ast.Tuple | ast.List):
        for own, item in zip(target.elts, expressions.unpacked(value, len(target.elts))):
            _assign(expressions, own, item)
        return
    if isinstance(target, ast.Subscript):
        array, mask = _target(expressions, target)
        expressions.writes.assign(array, value, mask)
    else:
        expressions.bind(target, value)
    expressions.masks.clear()  # a later target may spell one that this has changed


def _target(expressions: Expressions, node: ast.Subscript) -> tuple[Array, Array | None]:
    """A view; or an array and its mask."""
    if not isinstance(owner := expressions.value(node.value), Array):
        raise DeclinedError("it assigns to an item of something that is no CuPy array")
    index = expressions.index(node.slice)
    if isinstance(index, list):
        raise DeclinedError("it writes by an array of indices")
    if isinstance(index, Array):
        return owner, index
    return expressions.arrays.indexed(owner, index), None


def _augmented(expressions: Expressions, old: Any, operator: ast.operator, operand: Any) -> Any:
    if not isinstance(old, Array):
        return expressions.operate(operator, old, operand)
    expressions.writes.assign(old, expressions.operate(operator, old, operand, in_place=True))
    return old
