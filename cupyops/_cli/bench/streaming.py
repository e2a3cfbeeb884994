"""device="cuda" on 4 GiB of host data, beside NumPy and beside a plain trip through CuPy."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import cupyops

from ..._runtime.driver import runtime
from .data import random_array
from .suites import Values

OPERATIONS = ("array**2.2", "transpose")
LIBRARIES = ("cupyops", "numpy", "cupy")
_SHAPE = (32000, 33555)  # of float32; no power of two, on which NumPy's transpose is at its worst


def measure() -> dict[str, Any]:
    """operation -> library -> seconds, for a second call: the first also fills the memory pools."""
    cupy = runtime().cupy
    data = random_array(Values(_SHAPE, "float32", 0, 1)).get()
    calls: list[tuple[Callable[[Any], Any], ...]] = [
        (
            lambda x: cupyops.power(x, 2.2, device="cuda"),
            lambda x: np.power(x, 2.2),
            lambda x: cupy.power(cupy.asarray(x), 2.2).get(),
        ),
        (
            lambda x: cupyops.transpose(x, device="cuda"),
            lambda x: x.T.copy(),
            lambda x: cupy.asarray(x).T.copy().get(),
        ),
    ]
    results: dict[str, Any] = {}
    for operation, rivals in zip(OPERATIONS, calls):
        samples = []
        for library, call in zip(LIBRARIES, rivals):
            call(data)
            start = perf_counter()
            result = call(data)
            results.setdefault(operation, {})[library] = perf_counter() - start
            samples.append(result[::97, ::89].copy())
            del result
        if not np.allclose(samples[0], samples[1], 1e-6, 0):
            raise RuntimeError(f"cupyops gave a wrong result for the streamed {operation}")
    return results
