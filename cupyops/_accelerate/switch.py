"""Puts a library's hooks in place for as long as anyone wants them.

It imports no array library, not even NumPy: `run` starts it before the program has set them up.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from threading import RLock
from typing import Any, Self

from .._runtime import tally
from . import versions
from .imports import ImportWatch

LIBRARIES = tuple(versions.TESTED_MAJORS)

_lock = RLock()
# Each is called as a hook meets a call that the cache does not know, from within that call.
told_of_new_calls: set[Callable[[], None]] = set()


def is_disabled() -> bool:
    """Whether the user has asked for nothing to be hooked or fused, to see if a fault is ours."""
    return os.environ.get("CUPYOPS_DISABLE", "") not in ("", "0")


class _Hooks:
    """One library's, from its first use to the end of its last."""

    def __init__(self, library: str) -> None:
        self._library, self.users = library, 0
        self._installed = False
        self._undoings: list[Callable[[], None]] = []

    def start(self) -> None:
        if sys.modules.get(self._library):
            self.install()
        else:
            self._undoings.append(ImportWatch(self._library, self.install).cancel)

    def install(self) -> None:
        library = self._library
        name = f"{library} {import_module(library).__version__}"
        try:
            if why := versions.why_untested(library):
                raise RuntimeError(why)
            hooks = import_module(f"cupyops._accelerate.{library}.hooks").hooks()
        except (AttributeError, ImportError, RuntimeError) as error:
            return versions.warn(library, f"cupyops leaves {name} as it is: {error}")
        missing = {}
        with _lock:
            if self._installed or not self.users:
                return None
            self.stop()  # watching for the import
            self._installed = True
            for place, hook in hooks.items():
                try:
                    self._undoings.append(hook())
                except (AttributeError, TypeError, ValueError, RuntimeError) as error:
                    missing[place] = str(error)
        if missing:
            places, causes = ", ".join(missing), "; ".join(dict.fromkeys(missing.values()))
            message = f"cupyops cannot hook {places} in {name}, so those calls are left: {causes}"
            versions.warn(library, message)
        return None

    def stop(self) -> None:
        self._installed = False
        while self._undoings:
            self._undoings.pop()()


_hooks = {library: _Hooks(library) for library in LIBRARIES}


@contextmanager
def unhooked(library: str) -> Iterator[None]:
    """For timing the library's own calls, however many uses are open."""
    with _lock:
        _hooks[library].stop()
    try:
        yield
    finally:
        _hooks[library].install()


def _check_installed(libraries: set[str]) -> None:
    """Now, and not in the middle of a program."""
    if "torch" in libraries and not (sys.modules.get("torch") or find_spec("torch")):
        raise ModuleNotFoundError("accelerating PyTorch needs it, and it is not installed")
    if not (sys.modules.get("cupy") or find_spec("cupy")):
        from .._runtime.driver import import_cupy

        import_cupy()  # says how to install it


class Acceleration:
    """What `accelerate` returns, which documents it."""

    def __init__(self, libraries: Iterable[str]) -> None:
        self._libraries = set() if is_disabled() else set(libraries)
        if self._libraries:
            _check_installed(self._libraries)
        self._start = tally.totals()
        self._end: tally.Totals | None = None
        own = [_hooks[library] for library in sorted(self._libraries)]
        with _lock:
            for hooks in own:
                hooks.users += 1
            first = [hooks for hooks in own if hooks.users == 1]
        try:
            # Outside the lock, since it may wait for another thread's import.
            for hooks in first:
                hooks.start()
        except BaseException:  # such as the warning, where warnings are errors
            self.stop()
            raise

    def stop(self) -> None:
        with _lock:
            if self._end is not None:
                return
            self._end = tally.totals()
            for library in self._libraries:
                _hooks[library].users -= 1
                if not _hooks[library].users:
                    _hooks[library].stop()

    def report(self) -> tally.Report:
        end = tally.totals() if self._end is None else self._end
        return tally.report_between(self._start, end, self._libraries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.stop()
