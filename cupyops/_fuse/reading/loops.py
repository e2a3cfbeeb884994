"""What can be told of a loop from its spelling: whether it may run as one kernel, and its names."""

import ast
from collections.abc import Iterator, Sequence

from ..._graph.table import NAMED
from .syntax import called, is_too_deep, names_bound, names_in, names_read, parts
from .trees import walk
from .words import spelt


def _is_over_a_range(node: ast.For) -> bool:
    match node.iter:
        case ast.Call(func=ast.Name(id="range"), keywords=[]) if not node.orelse:
            return isinstance(node.target, ast.Name)
    return False


def _opaque(node: ast.expr) -> ast.expr | None:
    """The first part that the tracer cannot follow. Any call may be one that it can."""
    own = parts(node, guessing=True)
    if own is None and isinstance(node, ast.Call) and all(x.arg for x in node.keywords):
        own = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
    return node if own is None else next(filter(None, map(_opaque, own)), None)


def _tested(node: ast.expr) -> list[ast.expr]:
    """The values in a condition."""
    match node:
        case ast.BoolOp(values=values):
            return [value for own in values for value in _tested(own)]
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _tested(operand)
        case ast.Compare(ops=[_], comparators=[ast.Constant(value=None | str())]):
            return [node.left]
    return [node]


def _expressions(node: ast.stmt, may_return: bool) -> list[ast.expr] | None:
    """Those outside its blocks, if it is of a kind that the tracer follows."""
    match node:
        case ast.Pass():
            return []
        case ast.Assign():
            return [node.value, *node.targets]
        case ast.AugAssign() if not isinstance(node.op, ast.MatMult):
            return [node.target, node.value]
        case ast.Expr() | ast.Return() if may_return or isinstance(node, ast.Expr):
            return [node.value] if node.value else []
        case ast.For(iter=ast.Call(args=bounds)) if _is_over_a_range(node):
            return bounds
        case ast.If():
            return _tested(node.test)
    return None


def obstacle_in(block: Sequence[ast.stmt], may_return: bool = False) -> str:
    """Why it can be in no loop's kernel, in words; or nothing."""
    for node in block:
        if is_too_deep(node):
            return f"a statement that is nested too deeply on line {node.lineno}"
        if (expressions := _expressions(node, may_return)) is None:
            return f"`{spelt(node)}` on line {node.lineno}"
        if opaque := next(filter(None, map(_opaque, expressions)), None):
            return f"`{spelt(opaque)}` on line {opaque.lineno}"
        inner = [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
        if found := obstacle_in(inner, may_return):
            return found
    return ""


def other_calls(loop: ast.For) -> list[ast.Call]:
    """Than those that are known by their names."""
    ranges = {x.iter for x in walk(loop) if isinstance(x, ast.For)}
    found = (x for x in walk(loop) if isinstance(x, ast.Call) and x not in ranges)
    return [x for x in found if parts(x) is None and called(x) not in NAMED]


def statements_within(node: ast.stmt) -> list[ast.stmt]:
    """With itself, which comes first."""
    return [x for x in walk(node) if isinstance(x, ast.stmt)]


def _read_first(block: Sequence[ast.stmt], bound: set[str]) -> Iterator[str]:
    for node in block:
        head = getattr(node, "iter", None) or getattr(node, "test", node)
        yield from (name for name in names_read(head) if name not in bound)
        if isinstance(node, ast.For):
            bound.update(names_in(node.target))
            yield from _read_first(node.body, bound)
        elif isinstance(node, ast.If):
            arms = [{*bound}, {*bound}]
            yield from (*_read_first(node.body, arms[0]), *_read_first(node.orelse, arms[1]))
            bound |= arms[0] & arms[1]
        bound.update(names_bound(node))


def inputs_of(loop: ast.For) -> list[str]:
    """The names that its body may read before it binds them, if no inner loop is empty."""
    return [*dict.fromkeys(_read_first(loop.body, {*names_in(loop.target)}))]


def height_of(node: ast.stmt) -> int:
    """How deep the loops go in it, with itself."""
    inner = [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
    return isinstance(node, ast.For) + max(map(height_of, inner), default=0)
