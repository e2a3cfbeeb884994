"""Finds where a function was written, in a source that compiles to exactly its code."""

import __future__

import ast
import builtins
import linecache
import sys
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from . import quiet, scopes, written
from .scopes import Function
from .templates import copied
from .trees import walk

_FUTURES = __future__.annotations.compiler_flag


def failure_in_words(error: Exception) -> str:
    return f"it could not be rewritten ({error!r:.200})"


class NoSourceError(RuntimeError):
    pass


class Compilation(NamedTuple):
    """What a function's code depends on, besides its source."""

    file: str
    futures: int
    has_pytests_asserts: bool


def _sources(file: str, names: dict[str, Any]) -> Iterator[str]:
    """The cache may be older than the code, after a reload; and the file may be newer."""
    if cached := "".join(linecache.getlines(file, names)):
        yield cached
    with suppress(OSError, *quiet.NOT_COMPILED), tokenize.open(file) as opened:
        yield opened.read()


def compiled_like(unit: ast.Module, source: str, how: Compilation) -> CodeType:
    if how.has_pytests_asserts and (pytests := sys.modules.get("_pytest.assertion.rewrite")):
        pytests.rewrite_asserts(unit := copied(unit), source.encode(), how.file)
    return quiet.compiled(unit, how.file, how.futures)


def _codes_of(unit: ast.Module, source: str, how: Compilation) -> dict[Function, CodeType]:
    try:
        return written.codes_of(unit, compiled_like(unit, source, how))
    except quiet.NOT_COMPILED:
        return {}


class _Parsed(NamedTuple):
    """What all the functions of a file share. Nothing may change its tree."""

    tree: ast.Module
    codes: dict[Function, CodeType]
    assigned: set[str]
    deleted: set[str]
    shared: set[str]


@lru_cache(maxsize=4)  # a file's functions are mostly fused one after another
def _parsed(source: str, how: Compilation) -> _Parsed:
    tree = quiet.parsed(source, how.file)
    names = scopes.assigned_names(tree.body), scopes.deleted_names(tree.body)
    return _Parsed(tree, _codes_of(tree, source, how), *names, scopes.shared_names(tree))


class Definition(NamedTuple):
    """A function's place in its source."""

    source: str
    how: Compilation
    statement: ast.stmt  # at the top level
    node: Function
    codes: dict[Function, CodeType]
    shared: set[str]
    known: set[str]  # the names round it that have a value


def _candidates(
    parsed: _Parsed, code: CodeType, source: str, how: Compilation
) -> Iterator[tuple[ast.stmt, dict[Function, CodeType]]]:
    """Each statement that may hold the code, with the codes that it may have given."""
    for statement in parsed.tree.body:
        if written.first_line_of(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            yield statement, {x: parsed.codes[x] for x in walk(statement) if x in parsed.codes}
            # A notebook compiles each statement alone.
            yield statement, _codes_of(ast.Module([statement], []), source, how)


def _find_in(source: str, code: CodeType, names: dict[str, Any]) -> Definition | None:
    own_names = (name for inner in written.all_within(code) for name in inner.co_names)
    has_pytests_asserts = any(name.startswith("@py") for name in own_names)
    how = Compilation(code.co_filename, code.co_flags & _FUTURES, has_pytests_asserts)
    try:
        parsed = _parsed(source, how)
    except quiet.NOT_COMPILED:
        return None
    for statement, codes in _candidates(parsed, code, source, how):
        for node in (node for node, own in codes.items() if written.are_identical(own, code)):
            known = {*vars(builtins), *names, *code.co_freevars, *parsed.assigned} - parsed.deleted
            return Definition(source, how, statement, node, codes, parsed.shared, known)
    return None


@contextmanager
def explaining_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # such as for syntax that is newer than the rewriter
        raise NoSourceError(failure_in_words(error)) from error


def definition_of(code: CodeType, names: dict[str, Any]) -> Definition:
    reason = "its source cannot be found"
    for source in _sources(code.co_filename, names):
        with explaining_failure():
            if found := _find_in(source, code, names):
                return found
        reason = "its source has changed"
    raise NoSourceError(reason)
