"""Stands in for the step in which CuPy calls NVRTC.

CuPy still chooses the options, keys and writes its disk cache, and loads the kernel. This only
decides where one of our kernels compiles, and saves any kernel some of the parsing.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import partial
from time import perf_counter
from typing import Any

from ..sources import FIRST_LINE
from . import precompiled, workers


class Where(Enum):
    """Where a kernel of ours compiles."""

    HERE = auto()
    NOWHERE = auto()
    IN_A_WORKER = auto()


class NotOnDiskError(Exception):
    """The kernel would have to be compiled."""


class _Choice(threading.local):
    where = Where.HERE


_choice = _Choice()
_lock = threading.RLock()
_users = 0
_originals: list[Callable[..., Any]] = []  # CuPy's method, while it is replaced
# CuPy compiles an empty source to learn NVRTC's build, once for each set of options. That takes as
# long as loading twenty kernels, and these options cannot change the answer.
_NO_PART_OF_THE_BUILD = "-I", "-D", "--fmad", "-std", "--std"
_builds: dict[tuple[str, ...], Any] = {}
# Each is given the start and the end of any compile that the program waits for.
told_of_waits: list[Callable[[float, float], None]] = []


def _compile(
    own: Callable[..., Any], program: Any, options: Any = (), log_stream: Any = None
) -> Any:
    if not program.src:
        key = tuple([x for x in options if not x.startswith(_NO_PART_OF_THE_BUILD)])
        return _builds.get(key) or _builds.setdefault(key, own(program, options, log_stream))
    where = _choice.where if program.src.startswith(FIRST_LINE) else Where.HERE
    if where is Where.NOWHERE:
        raise NotOnDiskError
    if where is Where.IN_A_WORKER:
        with suppress(workers.FailedError):  # then any error in the source is raised below
            return workers.compile(program, options)
    start = perf_counter()
    if log_stream is None and where is Where.HERE:  # a log would tell of the header
        compiled = precompiled.compile(own, program, options)
    else:
        compiled = own(program, options, log_stream)
    for listener in told_of_waits if where is Where.HERE else ():
        listener(start, perf_counter())
    return compiled


def install() -> Callable[[], None]:
    """Returns what undoes it. Uses may nest, and may overlap on several threads."""
    global _users
    programs = sys.modules["cupy"].cuda.compiler._NVRTCProgram
    with _lock:
        if not _users:
            _originals.append(own := programs.compile)
            programs.compile = lambda *given, **named: _compile(own, *given, **named)
        _users += 1
    return partial(_remove, programs)


def _remove(programs: Any) -> None:
    global _users
    with _lock:
        _users -= 1
        if not _users:
            programs.compile = _originals.pop()


@contextmanager
def compiling(where: Where) -> Iterator[None]:
    """For this thread's kernels. A CuPy that has no such step compiles them all here."""
    try:
        remove = install()
    except AttributeError:
        yield
        return
    before, _choice.where = _choice.where, where
    try:
        yield
    finally:
        _choice.where = before
        remove()
