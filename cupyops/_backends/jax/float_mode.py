"""XLA's CPU threads flush subnormals to zero, and NumPy would too if it ran in their mode."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_C = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
_ROOM = 512  # for a fenv_t, which no platform makes so large


def current_mode() -> Any:
    mode = ctypes.create_string_buffer(_ROOM)
    _C.fegetenv(mode)
    return mode


@contextmanager
def in_mode(mode: Any) -> Iterator[None]:
    previous = current_mode()
    _C.fesetenv(mode)
    try:
        yield
    finally:
        _C.fesetenv(previous)
