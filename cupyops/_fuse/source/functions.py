"""Rewrites a function that exists already, from a source that compiles to exactly its code."""

import ast
import builtins
from collections.abc import Callable
from functools import WRAPPER_ASSIGNMENTS
from types import CodeType, FunctionType
from typing import Any, cast
from weakref import WeakKeyDictionary

from ..._accelerate.switch import is_disabled
from ..protocol import TOO_LATE
from ..reading import written
from ..reading.definitions import (
    Definition,
    NoSourceError,
    compiled_like,
    definition_of,
    explaining_failure,
)
from ..reading.templates import copied
from ..reading.trees import walk
from ..report import sites_within
from . import compilers
from .rewriter import Rewriter
from .state import RewriteState

# cloudpickle drops the name of a code's file, so a function that is pickled has it as an attribute.
FILE = "__cupyops_file__"

# A closure's code may come many times. Equal codes may be of different files.
_rewritten = WeakKeyDictionary[CodeType, dict[str, CodeType]]()


def _rewritten_code(found: Definition) -> CodeType:
    unit = ast.Module([copied(found.statement)], [])
    copies: dict[Any, Any] = dict(zip(walk(found.statement), walk(*unit.body)))
    codes = {copies[node]: code for node, code in found.codes.items() if node in copies}
    rewriter = Rewriter(RewriteState(found.how.file, found.shared), codes)
    rewriter.function(node := copies[found.node], found.known, is_given_to_fuse=True)
    return written.codes_of(unit, compiled_like(unit, found.source, found.how))[node]


def rewriting(code: CodeType, function: FunctionType) -> Callable[[], CodeType]:
    """It finds the source now. What it returns gives the code to run in that function's place."""
    if any(site.source.refusal == TOO_LATE for site in sites_within(code)):
        code = written.as_written(code)  # its reductions too are to be fused
    if written.is_rewritten(code) or is_disabled():
        return lambda: code
    if cast(Any, function).__builtins__ is not vars(builtins):
        raise NoSourceError("it has builtins of its own")
    compilers.watch_for_numba()
    by_file, file = _rewritten.setdefault(code, {}), vars(function).get(FILE, code.co_filename)
    if file in by_file:
        return lambda: by_file[file]
    found = definition_of(code.replace(co_filename=file), function.__globals__)

    def rewritten() -> CodeType:
        with explaining_failure():
            return by_file.get(file) or by_file.setdefault(file, _rewritten_code(found))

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
