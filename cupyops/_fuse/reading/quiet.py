"""Compiles a source for the second time, without repeating its warnings."""

import ast
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any

# What Python raises for a source that has been edited, or that is too deep to compile from a tree.
NOT_COMPILED = SyntaxError, ValueError, RecursionError


class _OnThisThread(threading.local):
    """Stands for the pattern in a filter of warnings. On other threads it matches no message."""

    match: Any = staticmethod(().__contains__)


@contextmanager
def _warnings_ignored() -> Iterator[None]:
    """catch_warnings swaps all of the filters, which two threads can then put back wrongly."""
    pattern = _OnThisThread()
    pattern.match = bool
    filters: Any = warnings.filters
    filters.insert(0, own := ("ignore", pattern, Warning, None, 0))
    try:
        yield
    finally:
        del pattern.match  # another thread may have copied the filters
        with suppress(ValueError):  # or reset them
            filters.remove(own)


def parsed(source: str | bytes, file: str) -> ast.Module:
    with _warnings_ignored():
        return ast.parse(source, file)


def compiled(tree: ast.Module, file: str, flags: int = 0) -> CodeType:
    """A notebook's cell may await at its top level."""
    with _warnings_ignored():
        return compile(tree, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
