"""Rewrites a function that exists already, from a source that compiles to exactly its code."""

import __future__

import ast
import builtins
import linecache
import sys
import tokenize
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import WRAPPER_ASSIGNMENTS, lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

from ..._accelerate.switch import is_disabled
from ..protocol import TOO_LATE
from . import compilers, quiet, scopes, written
from .rewriter import Rewriter, failure_in_words
from .scopes import Function
from .templates import copied
from .trees import walk

# cloudpickle drops the name of a code's file, so a function that is pickled has it as an attribute.
FILE = "__cupyops_file__"
_FUTURES = __future__.annotations.compiler_flag
# What Python raises for a source that has been edited, or that is too deep to compile from a tree.
_NOT_COMPILED = SyntaxError, ValueError, RecursionError

# A closure's code may come many times. Equal codes may be of different files.
_rewritten = WeakKeyDictionary[CodeType, dict[str, CodeType]]()


class NoSourceError(RuntimeError):
    pass


class _Compilation(NamedTuple):
    """What a function's code depends on, besides its source."""

    file: str
    futures: int
    has_pytests_asserts: bool


def _sources(file: str, names: dict[str, Any]) -> Iterator[str]:
    """The cache may be older than the code, after a reload; and the file may be newer."""
    if cached := "".join(linecache.getlines(file, names)):
        yield cached
    with suppress(OSError, *_NOT_COMPILED), tokenize.open(file) as opened:
        yield opened.read()


def _compiled(unit: ast.Module, source: str, how: _Compilation) -> CodeType:
    if how.has_pytests_asserts and (pytests := sys.modules.get("_pytest.assertion.rewrite")):
        pytests.rewrite_asserts(unit := copied(unit), source.encode(), how.file)
    return quiet.compiled(unit, how.file, how.futures)


def _codes_of(unit: ast.Module, source: str, how: _Compilation) -> dict[Function, CodeType]:
    try:
        return written.codes_of(unit, _compiled(unit, source, how))
    except _NOT_COMPILED:
        return {}


class _Parsed(NamedTuple):
    """What all the functions of a file share. Nothing may change its tree."""

    tree: ast.Module
    codes: dict[Function, CodeType]
    assigned: set[str]
    deleted: set[str]
    shared: set[str]


@lru_cache(maxsize=4)  # a file's functions are mostly fused one after another
def _parsed(source: str, how: _Compilation) -> _Parsed:
    tree = quiet.parsed(source, how.file)
    names = scopes.assigned_names(tree.body), scopes.deleted_names(tree.body)
    return _Parsed(tree, _codes_of(tree, source, how), *names, scopes.shared_names(tree))


class _Found(NamedTuple):
    """A function's place in its source."""

    source: str
    how: _Compilation
    statement: ast.stmt  # at the top level
    node: Function
    codes: dict[Function, CodeType]
    shared: set[str]
    known: set[str]  # the names round it that have a value

    def rewritten(self) -> CodeType:
        unit = ast.Module([copied(self.statement)], [])
        copies: dict[Any, Any] = dict(zip(walk(self.statement), walk(*unit.body)))
        codes = {copies[node]: code for node, code in self.codes.items() if node in copies}
        rewriter = Rewriter(self.how.file, self.shared, codes)
        rewriter.function(node := copies[self.node], self.known, is_given_to_fuse=True)
        return written.codes_of(unit, _compiled(unit, self.source, self.how))[node]


def _candidates(
    parsed: _Parsed, code: CodeType, source: str, how: _Compilation
) -> Iterator[tuple[ast.stmt, dict[Function, CodeType]]]:
    """Each statement that may hold the code, with the codes that it may have given."""
    for statement in parsed.tree.body:
        if written.first_line_of(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            yield statement, {x: parsed.codes[x] for x in walk(statement) if x in parsed.codes}
            # A notebook compiles each statement alone.
            yield statement, _codes_of(ast.Module([statement], []), source, how)


def _find_in(source: str, code: CodeType, names: dict[str, Any]) -> _Found | None:
    own_names = (name for inner in written.all_within(code) for name in inner.co_names)
    has_pytests_asserts = any(name.startswith("@py") for name in own_names)
    how = _Compilation(code.co_filename, code.co_flags & _FUTURES, has_pytests_asserts)
    try:
        parsed = _parsed(source, how)
    except _NOT_COMPILED:
        return None
    for statement, codes in _candidates(parsed, code, source, how):
        for node in (node for node, own in codes.items() if written.are_identical(own, code)):
            known = {*vars(builtins), *names, *code.co_freevars, *parsed.assigned} - parsed.deleted
            return _Found(source, how, statement, node, codes, parsed.shared, known)
    return None


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # such as for syntax that is newer than the rewriter
        raise NoSourceError(failure_in_words(error)) from error


def _find(code: CodeType, names: dict[str, Any]) -> _Found:
    reason = "its source cannot be found"
    for source in _sources(code.co_filename, names):
        with _explaining_failure():
            if found := _find_in(source, code, names):
                return found
        reason = "its source has changed"
    raise NoSourceError(reason)


def rewriting(code: CodeType, function: FunctionType) -> Callable[[], CodeType]:
    """It finds the source now. What it returns gives the code to run in that function's place."""
    if any(site.source.refusal == TOO_LATE for site in written.sites_within(code)):
        code = written.as_written(code)  # its reductions too are to be fused
    if written.is_rewritten(code) or is_disabled():
        return lambda: code
    if cast(Any, function).__builtins__ is not vars(builtins):
        raise NoSourceError("it has builtins of its own")
    compilers.watch_for_numba()
    by_file, file = _rewritten.setdefault(code, {}), vars(function).get(FILE, code.co_filename)
    if file in by_file:
        return lambda: by_file[file]
    found = _find(code.replace(co_filename=file), function.__globals__)

    def rewritten() -> CodeType:
        with _explaining_failure():
            return by_file.get(file) or by_file.setdefault(file, found.rewritten())

    return rewritten


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """A new function, which shares the old one's globals, closure and defaults."""
    copy = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    # From Python 3.14, these copy the annotations without working them out.
    for name in ("__kwdefaults__", *WRAPPER_ASSIGNMENTS):
        setattr(copy, name, getattr(function, name))
    vars(copy).update(vars(function))
    return copy
