"""A warning from CuPy's compiled code names the nearest Python frame, which a hook now is."""

import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

# On one line, so that the whole of it can be moved to another. Python runs no signal handler, which
# might call a ufunc of its own, between the two statements.
_SOURCE = "def call(hook, ufunc, a, k): hook.wants_next_call = False; return ufunc(*a, **k)"
_CALL: CodeType = compile(_SOURCE, __file__, "exec").co_consts[0]
call_past_hook = FunctionType(_CALL, globals())


@lru_cache(maxsize=1024)
def _moved(file: str, line: int) -> CodeType:
    return _CALL.replace(co_filename=file, co_firstlineno=line, co_name="<left to CuPy>")


def caller() -> Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]:
    """It calls a ufunc past the hook, from the file, line and module of the program's own call."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return FunctionType(_moved(frame.f_code.co_filename, frame.f_lineno or 1), frame.f_globals)
