"""Compiles kernels on other threads, for callers that have something else to run meanwhile."""

import os
from contextlib import suppress
from threading import Semaphore, Thread, main_thread

from .._plan.launch import Kernel
from .driver import compiled, runtime

_PATIENCE_SECONDS = 0.02  # enough to load a kernel that is in the disk cache

_threads: dict[tuple[Kernel, int], Thread] = {}
_turns = Semaphore(min(max((os.cpu_count() or 1) // 2, 1), 8))  # the program keeps some cores


def _compile(kernel: Kernel, device: int) -> None:
    # After an error the caller tries again, and gets it.
    with _turns, suppress(Exception):
        if main_thread().is_alive():  # an exit waits only for the compiles that have begun
            runtime().set_device(device)  # first, or CUDA would open a context on GPU 0
            runtime().ignore_captures()
            compiled(kernel, device)


def is_ready(kernel: Kernel, device: int) -> bool:
    """Whether to call `compiled` now. The first to ask starts it, and waits a moment."""
    thread = _threads.get((kernel, device))
    if thread is None:
        if not main_thread().is_alive():  # Python is exiting, and might not wait for a new thread
            return True
        # Not a daemon: a short program should still leave the kernel in the cache.
        thread = Thread(
            target=_compile, args=(kernel, device), name="cupyops-compiler", daemon=False
        )
        thread.start()
        _threads[kernel, device] = thread
        thread.join(_PATIENCE_SECONDS)
    return not thread.is_alive()


def wait_for_all() -> int:
    """Returns how many kernels have ever been asked for."""
    for thread in (threads := list(_threads.values())):
        thread.join()
    return len(threads)
