"""Which statements and expressions may run as one group."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._graph.table import NAMED
from ..protocol import FIRST, RETURNED, GroupStep
from ..reading.syntax import (
    ENOUGH,
    called,
    first_opaque,
    is_guess,
    is_operation,
    is_too_deep,
    last_word,
    multiplies_matrices,
    names_bound,
    names_read,
    operations,
    parts,
    spells_reduction,
    with_out,
    worth,
)
from ..reading.templates import copied
from ..reading.words import described, standing_for

Names = Collection[str]


def _is_ufunc(call: ast.Call) -> bool:
    """With enough arguments for the last to be an `out`."""
    return len(call.args) > 1 and any(row.rule == "ufunc" for row in NAMED.get(called(call), ()))


def _expressions(statement: ast.stmt) -> list[ast.expr] | None:
    """Those that it reads, if it is of a kind that a group can hold."""
    match statement:
        case ast.Assign(targets=[ast.Name()], value=value) | ast.Return(value=ast.expr() as value):
            return with_out(value)
        case ast.Expr(value=ast.Call() as call) if with_out(call)[1:] or _is_ufunc(call):
            return with_out(call)
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=value):
            return [value] if all(isinstance(x, ast.Name) for x in names) else None
        case ast.Assign(targets=[ast.Subscript() as target], value=value):
            return [value, target]
        case ast.AugAssign(target=ast.Name() | ast.Subscript() as target, value=value):
            return None if isinstance(statement.op, ast.MatMult) else [target, value]
    return None


def obstacle(statement: ast.stmt, bound: Names, guessing: bool = False) -> str:
    """Why it can be in no group, in words; or nothing."""
    if is_too_deep(statement):
        return "a statement that is nested too deeply"
    expressions = _expressions(statement)
    if expressions is None:
        return described(statement)
    opaque = next(filter(None, (first_opaque(x, bound, guessing) for x in expressions)), None)
    return described(opaque) if opaque else ""


def _may_write_by_mask(statement: ast.stmt, numbers: Names, assigned: Names) -> bool:
    """Whether its target's index is a condition, or a name that the group has bound."""
    match statement.targets[0] if isinstance(statement, ast.Assign) else None:
        case ast.Subscript(slice=ast.Name(id=name)):
            return name in assigned and name not in numbers
        case ast.Subscript(slice=ast.Compare() | ast.UnaryOp(op=ast.Invert()) as index):
            return is_operation(index, numbers)
        case ast.Subscript(slice=ast.BinOp(op=ast.BitAnd() | ast.BitOr()) as index):
            return any(isinstance(x, ast.Compare) for x in operations(index, numbers))
    return False


def _worth(statement: ast.stmt, numbers: Names, assigned: Names) -> int:
    """As `worth` counts it. `assigned` are the names that the group has bound so far."""
    if isinstance(statement, ast.AugAssign):
        return ENOUGH * (getattr(statement.target, "id", None) not in numbers)
    if _may_write_by_mask(statement, numbers, assigned):
        return ENOUGH
    first, *written = _expressions(statement) or []
    return len(written) + sum(map(worth, operations(first, numbers, guessing=True)))


def does_work(statement: ast.stmt, numbers: Names) -> bool:
    first, *_ = _expressions(statement) or []
    return bool(_worth(statement, numbers, ()) or any(operations(first, numbers, guessing=True)))


def is_worth_a_guess(node: ast.AST, bound: Names, numbers: Names, shared: Names) -> bool:
    """Whether it is an expression with a call that might join the work round it."""
    if not (is_guess(node) or is_operation(node, numbers)):
        return False
    assert isinstance(node, ast.expr)
    work = [*operations(node, numbers, guessing=True)]
    repays = any(map(is_guess, work)) and sum(map(worth, work)) >= ENOUGH
    repays = repays and not multiplies_matrices(node)
    return repays and not first_opaque(node, {*bound} - {*shared}, guessing=True)


class Leading(NamedTuple):
    """The first statements of a block."""

    length: int
    ending: str = ""  # what ends them
    is_group: bool = False  # or else they do nothing that is worth a site


def leading_group(
    block: Sequence[ast.stmt], bound: Names, numbers: Names, shared: Names, is_late: bool
) -> Leading:
    """In code that `is_late`, a reduction stands alone, and nothing is guessed, since that might be
    a reduction.
    """
    assigned, count, total, ending = set[str](), 0, 0, "the end of its block"
    for number, statement in enumerate(block):
        known = {*bound, *assigned}
        if obstacle(statement, known):
            # A group's names are read at its start, and the call may be what first binds these.
            bound = {*bound} - {*shared}
            may_guess = not (is_late or (number and multiplies_matrices(statement)))
            if reason := obstacle(statement, known - {*shared}, guessing=may_guess):
                ending = f"{reason} on line {statement.lineno}"
                break
        if is_late and number and any(map(spells_reduction, (block[0], statement))):
            ending = f"the statement on line {statement.lineno}"
            break
        if does_work(statement, numbers):
            count, total = number + 1, total + _worth(statement, numbers, assigned)
        elif not count:
            break
        if isinstance(statement, ast.Return):
            ending = "its return"
            break
        assigned.update(names_bound(statement))
    is_hopeless = count == 1 and multiplies_matrices(block[0])
    return Leading(max(count, 1), ending, total >= ENOUGH and not is_hopeless)


def steps_of(
    statements: Sequence[ast.stmt],
    ending: str,
    bound: Names,
    live_after: Mapping[ast.stmt, Names] | None,
) -> list[GroupStep]:
    """With no `live_after`, every name may be read again."""
    steps, assigned = list[GroupStep](), dict[str, None]()
    endings = [*(f"line {x.lineno}" for x in statements[1:]), ending]
    for statement, own_ending in zip(statements, endings):
        has_guess = bool(obstacle(statement, {*bound, *assigned}))
        assigned |= dict.fromkeys(names_bound(statement))
        unread = [x for x in assigned if live_after and x not in live_after[statement]]
        binds = [RETURNED] if isinstance(statement, ast.Return) else names_bound(statement)
        steps.append(GroupStep(binds, unread, own_ending, has_guess))
    return steps


def inputs_of(statement: ast.stmt, later: Sequence[str] = ()) -> list[str]:
    """The names that it and the statements after it read before they bind them."""
    bound = names_bound(statement)
    return [*dict.fromkeys([*names_read(statement), *(x for x in later if x not in bound)])]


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


def can_resume(statement: ast.stmt, steady: Names, numbers: Names) -> bool:
    """Whether a group may begin within it, once Python has made the calls in its value."""
    match statement:
        case ast.Assign(targets=[target], value=value):
            is_ready = isinstance(target, ast.Name) or not first_opaque(target, steady)
        case ast.AugAssign(target=ast.Name(id=name), value=value):
            is_ready = name in steady
        case _:
            return False
    return is_ready and is_operation(value, numbers) and bool(first_opaque(value, steady))


def split(
    node: ast.expr, bound: Names, numbers: Names, count: int
) -> tuple[ast.expr, dict[str, ast.expr]]:
    """A copy with names in place of the parts that Python must work out first; and those parts.

    The names are numbered from `count` on.
    """
    found = _to_work_out_first(node, bound, numbers)
    first = {f"{FIRST}{number}_{last_word(x)}__": x for number, x in enumerate(found, count)}
    names = {x: standing_for(x, name) for name, x in first.items()}
    return copied(node, names), first
