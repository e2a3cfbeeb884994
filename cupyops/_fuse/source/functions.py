"""Rewrites a function that exists already, from a source that compiles to exactly its code."""

import __future__

import ast
import builtins
import linecache
import sys
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from functools import WRAPPER_ASSIGNMENTS
from types import CodeType, FunctionType
from typing import Any, cast
from weakref import WeakKeyDictionary

from . import compilers, quiet, scopes, written
from .rewriter import Rewriter, failure_in_words
from .templates import copied

# cloudpickle drops the name of a code's file, so a function that is pickled has it as an attribute.
FILE = "__cupyops_file__"
_FUTURES = __future__.annotations.compiler_flag
# What Python raises for a source that has been edited, or that is too deep to compile from a tree.
_NOT_COMPILED = SyntaxError, ValueError, RecursionError

# A closure's code may come many times. Equal codes may be of different files.
_rewritten = WeakKeyDictionary[CodeType, dict[str, CodeType]]()


class NoSourceError(RuntimeError):
    pass


def _sources(file: str, names: dict[str, Any]) -> Iterator[str]:
    """The cache may be older than the code, after a reload; and the file may be newer."""
    if cached := "".join(linecache.getlines(file, names)):
        yield cached
    with suppress(OSError, *_NOT_COMPILED), tokenize.open(file) as opened:
        yield opened.read()


def _units(tree: ast.Module, code: CodeType) -> Iterator[ast.Module]:
    """What may have been compiled together. A notebook compiles each statement alone."""
    yield tree
    for statement in tree.body:
        if written.first_line_of(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            yield ast.Module([statement], [])


def _compiled_like(code: CodeType, unit: ast.Module, source: str) -> CodeType:
    has_pytests_asserts = any(
        name.startswith("@py") for inner in written.all_within(code) for name in inner.co_names
    )
    if has_pytests_asserts and (pytests := sys.modules.get("_pytest.assertion.rewrite")):
        pytests.rewrite_asserts(unit := copied(unit), source.encode(), code.co_filename)
    return quiet.compiled(unit, code.co_filename, code.co_flags & _FUTURES)


def _rewrite_from(source: str, code: CodeType, names: dict[str, Any]) -> CodeType | None:
    """None, if that source gives no such code."""
    try:
        tree = quiet.parsed(source, code.co_filename)
    except _NOT_COMPILED:
        return None
    for unit in _units(tree, code):
        try:
            codes = written.codes_of(unit, _compiled_like(code, unit, source))
        except _NOT_COMPILED:
            continue
        for node in (node for node, own in codes.items() if written.are_identical(own, code)):
            defined = {*vars(builtins), *names, *code.co_freevars}
            known = (defined | scopes.assigned_names(tree.body)) - scopes.deleted_names(tree.body)
            rewriter = Rewriter(code.co_filename, scopes.shared_names(tree), codes)
            rewriter.function(node, known, is_given_to_fuse=True)
            return written.codes_of(unit, _compiled_like(code, unit, source))[node]
    return None


def _rewrite(code: CodeType, names: dict[str, Any]) -> CodeType:
    reason = "its source cannot be found"
    for source in _sources(code.co_filename, names):
        try:
            found = _rewrite_from(source, code, names)
        except Exception as error:  # such as for syntax that is newer than the rewriter
            raise NoSourceError(failure_in_words(error)) from error
        if found:
            return found
        reason = "its source has changed"
    raise NoSourceError(reason)


def rewritten(code: CodeType, function: FunctionType) -> CodeType:
    """To run with that function's globals."""
    if written.is_rewritten(code):
        return code
    if cast(Any, function).__builtins__ is not vars(builtins):
        raise NoSourceError("it has builtins of its own")
    compilers.watch_for_numba()
    by_file, file = _rewritten.setdefault(code, {}), vars(function).get(FILE, code.co_filename)
    if file not in by_file:
        by_file[file] = _rewrite(code.replace(co_filename=file), function.__globals__)
    return by_file[file]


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
