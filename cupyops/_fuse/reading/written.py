"""A function's code as it was written, which its rewritten code carries as a constant."""

import ast
import marshal
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType

from ..protocol import NAME
from .scopes import Function
from .trees import walk

_MARK = NAME.encode()


def all_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from all_within(constant)


def constants_within(code: CodeType) -> Iterator[object]:
    return (constant for inner in all_within(code) for constant in inner.co_consts)


def are_identical(one: CodeType, other: CodeType) -> bool:
    """In every instruction, constant, name and position."""
    pairs = zip(all_within(one), all_within(other))
    return one == other and all([*x.co_positions()] == [*y.co_positions()] for x, y in pairs)


def carried(code: CodeType) -> bytes:
    return _MARK + marshal.dumps(code)


def _carried_within(code: CodeType) -> Iterator[CodeType]:
    for constant in constants_within(code):
        if type(constant) is bytes and constant.startswith(_MARK):
            yield marshal.loads(constant.removeprefix(_MARK))


def is_rewritten(code: CodeType) -> bool:
    return any(_carried_within(code))


def as_written(code: CodeType) -> CodeType:
    for written in _carried_within(code):
        if written.co_qualname == code.co_qualname:
            return written.replace(co_filename=code.co_filename)  # a cell has no name until it runs
    if not is_rewritten(code):
        return code
    # It has no group of its own, but a function inside it has.
    constants = (as_written(x) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_consts=tuple(constants))


def first_line_of(node: ast.stmt | ast.expr) -> int:
    """As its code counts it, which is from the first decorator."""
    return min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))


def _lambda_of(code: CodeType, candidates: list[ast.Lambda]) -> ast.Lambda | None:
    """Lambdas may share a line. Its own is the innermost whose body holds all its instructions."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]

    def holds_them(body: ast.expr) -> bool:
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return bool(spans) and all(first <= start and end <= last for start, end in spans)

    holding = [node for node in candidates if holds_them(node.body)]
    return max(holding, key=lambda node: node.col_offset, default=None)


def codes_of(tree: ast.Module, module: CodeType) -> dict[Function, CodeType]:
    """That of each function in a tree which was compiled to `module`, unless it is in doubt."""
    nodes = defaultdict[tuple[str, int], list[Function]](list)
    for node in walk(tree):
        if isinstance(node, Function):
            nodes[getattr(node, "name", "<lambda>"), first_line_of(node)].append(node)
    found = {}
    for code in all_within(module):
        alike = nodes[code.co_name, code.co_firstlineno]
        lambdas = [node for node in alike if isinstance(node, ast.Lambda)]
        if own := alike[0] if len(alike) == 1 else _lambda_of(code, lambdas):
            found[own] = code
    return found
