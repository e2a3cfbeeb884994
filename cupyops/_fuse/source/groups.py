"""Which statements and expressions may run as one group."""

import ast
from collections.abc import Collection, Iterator, Sequence
from copy import copy

from ..protocol import FIRST
from .syntax import first_opaque, is_too_deep, names_bound, names_read, operations, parts
from .templates import copied

Names = Collection[str]


def _expressions(statement: ast.stmt) -> list[ast.expr] | None:
    """Those that it reads, if it is of a kind that a group can hold."""
    match statement:
        case ast.Assign(targets=[ast.Name()], value=value) | ast.Return(value=ast.expr() as value):
            return [value]
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            plain = len(names) == len(values) and all(isinstance(x, ast.Name) for x in names)
            return [statement.value] if plain else None
        case ast.Assign(targets=[ast.Subscript() as target], value=value):
            return [value, target]
        case ast.AugAssign(target=ast.Name() | ast.Subscript() as target, value=value):
            return None if isinstance(statement.op, ast.MatMult) else [target, value]
    return None


def _first_line(statement: ast.stmt) -> str:
    head = copy(statement)
    for block in {"body", "orelse", "handlers", "finalbody", "cases"} & {*head._fields}:
        setattr(head, block, [])
    return ast.unparse(head).splitlines()[0]


def obstacle(statement: ast.stmt, bound: Names) -> str:
    """Why it can be in no group, in words; or nothing."""
    if is_too_deep(statement):
        return "a statement that is nested too deeply"
    expressions = _expressions(statement)
    if expressions is None:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            return f"the call of {ast.unparse(statement.value.func):.40}"
        return f"`{_first_line(statement):.40}`"
    match next(filter(None, (first_opaque(x, bound) for x in expressions)), None):
        case None:
            return ""
        case ast.Name(id=name):
            return f"`{name}`, which may be unbound"
        case ast.Call(func=function):
            return f"the call of {ast.unparse(function):.40}"
        case ast.BinOp():
            return "a matrix product"
        case other:
            return f"`{ast.unparse(other):.40}`"


def does_work(statement: ast.stmt, numbers: Names, assigned: Names = ()) -> bool:
    """`assigned` are the names that the group has bound so far."""
    (first, *others), target = _expressions(statement) or [], getattr(statement, "target", None)
    if isinstance(statement, ast.AugAssign):
        return getattr(target, "id", None) not in numbers
    is_stored = bool(others) and isinstance(first, ast.Name) and first.id in assigned
    return is_stored or any(operations(first, numbers))


def _written(statement: ast.stmt) -> ast.expr | None:
    """The array that it may write to."""
    if isinstance(statement, ast.AugAssign):
        return statement.target
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    return target if isinstance(target, ast.Subscript) else None


def leading_group(block: Sequence[ast.stmt], bound: Names, numbers: Names) -> tuple[int, str]:
    """How many of the first statements make a group, and what ends it.

    A group writes to memory that it did not make only as its last act, so that it either does all
    of its work or none.
    """
    assigned, count, ending = set[str](), 0, "the end of its block"
    for number, statement in enumerate(block):
        written = _written(statement)
        if reason := obstacle(statement, {*bound, *assigned}):
            ending = f"{reason} on line {statement.lineno}"
            break
        if isinstance(written, ast.Subscript) and assigned & {*names_read(written.value)}:
            ending = f"the write to a part of a new array on line {statement.lineno}"
            break
        if does_work(statement, numbers, assigned):
            count = number + 1
        elif not count or (written is not None and getattr(written, "id", None) not in numbers):
            ending = f"the assignment on line {statement.lineno}"
            break
        name = getattr(written, "id", None)
        if isinstance(statement, ast.Return) or (written and name not in {*assigned, *numbers}):
            return count, "its return" if written is None else "its write to an existing array"
        assigned.update(names_bound(statement))
    return count, ending


def inputs_of(statements: Sequence[ast.stmt]) -> list[str]:
    """The names that they read before they bind them."""
    found, assigned = dict[str, None](), set[str]()
    for statement in statements:
        found |= {name: None for name in names_read(statement) if name not in assigned}
        assigned.update(names_bound(statement))
    return [*found]


def _to_work_out_first(node: ast.expr, bound: Names, numbers: Names) -> Iterator[ast.expr]:
    """The last opaque part may change what comes before it, so all of that goes first too."""
    own = parts(node) or []
    last = max(number for number, part in enumerate(own) if first_opaque(part, bound))
    yield from (part for part in own[:last] if not isinstance(part, ast.Constant))
    is_method = isinstance(node, ast.Call) and last == 0 and isinstance(own[0], ast.Attribute)
    if is_method or any(operations(own[last], numbers)):
        yield from _to_work_out_first(own[last], bound, numbers)
    else:
        yield own[last]


def split(
    node: ast.expr, bound: Names, numbers: Names, count: int
) -> tuple[ast.expr, dict[str, ast.expr]]:
    """A copy with names in place of the parts that Python must work out first; and those parts.

    The names are numbered from `count` on.
    """
    found = _to_work_out_first(node, bound, numbers)
    first = {f"{FIRST}{number}__": part for number, part in enumerate(found, count)}
    names = {x: ast.copy_location(ast.Name(name, ast.Load()), x) for name, x in first.items()}
    return copied(node, names), first
