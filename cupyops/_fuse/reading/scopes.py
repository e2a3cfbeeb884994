"""What holds of the names in one function, or at the top of a module."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from .syntax import called, is_number, is_too_deep, names_bound, names_in, names_read
from .trees import children, walk

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_NESTED = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp
# With any of these, code that is not in sight may read a local variable.
_PEEKING = re.compile("locals|vars|dir|eval|exec|breakpoint|set_trace|_getframe|currentframe|embed")


def _own_nodes(nodes: Sequence[ast.AST]) -> list[ast.AST]:
    """Not those inside a nested scope."""
    return walk(*nodes, stops=_NESTED)


def _words(node: ast.AST) -> set[str]:
    return {getattr(x, "id", None) or getattr(x, "attr", "") for x in walk(node)}


def lists_variables(node: ast.AST) -> bool:
    """Whether it may see a variable that the rewriter has added."""
    return any(word == "globals" or _PEEKING.fullmatch(word) for word in _words(node))


def runs_code_after_returning(function: Function) -> bool:
    clean_ups = ast.Try | ast.TryStar | ast.With | ast.AsyncWith
    return any(isinstance(x, clean_ups) for x in _own_nodes(children(function)))


def is_loop(statement: ast.stmt) -> bool:
    """A simple statement with a comprehension in it is one too."""
    value = getattr(statement, "value", None)
    comprehends = value and any(isinstance(x, COMPREHENSIONS) for x in walk(value))
    return bool(comprehends) or isinstance(statement, ast.For | ast.AsyncFor | ast.While)


def parameters(function: Function) -> set[str]:
    given = function.args
    listed = (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg)
    return {parameter.arg for parameter in listed if parameter}


def shared_names(tree: ast.AST) -> set[str]:
    """Those that one scope may rebind in another."""
    declarations = (x for x in walk(tree) if isinstance(x, ast.Global | ast.Nonlocal))
    return {name for declaration in declarations for name in declaration.names}


def assigned_names(body: Sequence[ast.AST]) -> set[str]:
    names = set()
    for node in _own_nodes(body):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.stmt):
            names.update(names_bound(node))
        elif isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.MatchMapping) and node.rest:
            names.add(node.rest)
    return names


def deleted_names(body: Sequence[ast.AST]) -> set[str]:
    nodes = walk(*body)
    handled = {x.name for x in nodes if isinstance(x, ast.ExceptHandler) and x.name}
    return handled | {x.id for x in nodes if isinstance(x, ast.Name) and type(x.ctx) is ast.Del}


def number_names(body: Sequence[ast.AST]) -> set[str]:
    """Those that are only ever given numbers here."""
    values, counted = defaultdict[str, list[ast.AST]](list), set[ast.AST]()
    for node in (nodes := _own_nodes(body)):
        target, value = getattr(node, "target", None), getattr(node, "value", None)
        if isinstance(node, ast.Assign) and len(node.targets) == 1:
            target = node.targets[0]
        elif isinstance(node, ast.For | ast.comprehension):
            over_range = isinstance(node.iter, ast.Call) and called(node.iter) == "range"
            value = ast.Constant(0) if over_range else None
        if target and value and not is_too_deep(value):
            counted.update([target, *getattr(target, "elts", ())])
            both = [getattr(x, "elts", None) for x in (target, value)]
            pairs = zip(*both) if all(both) else [(target, value)]
            for own, given in pairs:
                for name in names_in(own):
                    values[name].append(given)
    stores = (x for x in nodes if isinstance(x, ast.Name) and type(x.ctx) is ast.Store)
    numbers = set(values) - {x.id for x in stores if x not in counted}
    while lost := {x for x in numbers if not all(is_number(y, numbers) for y in values[x])}:
        numbers -= lost
    return numbers


def _always_live(function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str]:
    nodes = _own_nodes(function.body)
    if any(_PEEKING.fullmatch(word) for word in _words(function)):
        return assigned_names(function.body)
    captured = {name for x in nodes if isinstance(x, _NESTED) for name in names_read(x)}
    # Some libraries look a string's names up in their caller's frame.
    docstring = getattr(function.body[0], "value", None) if ast.get_docstring(function) else None
    texts = [x.value for x in nodes if isinstance(x, ast.Constant) and x is not docstring]
    quoted = {word for text in texts if type(text) is str for word in re.findall(r"\w+", text)}
    return captured | quoted | shared_names(function)


class Liveness:
    """The local variables that may be read after each statement of a function."""

    def __init__(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.after: dict[ast.stmt, set[str]] = {}
        self.always = _always_live(function)
        self._before(function.body, set(), self.always, set())

    def _before(
        self, block: Sequence[ast.stmt], live: set[str], always: set[str], at_loop: set[str]
    ) -> set[str]:
        """`always` may be read after an exception, and `at_loop` after a break or a continue."""
        for statement in reversed(block):
            self.after[statement] = live | always
            live = self._before_one(statement, live, always, at_loop)
        return live

    def _before_one(
        self, statement: ast.stmt, live: set[str], always: set[str], at_loop: set[str]
    ) -> set[str]:
        def reads(*nodes: ast.AST) -> set[str]:
            return {name for node in nodes for name in names_read(node)}

        match statement:
            case ast.If() if is_too_deep(statement):
                return live | at_loop | reads(statement)
            case ast.If(test=test, body=body, orelse=orelse):
                arms = (self._before(arm, live, always, at_loop) for arm in (body, orelse))
                return reads(test).union(*arms)
            case ast.For() | ast.AsyncFor() | ast.While():
                own = [
                    getattr(statement, x)
                    for x in ("test", "target", "iter")
                    if x in statement._fields
                ]
                head = live | reads(*own) | self._before(statement.orelse, live, always, at_loop)
                head |= self._before(statement.body, head, always, head)
                self._before(statement.body, head, always, head)
                return head
            case ast.With(items=items, body=body) | ast.AsyncWith(items=items, body=body):
                return live | reads(*items) | self._before(body, live, always | live, at_loop)
            case ast.Try() | ast.TryStar():
                later = (
                    live
                    | at_loop
                    | reads(*statement.handlers, *statement.orelse, *statement.finalbody)
                )
                blocks = (
                    statement.orelse,
                    statement.finalbody,
                    *(x.body for x in statement.handlers),
                )
                for block in blocks:
                    self._before(block, later, always | later, at_loop)
                return later | self._before(statement.body, later, always | later, at_loop)
            case ast.Match(cases=cases):
                for case in cases:
                    self._before(case.body, live, always, at_loop)
                return live | at_loop | reads(statement)
            case ast.Break() | ast.Continue():
                return set(at_loop)
        return live - set(names_bound(statement)) | reads(statement)
