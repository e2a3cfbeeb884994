"""Compiles kernels several at once, or while the caller runs something else."""

import atexit
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from threading import Semaphore, Thread, main_thread
from typing import Any

from .._traversals.launch import Kernel
from .driver import compiled, loaded, runtime
from .nvrtc import workers
from .nvrtc.hook import NotOnDiskError, Where

MAX_WORKERS = 4  # each takes a core, and some hundreds of megabytes
IS_ENABLED = True  # tests turn it off, to have a call wait for the kernel that it settles on

_threads: dict[tuple[Kernel, int], Thread] = {}
_turns = Semaphore(max(1, min((os.cpu_count() or 1) - 1, MAX_WORKERS)))

# It runs before the driver's own handler, which then has no compile to wait for.
atexit.register(workers.stop)


def _compile(kernel: Kernel, device: int, where: Where, turn: AbstractContextManager[Any]) -> None:
    # After an error the caller tries again, and gets it.
    with turn, suppress(Exception):
        if main_thread().is_alive():
            runtime().set_device(device)  # first, or CUDA would open a context on GPU 0
            runtime().ignore_captures()
            compiled(kernel, device, where)


def _start(kernel: Kernel, device: int, where: Where, turn: AbstractContextManager[Any]) -> Thread:
    arguments = kernel, device, where, turn
    thread = Thread(target=_compile, args=arguments, name="cupyops-compiler", daemon=True)
    thread.start()
    return thread


def _is_missing(kernel: Kernel, device: int) -> bool:
    """If the disk cache has it, it is loaded now."""
    try:
        compiled(kernel, device, Where.NOWHERE)
    except Exception as error:  # the caller gets any other when it tries again
        return isinstance(error, NotOnDiskError)
    return False


def compile_together(kernels: Iterable[Kernel], device: int) -> None:
    """For a caller that needs them all now, and so does not queue behind other compiles."""
    new = [kernel for kernel in dict.fromkeys(kernels) if (kernel, device) not in loaded]
    if len(new) > 1 and main_thread().is_alive():
        missing = [kernel for kernel in new if _is_missing(kernel, device)]
        for thread in [_start(kernel, device, Where.HERE, nullcontext()) for kernel in missing]:
            thread.join()


def is_ready(kernel: Kernel, device: int) -> bool:
    """Whether to call `compiled` now. If the disk lacks it, the first to ask starts a worker."""
    if not (IS_ENABLED and main_thread().is_alive()):  # as it exits, Python may start no thread
        return True
    if thread := _threads.get((kernel, device)):
        return not thread.is_alive()
    if is_missing := _is_missing(kernel, device):
        _threads[kernel, device] = _start(kernel, device, Where.IN_A_WORKER, _turns)
    return not is_missing


def wait_for_all() -> int:
    """Returns how many kernels are loaded."""
    for thread in list(_threads.values()):
        thread.join()
    return len(loaded)
