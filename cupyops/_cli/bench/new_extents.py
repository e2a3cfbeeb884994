"""What a call costs when its extent is new each time. The target is 1.3 times CuPy's time."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from random import Random
from statistics import median
from time import perf_counter
from typing import Any

import cupyops

from ..._runtime import admission, background, cache
from ..._runtime.driver import Array
from .data import random_array
from .suites import Values
from .timing import wait_for_device

_POINTS, _ROWS = Values((9000, 8), "float64"), Values((32, 4000), "float32", 0.01, 4)
_ROUNDS, _LEAST = 3, 16


def _mean(points: Array, n: int) -> Array:
    return points[:n].mean(0)


def _deviation(rows: Array, n: int) -> Array:
    return rows[:, :n].std(1)


def _differences(rows: Array, n: int) -> Array:
    x = rows[:, :n]
    return x[:, 1:] ** 2 - x[:, :-1]


def _scaled_power(rows: Array, n: int) -> Array:
    x = rows[:, :n]
    return (x / x.max()) ** 2.2


CASES: dict[str, tuple[Callable[[Array, int], Array], Values]] = {
    "points[:n].mean(0)": (_mean, _POINTS),
    "rows[:, :n].std(1)": (_deviation, _ROWS),
    "x[:, 1:] ** 2 - x[:, :-1]": (_differences, _ROWS),
    "(x / x.max()) ** 2.2": (_scaled_power, _ROWS),
}
LIBRARIES = ("accelerated", "fused", "cupy")


def _sweep(call: Callable[[int], Any], extents: list[int]) -> float:
    """It starts with no plans, and so pays for all that it needs."""
    background.wait_for_all()
    admission.refill()
    cache.clear()
    wait_for_device(None)
    start = perf_counter()
    for n in extents:
        call(n)
    wait_for_device(None)
    return (perf_counter() - start) / len(extents)


def _seconds(function: Callable[[Array, int], Array], values: Values) -> dict[str, float]:
    array, extents = random_array(values), [*range(_LEAST, max(values.shape))]
    Random(0).shuffle(extents)
    functions = dict[str, Any](zip(LIBRARIES, [function, cupyops.fuse(function), function]))
    times: dict[str, list[float]] = {library: [] for library in LIBRARIES}
    for _ in range(2 * _ROUNDS):  # the first half compiles
        for library, own in functions.items():
            with cupyops.accelerate("cupy") if library == "accelerated" else nullcontext():
                times[library].append(_sweep(partial(own, array), extents))
    return {library: median(own[_ROUNDS:]) for library, own in times.items()}


def measure() -> dict[str, dict[str, float]]:
    """case -> library -> seconds a call, over every extent once, in a random order."""
    return {name: _seconds(*case) for name, case in CASES.items()}
