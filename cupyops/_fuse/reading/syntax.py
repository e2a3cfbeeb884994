"""What can be told of an expression from its spelling alone.

A name here only makes a call a candidate. What it refers to is checked when the group runs. With
`guessing`, a call under any name is a candidate too.
"""

import ast
import builtins
from collections.abc import Collection, Iterator

from ..._graph.table import FUNCTIONS, JOINS, NAMED, SPECIAL_POWERS, Bits
from ..protocol import FIRST, ITERATORS
from .trees import children, walk

NUMBER_TYPES = frozenset(["float16", "float32", "float64", "int32", "int64", "complex64"])
_NUMBER_BUILTINS = frozenset(["len", "int", "float", "bool", "complex"])
MAX_DEPTH = 120  # of a statement's syntax, since the rewriter and the planner recurse through it
ENOUGH = 2
_COMPARISONS = ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq


def last_word(node: ast.expr) -> str:
    """Of a name or an attribute. A part that is worked out first keeps it in its own name."""
    word = getattr(node, "id" if isinstance(node, ast.Name) else "attr", "")
    return word.removeprefix(FIRST).partition("_")[2][:-2] if word.startswith(FIRST) else word


def called(node: ast.Call) -> str:
    return last_word(node.func)


def _is_of_math(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "math"


def _has_plain_arguments(node: ast.Call) -> bool:
    """None is unpacked, and none is an `out`."""
    is_starred = any(isinstance(x, ast.Starred) for x in node.args)
    return not (is_starred or any(keyword.arg in (None, "out") for keyword in node.keywords))


def _is_known(node: ast.Call) -> bool:
    name = called(node)
    if isinstance(node.func, ast.Name) and name in ("sum", "any", "all", "copy"):  # Python's own
        return False
    is_listed = any(not row.is_guessed for row in NAMED.get(name, ()))
    return is_listed or name in NUMBER_TYPES or name in _NUMBER_BUILTINS or _is_of_math(node.func)


def _is_dotted_name(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


def _may_be_known(node: ast.Call) -> bool:
    """Whether what it calls could be a ufunc, or another function of the table."""
    if any(row.is_guessed for row in NAMED.get(called(node), ())):
        return True
    is_builtin = isinstance(node.func, ast.Name) and hasattr(builtins, node.func.id)
    has_operand = not all(is_number(argument, ()) for argument in node.args)
    return has_operand and _is_dotted_name(node.func) and not is_builtin


def _looks_like_a_matrix(node: ast.expr) -> bool:
    match node:
        case ast.Subscript(slice=ast.Tuple(elts=items)):
            return sum(isinstance(x, ast.Slice) or ast.unparse(x) == "None" for x in items) > 1
        case ast.Call(args=[*_, ast.Tuple(elts=[_, _, *_])]) if called(node) == "reshape":
            return True
    word = last_word(node.func if isinstance(node, ast.Call) else node)
    return word in ("T", "mT", "transpose", "swapaxes") and not isinstance(node, ast.Name)


def multiplies_matrices(node: ast.AST) -> bool:
    """Whether it very likely does, so that a guess at a product of vectors would be wasted."""
    products = [x for x in walk(node) if isinstance(x, ast.BinOp) and type(x.op) is ast.MatMult]
    return any(_looks_like_a_matrix(side) for x in products for side in (x.left, x.right))


def _iterated(node: ast.expr) -> list[ast.expr]:
    """The parts of what a comprehension runs over."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ITERATORS:
        return [node.func, *node.args] if not node.keywords else [node]
    return [node]


def _joined_comprehension(node: ast.AST) -> ast.ListComp | None:
    """As in ``stack([f(x) for x in xs])``. Elsewhere one is too often on no arrays to be tried."""
    match node:
        case ast.Call(args=[ast.ListComp(generators=[clause]) as found, *_]):
            own, target = names_in(clause.target), clause.target
            is_flat = len(own) == len(getattr(target, "elts", [target]))
            is_plain = is_flat and not (clause.ifs or clause.is_async)
            is_a_join = any(row.rule in JOINS for row in NAMED.get(called(node), ()))
            outside = [node.func, clause.iter, *node.args[1:], *node.keywords]
            is_apart = not any(getattr(x, "id", "") in own for x in walk(*outside))
            return found if is_plain and is_a_join and is_apart else None
    return None


def parts(node: ast.AST, guessing: bool = False) -> list[ast.expr] | None:
    """Its operands, in the order that Python works them out; or None if it could do anything."""
    match node:
        case ast.Constant() | ast.Name():
            return []
        case ast.BinOp() if guessing or not isinstance(node.op, ast.MatMult):
            return [node.left, node.right]
        case ast.UnaryOp() if not isinstance(node.op, ast.Not):
            return [node.operand]
        case ast.Compare(ops=[operator]) if isinstance(operator, _COMPARISONS):
            return [node.left, *node.comparators]
        case ast.Attribute() if not node.attr.startswith("__"):
            return [node.value]
        case ast.Subscript():
            return [node.value, node.slice]
        case ast.Slice():
            return [part for part in (node.lower, node.upper, node.step) if part]
        case ast.Tuple() | ast.List() if not any(isinstance(x, ast.Starred) for x in node.elts):
            return node.elts
        case ast.Call() if _is_known(node) or (guessing and _may_be_known(node)):
            arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
            if joined := guessing and _joined_comprehension(node):
                arguments[:1] = *_iterated(joined.generators[0].iter), joined.elt
            return [node.func, *arguments] if _has_plain_arguments(node) else None
    return None


def first_opaque(node: ast.expr, bound: Collection[str], guessing: bool = False) -> ast.expr | None:
    """The first part that only Python can work out. A name may be one, if it may be unbound."""
    own = parts(node, guessing)
    if own is None or (isinstance(node, ast.Name) and node.id not in bound):
        return node
    if joined := _joined_comprehension(node):
        bound = {*bound, *names_in(joined.generators[0].target)}
    return next(filter(None, (first_opaque(part, bound, guessing) for part in own)), None)


def is_number(node: ast.AST, numbers: Collection[str]) -> bool:
    """Whether it is very likely no array. A wrong guess only leaves something unfused."""
    match node:
        case ast.Constant() | ast.JoinedStr():
            return True
        case ast.Name():
            return node.id in numbers
        case ast.Attribute():
            return node.attr in ("shape", "size", "ndim", "pi") or _is_of_math(node)
        case ast.Subscript():
            return is_number(node.value, numbers)
        case ast.Call() if called(node) in _NUMBER_BUILTINS or _is_of_math(node.func):
            return True
        case ast.Call(func=ast.Name(id="min" | "max" | "abs" | "round")):
            return all(is_number(argument, numbers) for argument in node.args)
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() if (own := parts(node)) is not None:
            return all(is_number(part, numbers) for part in own)
    return False


def is_operation(node: ast.AST, numbers: Collection[str]) -> bool:
    """Whether it may be work on the elements of arrays."""
    own = parts(node)
    if own is None or is_number(node, numbers):
        return False
    if isinstance(node, ast.Call):
        name = called(node)
        is_pythons = isinstance(node.func, ast.Name) and name in ("min", "max")
        return not is_pythons and name in NAMED and not any(row.is_view for row in NAMED[name])
    if not isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare):
        return False
    constants = [part.value for part in own if isinstance(part, ast.Constant)]
    has_list = any(isinstance(part, ast.List | ast.Tuple | ast.JoinedStr) for part in own)
    return not has_list and all(isinstance(x, int | float | complex) for x in constants)


def is_guess(node: ast.AST) -> bool:
    """Whether it is a call or a matrix product that only a guess makes a candidate."""
    return parts(node) is None and parts(node, True) is not None


def worth(node: ast.AST) -> int:
    """Of one of the `operations`. Those that add up to ENOUGH repay a site."""
    if not is_guess(node):
        return ENOUGH
    rows = NAMED.get(called(node), ()) if isinstance(node, ast.Call) else [FUNCTIONS["dot"]]
    return max([ENOUGH if row.repays_alone else int(not row.is_view) for row in rows], default=0)


def with_out(node: ast.expr) -> list[ast.expr]:
    """A call without its `out`, and then that; or else just the expression."""
    if not (isinstance(node, ast.Call) and _is_dotted_name(node.func)):
        return [node]
    others = [keyword for keyword in node.keywords if keyword.arg != "out"]
    outs = [keyword.value for keyword in node.keywords if keyword.arg == "out"]
    return (
        [ast.copy_location(ast.Call(node.func, node.args, others), node), *outs] if outs else [node]
    )


def operations(
    node: ast.AST, numbers: Collection[str], guessing: bool = False
) -> Iterator[ast.AST]:
    """Those that are in no index, which is nearly always worked out from numbers."""
    if is_operation(node, numbers) or (guessing and is_guess(node)):
        yield node
    for part in [node.value] if isinstance(node, ast.Subscript) else parts(node, guessing) or ():
        yield from operations(part, numbers, guessing)


def _may_have_own_bits(node: ast.AST) -> bool:
    match node:
        case ast.Call():
            return any(row.bits is not Bits.ALWAYS for row in NAMED.get(called(node), ()))
        case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=exponent)):
            return exponent not in SPECIAL_POWERS.get(type(exponent), ())
    return isinstance(getattr(node, "op", None), ast.Pow | ast.MatMult)


def may_have_own_bits(statement: ast.stmt, numbers: Collection[str]) -> bool:
    """Whether it spells a power or a reduction, whose last bits need not be CuPy's."""
    work: list[ast.AST] = [statement] if isinstance(statement, ast.AugAssign) else []
    for expression in children(statement):
        work += operations(with_out(expression)[0], numbers, guessing=True)  # type: ignore[arg-type]
    indices = (x.slice for x in walk(statement) if type(x) is ast.Subscript)
    work += [x for index in indices for x in walk(index) if is_operation(x, numbers)]
    return any(map(_may_have_own_bits, work))


def spells_reduction(statement: ast.stmt) -> bool:
    """One whose last bits depend on the order of its work."""
    rows = (row for x in walk(statement) if type(x) is ast.Call for row in NAMED.get(called(x), ()))
    return any(row.reducing and row.bits is not Bits.ALWAYS for row in rows)


def is_too_deep(node: ast.AST) -> bool:
    """Blocks do not count, since Python limits their depth. It does not limit a chain of elifs."""
    level = [node]
    for _ in range(MAX_DEPTH - 1):
        level = [
            child
            for parent in level
            for child in children(parent)
            if not isinstance(child, ast.stmt)
            or (isinstance(child, ast.If) and getattr(parent, "orelse", None) == [child])
        ]
        if not level:
            return False
    return True


def reads_attributes(node: ast.AST) -> bool:
    """Other than those that are very likely numbers."""
    return any(isinstance(x, ast.Attribute) and not is_number(x, ()) for x in walk(node))


def names_read(node: ast.AST) -> list[str]:
    """In nested scopes too. To delete a name, or to add to it, needs it as a read does."""
    nodes = walk(node)
    found = [x for x in nodes if type(x) is ast.Name and type(x.ctx) is not ast.Store]
    for joined in filter(None, [_joined_comprehension(x) for x in nodes if type(x) is ast.Call]):
        own, inside = names_in(joined.generators[0].target), walk(joined.elt)
        found = [x for x in found if not (x.id in own and x in inside)]
    found += [x.target for x in nodes if type(x) is ast.AugAssign and type(x.target) is ast.Name]
    return [*dict.fromkeys(x.id for x in found)]


def names_in(target: ast.AST | None) -> list[str]:
    """Those that an assignment to it binds."""
    if isinstance(target, ast.Tuple | ast.List):
        return [name for item in target.elts for name in names_in(item)]
    return [target.id] if isinstance(target, ast.Name) else []


def names_bound(statement: ast.stmt) -> list[str]:
    """Those that a simple statement always binds."""
    match statement:
        case ast.Assign():
            return [name for target in statement.targets for name in names_in(target)]
        case ast.AugAssign() | ast.AnnAssign(value=ast.expr()):
            return names_in(statement.target)
        case ast.Import() | ast.ImportFrom():
            return [(x.asname or x.name).partition(".")[0] for x in statement.names]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
    return []
