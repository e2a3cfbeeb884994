"""Reads a GPU's newest results from asv's files."""

import ast
import json
from collections.abc import Iterator
from itertools import product
from typing import Any

from asv_benchmarks import gpu
from cupyops._cli.bench import suites
from cupyops._cli.bench.report import Table

from .record import RESULTS, is_figure


class Recorded:
    def __init__(self, gpu_name: str = "H100", with_peers: bool = True) -> None:
        paths = RESULTS.glob(f"*{gpu_name}*/*-existing.json")
        runs = (json.loads(path.read_text()) for path in paths)
        kept = (run for run in runs if {"torch", "jax"} <= run["params"].keys() or not with_peers)
        self._newest_first = sorted(kept, key=lambda run: run["date"], reverse=True)

    @property
    def facts(self) -> dict[str, str]:
        """The GPU and the libraries' versions."""
        return dict(self._newest_first[0]["params"])

    def _entries(self, benchmark: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each commit that measured it, newest first. A run may have only some parts."""
        for run in self._newest_first:
            for name, row in run["results"].items():
                if name.startswith(f"gpu.{benchmark}."):
                    yield run["commit_hash"][:8], dict(zip(run["result_columns"], row))

    def _find(self, benchmark: str) -> tuple[str, dict[str, Any]]:
        if newest := next(self._entries(benchmark), None):
            return newest
        raise LookupError(f"no recorded run has {benchmark}")

    def commit(self, benchmark: str) -> str:
        return self._find(benchmark)[0]

    def values(self, benchmark: str) -> dict[tuple[Any, ...], float]:
        _, entry = self._find(benchmark)
        keys = product(*(map(ast.literal_eval, axis) for axis in entry["params"]))
        return {key: value for key, value in zip(keys, entry["result"]) if is_figure(value)}

    def table(self, benchmark: str) -> Table:
        rows: Table = {}
        for (row, library), value in self.values(benchmark).items():
            rows.setdefault(row, {})[library] = value
        return rows

    def copy_rate(self) -> float:
        """In bytes a second, from the time of a copy that moves as much as a known case."""
        case = suites.suites()["ttc57"][0]
        assert isinstance(case, suites.TransposeCase)
        moved = 2 * case.source.placeholder().nbytes
        return moved / self.values("TransposeTtc57")[case.name, "copy"]

    def survey(self) -> dict[tuple[Any, ...], float]:
        """(arrays, summary, library) -> percent of a flat copy."""
        return {key: 100 / time for key, time in self.values("Survey").items()}

    def _suites(self) -> dict[str, str]:
        """Those that were measured, with their benchmarks' names."""
        names = {kind.suite: kind.__name__ for kind in gpu._Suite.__subclasses__()}
        return {suite: name for suite, name in names.items() if any(self._entries(name))}

    def suite_commits(self) -> dict[str, str]:
        return {suite: self.commit(name) for suite, name in self._suites().items()}

    def speeds(self) -> dict[str, Table]:
        """suite -> case -> library -> percent of the memory limit."""
        return {
            suite: {
                case: {name: 100 * times["copy"] / t for name, t in times.items() if name != "copy"}
                for case, times in self.table(benchmark).items()
            }
            for suite, benchmark in self._suites().items()
        }
