"""Benchmarks that need no GPU."""

import numpy as np

import cupyops
from cupyops._cli.bench import data, suites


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


def _arithmetic(numbers: list[float]) -> float:
    total = 0.0
    for x in numbers:
        total += x * x - 0.5 * x
    return total


def _halved(x: float) -> float:
    return x / 2


def _with_a_call(numbers: list[float]) -> float:
    total = 0.0
    for x in numbers:
        total += _halved(x) * 2 + 1
    return total


def _comprehension(numbers: list[float]) -> float:
    return sum(x * x + 1 for x in numbers)


def _with_a_power(numbers: list[float]) -> float:
    total = 0.0
    for x in numbers:
        total += 0.5 * x**2
    return total


class NumbersUnderFuse:
    """Loops over Python's numbers, which have nothing to gain from being rewritten."""

    params = (["arithmetic", "with_a_call", "comprehension", "with_a_power"], ["fused", "plain"])
    param_names = ("loop", "mode")

    def setup(self, loop: str, mode: str) -> None:
        written = globals()[f"_{loop}"]
        self.function = cupyops.fuse(written) if mode == "fused" else written
        self.numbers = [float(n) for n in range(10_000)]

    def time_loop(self, loop: str, mode: str) -> None:
        self.function(self.numbers)
