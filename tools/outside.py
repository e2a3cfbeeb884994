"""Checks and times other people's programs, in stock CuPy and under cupyops."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any, TypeAlias

import cupy
import numpy as np

import cupyops
from cupyops._cli.bench.timing import settle_accelerated, wait_for_device

from .markdown import markdown

STOCK, JAX = "stock", "`jax.jit`, rewritten by hand"
ACCELERATED, FUSED = "`accelerate()`", "Fused as well"  # both of which run under accelerate()
# It gives a run's seconds and its arrays.
Run: TypeAlias = Callable[[], tuple[float, list[Any]]]

_SECONDS_IN_A_MODE, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.25, 9, 41
_SHORT_SECONDS = 0.02


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, list[Any]]:
    """The arrays are among its results and its arguments, to which it may have written."""
    wait_for_device(None)
    start = perf_counter()
    wait_for_device(result := function(*arguments))
    seconds, results = perf_counter() - start, result if type(result) is tuple else [result]
    return seconds, [x for x in (*results, *arguments) if isinstance(x, cupy.ndarray)]


def runs_of(make: Callable[..., Any], *arguments: Any) -> dict[str, Run]:
    """Each mode has a program of its own, so that no result can be compared with itself."""
    makers = {STOCK: make, ACCELERATED: make, FUSED: cupyops.fuse(make)}
    return {mode: partial(timed, own(*arguments)) for mode, own in makers.items()}


def warm_up(runs: Mapping[str, Run]) -> list[list[Any]]:
    """Returns the arrays of stock CuPy's run, and then those of each of ours."""
    wanted = runs[STOCK]()[1]
    with cupyops.accelerate("cupy"):
        ours = (run for mode, run in runs.items() if mode in (ACCELERATED, FUSED))
        return [wanted, *(settle_accelerated(run)[1] for run in ours)]


def check(name: str, runs: Mapping[str, Run], tolerance: float = 1e-6) -> None:
    """It also warms each run up. The `tolerance` is a share of each array's largest element."""
    wanted, *results = warm_up(runs)
    for got in results:
        for ours, theirs in zip(got, wanted, strict=True):
            # The last bits of powers and sums may differ, and the largest terms' set the error.
            scale = float(cupy.nanmax(abs(theirs))) if theirs.dtype.kind in "fc" else 0
            if not cupy.allclose(ours, theirs, 1e-4, tolerance * scale, equal_nan=True):
                raise RuntimeError(f"cupyops changed the result of {name}")


def warm_seconds(runs: Mapping[str, Run]) -> dict[str, float]:
    """By mode, the median. The modes take turns, to share any drift."""
    runs[STOCK]()
    once = runs[STOCK]()[0]
    rounds = min(max(int(_SECONDS_IN_A_MODE / once), _FEWEST_ROUNDS), _MOST_ROUNDS)
    times: dict[str, list[float]] = {mode: [] for mode in runs}
    for _ in range(rounds):
        for mode, run in runs.items():
            with nullcontext() if mode in (STOCK, JAX) else cupyops.accelerate("cupy"):
                # Putting the hooks in or out empties Python's caches for `ndarray`. A real
                # program refills them once, which here would count in every round.
                if once < _SHORT_SECONDS:
                    run()
                times[mode].append(run()[0])
    return {mode: median(seconds) for mode, seconds in times.items()}


def table(names: Sequence[str], times: Sequence[Mapping[str, float]]) -> str:
    """Of speed-ups, as the manual has it."""
    modes = [mode for mode in times[0] if mode != STOCK]
    columns = [[own[STOCK] / own[mode] for own in times] for mode in modes]
    ours = 1 + len([mode for mode in modes if mode != JAX])

    def row(label: str, stock: str, speed_ups: Iterable[float]) -> list[str]:
        return [label, stock, *(f"{x:.2f}" for x in speed_ups)]

    rows = [row("**geometric mean**", "", map(geometric_mean, columns))]
    rows.append(row("**worst**", "", map(min, columns)))
    for name, own, *speed_ups in sorted(zip(names, times, *columns), key=lambda x: -x[ours]):
        milliseconds = np.format_float_positional(1e3 * own[STOCK], 3, fractional=False, trim="-")
        rows.append(row(f"`{name}`", milliseconds, speed_ups))
    return markdown(["Program", "Stock CuPy, ms", *modes], rows).rstrip()
