"""Holds Python's signal handlers back from work that they must not interrupt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_SIGNALS = tuple(map(int, signal.valid_signals()))


@contextmanager
def signals_deferred() -> Iterator[None]:
    """The handlers of the signals that arrive meanwhile, such as Ctrl-C's, run at its end."""
    if threading.current_thread() is not threading.main_thread():  # the only one that runs any
        yield
        return
    handlers = {n: handler for n in _SIGNALS if callable(handler := signal.getsignal(n))}
    with ExitStack() as deferred, ExitStack() as replaced:

        def defer(number: int, frame: FrameType | None) -> None:
            deferred.callback(handlers[number], number, frame)

        for number, handler in handlers.items():
            replaced.callback(signal.signal, number, handler)
            signal.signal(number, defer)
        yield
