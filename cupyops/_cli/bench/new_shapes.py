"""What layouts cost that were never seen before, once their kernels are compiled."""

import gc
from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import cupyops

from ..._core.layout import Shape
from ..._runtime import cache
from ..._runtime.driver import Array, runtime
from . import data
from .suites import Case, Values
from .timing import COPY_BYTES, wait_for_device

RANKS = (16, 24)
SWEEPS = (2_000, 2_200, 20_000)
WORK = (
    *(f"a new permutation of rank {rank}" for rank in RANKS),
    *(f"a call in a second sweep over {count:,}" for count in SWEEPS),
)
LIBRARIES = ("cupyops", "cupy")
_NEW_PERMUTATIONS = 100
_TRANSPOSES: dict[str, Callable[[Array, Shape], Array]] = {
    "cupyops": cupyops.transpose,
    "cupy": lambda x, perm: x.transpose(perm).copy(),
}


def _qubits(rank: int, count: int) -> tuple[Array, list[Shape]]:
    rng = np.random.default_rng(rank)
    state = data.random_array(Values((2,) * rank, "complex64"))
    return state, [tuple(rng.permutation(rank).tolist()) for _ in range(count)]


def _until_done(transpose: Callable[[Array, Shape], Array], rank: int) -> float:
    """The median time from the call until the GPU is idle."""
    state, perms = _qubits(rank, _NEW_PERMUTATIONS)
    for perm in perms:  # compiles
        transpose(state, perm)
    cache.clear()
    times = []
    for perm in perms:
        wait_for_device(None)
        start = perf_counter()
        wait_for_device(transpose(state, perm))
        times.append(perf_counter() - start)
    return median(times)


def _second_sweep(transpose: Callable[[Array, Shape], Array], count: int) -> float:
    state, perms = _qubits(RANKS[0], count)
    cache.clear()
    for _ in range(2):
        gc.collect()  # or one full collection, of every imported library, lands in a short sweep
        wait_for_device(None)
        start = perf_counter()
        for perm in perms:
            transpose(state, perm)
        wait_for_device(None)
    return (perf_counter() - start) / count


def measure() -> dict[str, dict[str, float]]:
    """work -> library -> seconds, for complex64 arrays with every extent 2."""
    jobs = [(_until_done, rank) for rank in RANKS] + [(_second_sweep, count) for count in SWEEPS]
    return {
        name: {library: job(transpose, size) for library, transpose in _TRANSPOSES.items()}
        for name, (job, size) in zip(WORK, jobs)
    }


def first_calls(cases: Sequence[Case]) -> dict[str, dict[str, Any]]:
    """A suite's results for the first call of each case, by the GPU's own clock."""
    cuda, results = runtime().cupy.cuda, {}
    ballast = runtime().cupy.empty((2, COPY_BYTES), np.uint8)
    for case in cases:
        operands = data.views(case, data.inputs(case))
        function, arguments, keywords = data.call_of(case, operands)
        data.verify(case, operands, function(*arguments, **keywords))
        start, end, times = cuda.Event(), cuda.Event(), []
        for _ in range(3):
            cache.clear()
            for _ in range(4):  # keeps the GPU busy while the host plans
                ballast[0].data.copy_from_device_async(ballast[1].data, COPY_BYTES)
            start.record()
            function(*arguments, **keywords)
            end.record()
            end.synchronize()
            times.append(cuda.get_elapsed_time(start, end) / 1e3)
        moved = cupyops.explain(function, *arguments, **keywords).bytes_moved
        results[case.name] = {"bytes": moved, "seconds": {"cupyops": median(times)}}
    return results
