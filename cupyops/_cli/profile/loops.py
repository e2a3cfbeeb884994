"""Guesses which of a program's loops `fuse` would run as one kernel."""

import ast
import linecache
from collections.abc import Collection, Iterator
from functools import cache

from ..._fuse.reading import loops, quiet
from .attribution import FILLS, NOT_OURS, Line, Origin


@cache
def _loops_in(file: str) -> list[ast.For]:
    """Those that their spelling does not rule out."""
    try:
        tree = quiet.parsed("".join(linecache.getlines(file)), file)
    except quiet.NOT_COMPILED:
        return []
    return [x for x in ast.walk(tree) if isinstance(x, ast.For) and not loops.obstacle_in([x])]


def _loops_round(origin: Origin) -> Iterator[tuple[str, ast.For]]:
    for file, line in (Line(origin.file, origin.line), *origin.callers):
        yield from ((file, x) for x in _loops_in(file) if x.lineno <= line <= (x.end_lineno or 0))


def _stops_a_loop(origin: Origin) -> bool:
    return bool(origin.function) or (origin.fate == NOT_OURS and origin.reason != FILLS)


class Loops:
    def __init__(self, origins: Collection[Origin]) -> None:
        """Of all the program's work on the GPU."""
        self._stopped = {loop for x in origins if _stops_a_loop(x) for loop in _loops_round(x)}
        self._calling = {line for origin in origins for line in origin.callers}

    def _is_one_kernel(self, file: str, loop: ast.For) -> bool:
        """A call that has led to no work on the GPU is taken for one such as `print`."""
        calls = {Line(file, call.lineno) for call in loops.other_calls(loop)}
        return (file, loop) not in self._stopped and calls <= self._calling

    def have(self, origin: Origin) -> bool:
        return any(self._is_one_kernel(*loop) for loop in _loops_round(origin))
