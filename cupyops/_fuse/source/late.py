"""Fuses a module of a large package once one of its functions has worked on a CuPy array.

The call that shows this goes on as written, and those after it are fused. So reductions are left
out: fused, they have other last bits, and a result must not depend on the calls before it.
"""

import gc
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..._accelerate import switch
from ..reading import quiet, written
from .modules import fused

_ON_THE_WAY = "cupy", "cupyx", "cupyops", "numpy"  # from the program's line to a hook

_waiting: set[str] = set()  # files


def wait_for_an_array(file: str) -> None:
    _waiting.add(file)
    switch.told_of_new_calls.add(_look_at_caller)


def _look_at_caller() -> None:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _ON_THE_WAY:
        frame = frame.f_back
    if frame and (file := frame.f_code.co_filename) in _waiting:
        _waiting.discard(file)
        with suppress(OSError, *quiet.NOT_COMPILED):  # it has been edited
            _fuse_functions(file, frame.f_globals)


def _fuse_functions(file: str, names: dict[str, Any]) -> None:
    """Those whose code is still just what the file compiles to."""
    source = Path(file).read_bytes()
    module = fused(source, quiet.compiled(quiet.parsed(source, file), file), is_late=True)
    rewritten = defaultdict[tuple[str, int], list[CodeType]](list)
    for code in filter(written.is_rewritten, written.all_within(module)):
        rewritten[code.co_qualname, code.co_firstlineno].append(code)
    for function in gc.get_referrers(names):
        if type(function) is FunctionType and (own := function.__code__).co_filename == file:
            for code in rewritten[own.co_qualname, own.co_firstlineno]:
                if written.are_identical(written.as_written(code), own):
                    function.__code__ = code
