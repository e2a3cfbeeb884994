"""Runs NVRTC in other processes, since in one process it parses only one source at a time.

Each compiles one kernel and ends. It is a new interpreter that imports nothing of the program's, so
it does not matter how the program was started, or how it starts processes of its own.
"""

import marshal
import os
import subprocess
import sys
from threading import Lock
from typing import Any

_SCRIPT = os.path.join(os.path.dirname(__file__), "worker.py")
_FIRST_CACHING_NVRTC = 12, 9  # which would start the CUDA driver, to look in the driver's cache


class FailedError(Exception):
    """The source may be wrong, or this Python may be unable to start another."""


class StoppedError(Exception):
    """The program is ending."""


class _Running:
    def __init__(self) -> None:
        self.processes: set[subprocess.Popen[bytes]] = set()
        self.lock, self.is_stopped = Lock(), False


_running = _Running()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_running.__init__)  # type: ignore[misc]


def _start() -> "subprocess.Popen[bytes]":
    # In a frozen or embedded Python, the executable is the program itself.
    name = os.path.basename(sys.executable or "").lower()
    if getattr(sys, "frozen", False) or not name.startswith("python"):
        raise FailedError
    with _running.lock:
        if _running.is_stopped:
            raise StoppedError
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", _SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Ctrl-C is for the program, which may go on after it. In a session of its own, a
            # worker would get an equal share of a core, whatever its priority.
            process_group=0,
        )
        _running.processes.add(process)
    return process


def compile(program: Any, options: tuple[str, ...]) -> Any:
    """What CuPy's `program.compile` would give."""
    if sys.modules["cupy"].cuda.nvrtc.getVersion() >= _FIRST_CACHING_NVRTC:
        options = *options, "--no-cache"
    library = sys.modules["cuda.pathfinder"].load_nvidia_dynamic_lib("nvrtc").abs_path
    names = tuple(program.name_expressions)
    request = marshal.dumps((library, program.src, program.name, options, names, program.method))
    try:
        process = _start()
        try:
            return marshal.loads(process.communicate(request)[0])
        finally:
            _running.processes.discard(process)
    except (OSError, EOFError, ValueError, TypeError) as error:
        raise (StoppedError if _running.is_stopped else FailedError) from error


def stop() -> None:
    """Ends them all at once, and starts no more."""
    with _running.lock:
        _running.is_stopped = True
    for process in _running.processes.copy():
        process.kill()
