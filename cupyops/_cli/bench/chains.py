"""power.at and power.reduce, beside NumPy, since CuPy has neither."""

from functools import partial

import numpy as np

import cupyops

from ..._runtime.driver import runtime
from .timing import seconds_per_call

CALLS = ("at, with 10^7 host indices", "reduce, of 8 rows of 2^22")
LIBRARIES = ("cupyops", "numpy")


def measure() -> dict[str, dict[str, float]]:
    """call -> library -> seconds, on float32 arrays that each library holds in its own memory."""
    rng = np.random.default_rng(0)
    rows, indices = rng.uniform(1, 1.1, (8, 2**22)).astype("f4"), rng.integers(0, 2**22, 10**7)
    results: dict[str, dict[str, float]] = {call: {} for call in CALLS}
    for name, power, x in (
        ("cupyops", cupyops.power, runtime().cupy.asarray(rows)),
        ("numpy", np.power, rows),
    ):
        calls = partial(power.at, x[0], indices, 0.99), partial(power.reduce, x)
        for label, call in zip(CALLS, calls):
            results[label][name] = seconds_per_call(call, batches=1)
    return results
