"""ctypes drops an exception that a callback raises, and that may be the program's Ctrl-C."""

import ctypes
import sys
import threading
from collections.abc import Callable
from itertools import starmap
from typing import Any

_raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


def _class_that_gives(error: BaseException) -> type[BaseException]:
    """Only a class can be raised in a thread. Python calls it to get the exception."""
    if type(error) is KeyboardInterrupt:  # by that very class, Python chooses its exit status
        return KeyboardInterrupt
    return type(type(error).__name__, (type(error),), {"__new__": lambda _: error})


def raise_after_callbacks(*callbacks: Callable[..., None]) -> None:
    """From now on, what a signal handler raises in one of them is raised in the program."""
    former, codes = sys.unraisablehook, {callback.__code__ for callback in callbacks}

    def hook(dropped: Any) -> Any:
        is_ours = dropped.exc_traceback and dropped.exc_traceback.tb_frame.f_code in codes
        if not is_ours or threading.current_thread() is not threading.main_thread():
            return former(dropped)
        arguments = threading.get_ident(), _class_that_gives(dropped.exc_value)
        # Python looks for such an exception after each call that it makes, and would raise it in
        # this hook. It does not look after unpacking an iterator.
        return [*starmap(_raise_in_thread, [arguments])]

    sys.unraisablehook = hook
