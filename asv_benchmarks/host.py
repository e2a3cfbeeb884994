"""Benchmarks that need no GPU."""

import numpy as np

import cupyops
from cupyops._bench import data, suites


class Planner:
    """Planning every case of a suite, with the search that a warm call has had."""

    params = ("ttc57", "real", "random", "views", "power")
    param_names = ("suite",)

    def setup(self, suite: str) -> None:
        self.calls = [
            data.call_of(case, data.placeholders(case)) for case in suites.suites()[suite]
        ]

    def time_plan(self, suite: str) -> None:
        for function, arguments, keywords in self.calls:
            cupyops.explain(function, *arguments, **keywords)


class HostRow:
    """NumPy arrays, which cupyops checks and hands to NumPy."""

    params = ([32, 1024], ["cupyops", "numpy"])
    param_names = ("side", "library")

    def setup(self, side: int, library: str) -> None:
        self.x = np.random.default_rng(0).random((side, side), np.float32)

    def time_power(self, side: int, library: str) -> None:
        (cupyops.power if library == "cupyops" else np.power)(self.x, 2.2)

    def time_transpose(self, side: int, library: str) -> None:
        cupyops.transpose(self.x) if library == "cupyops" else self.x.T.copy()
