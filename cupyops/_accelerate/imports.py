"""Waits for the program to import a library, which may first read what the program has set."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _ReportingLoader:
    def __init__(self, spec: ModuleSpec, report: Callable[[], None]) -> None:
        self._spec, self._loader, self._report = spec, spec.loader, report

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert self._loader
        module.__loader__ = self._spec.loader = self._loader  # it leaves no trace
        self._loader.exec_module(module)
        self._report()


class ImportWatch:
    """Calls `report` at the end of a module's import, until it is cancelled."""

    def __init__(self, name: str, report: Callable[[], None]) -> None:
        self._name, self._report = name, report
        sys.meta_path.insert(0, self)

    def cancel(self) -> None:
        with suppress(ValueError):  # the program may have put its own finders back
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (finder.find_spec(name, path, target) for finder in later)
        if (spec := next(filter(None, found), None)) and spec.loader:
            spec.loader = _ReportingLoader(spec, self._report)  # type: ignore[assignment]
        return spec
