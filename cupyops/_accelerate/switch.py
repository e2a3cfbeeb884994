"""Puts a library's hooks in place for as long as anyone wants them."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from importlib import import_module
from threading import RLock
from typing import Any, Self

from . import tally

LIBRARIES = ("cupy", "torch")

_lock = RLock()
_users = Counter[str]()
_undoings: dict[str, list[Callable[[], None]]] = {}


def _install(library: str, hooks: dict[str, Callable[[], Callable[[], None]]]) -> None:
    _undoings[library], missing = [], []
    for name, hook in hooks.items():
        try:
            _undoings[library].append(hook())
        except (AttributeError, TypeError, RuntimeError):
            missing.append(name)
    if missing:
        version = import_module(library).__version__
        listed = ", ".join(missing)
        message = f"cupyops cannot hook {listed} in {library} {version}; those calls are left"
        warnings.warn(message, RuntimeWarning, stacklevel=4)


class Acceleration:
    """What `accelerate` returns, which documents it."""

    def __init__(self, libraries: Iterable[str]) -> None:
        hooks = {name: import_module(f"{__package__}.{name}_hooks").hooks() for name in libraries}
        self._libraries: set[str] = set()
        self._start = tally.totals()
        self._end: tally.Totals | None = None
        with _lock:
            try:
                for library, own in hooks.items():
                    self._libraries.add(library)
                    _users[library] += 1
                    if _users[library] == 1:
                        _install(library, own)
            except BaseException:  # such as the warning, where warnings are errors
                self.stop()
                raise

    def stop(self) -> None:
        with _lock:
            if self._end is not None:
                return
            self._end = tally.totals()
            for library in self._libraries:
                _users[library] -= 1
                for undo in [] if _users[library] else _undoings.pop(library):
                    undo()

    def report(self) -> tally.Report:
        end = tally.totals() if self._end is None else self._end
        return tally.report_between(self._start, end, self._libraries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.stop()
