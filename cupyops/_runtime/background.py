"""Compiles kernels on other threads, several at once or while the caller runs something else."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from threading import Semaphore, Thread, main_thread
from typing import Any

from .._traversals.launch import Kernel
from .driver import compiled, runtime

_PATIENCE_SECONDS = 0.02  # enough to load a kernel that is in the disk cache

_threads: dict[tuple[Kernel, int], Thread] = {}
_overdue: Thread | None = None  # the last that a caller went on without
_last_group: Thread | None = None  # the last that was started for a fused group
_turns = Semaphore()  # NVRTC parses one source at a time, and the program's own would queue


def _compile(kernel: Kernel, device: int, turn: AbstractContextManager[Any]) -> None:
    # After an error the caller tries again, and gets it.
    with turn, suppress(Exception):
        if main_thread().is_alive():  # an exit waits only for the compiles that have begun
            runtime().set_device(device)  # first, or CUDA would open a context on GPU 0
            runtime().ignore_captures()
            compiled(kernel, device)


def _start(kernel: Kernel, device: int, turn: AbstractContextManager[Any]) -> Thread:
    # Not a daemon: a short program should still leave the kernel in the cache.
    thread = Thread(
        target=_compile, args=(kernel, device, turn), name="cupyops-compiler", daemon=False
    )
    thread.start()
    _threads[kernel, device] = thread
    return thread


def compile_together(kernels: Iterable[Kernel], device: int) -> None:
    """For a caller that needs them all now, and so does not queue behind other compiles."""
    new = [kernel for kernel in dict.fromkeys(kernels) if (kernel, device) not in _threads]
    if len(new) > 1 and main_thread().is_alive():
        for thread in [_start(kernel, device, nullcontext()) for kernel in new]:
            thread.join()


def is_ready(kernel: Kernel, device: int, is_group: bool = False) -> bool:
    """Whether to call `compiled` now. The first to ask starts it, and waits a moment.

    While a fused group's kernel compiles, its operations run one by one, and need none of ours.
    """
    global _overdue, _last_group
    thread = _threads.get((kernel, device))
    if thread is None:
        if not main_thread().is_alive():  # Python is exiting, and might not wait for a new thread
            return True
        if not is_group and _last_group and _last_group.is_alive():
            return False
        thread = _start(kernel, device, _turns)
        _last_group = thread if is_group else _last_group
        if not (_overdue and _overdue.is_alive()):  # or the disk cache likely lacks this one too
            thread.join(_PATIENCE_SECONDS)
        _overdue = thread if thread.is_alive() else _overdue
    return not thread.is_alive()


def wait_for_all() -> int:
    """Returns how many kernels have ever been asked for."""
    for thread in (threads := list(_threads.values())):
        thread.join()
    return len(threads)
