"""What small arrays and first calls cost: the size sweep, and compilation."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np

import cupyops

from ..._core.layout import Shape
from ..._runtime.driver import loaded, runtime
from .data import random_array
from .suites import Values, random_shape
from .timing import side_by_side, wait_for_device

SWEEP_BYTES = tuple(4 << 10 << step for step in range(15))  # 4 KiB to 64 MiB
OPERATIONS = ("transpose", "array**array", "array**scalar")
_COLD_CALLS: dict[str, Callable[[Any, Shape], Any]] = {
    "first transpose": cupyops.transpose,
    "first power": lambda x, _: cupyops.power(x, 2.2),
    "1000 new shapes": cupyops.transpose,
    "first correct float64 power": lambda x, _: cupyops.float_power(x, 2.2, rounding="correct"),
}
COLD_STARTS = tuple(_COLD_CALLS)


def _at_size(shape: tuple[int, int]) -> dict[str, dict[str, float]]:
    """Seconds per call on float32 arrays."""
    cupy = runtime().cupy
    x, y = (random_array(Values(shape, "float32", 0.01, 4), seed) for seed in (0, 1))
    pairs: list[tuple[Callable[[], Any], Callable[[], Any]]] = [
        (lambda: cupyops.transpose(x), lambda: x.T.copy()),
        (lambda: cupyops.power(x, y), lambda: cupy.power(x, y)),
        (lambda: cupyops.power(x, 2.2), lambda: cupy.power(x, 2.2)),
    ]
    return {
        name: dict(zip(("cupyops", "cupy"), side_by_side(*pair)))
        for name, pair in zip(OPERATIONS, pairs)
    }


def size_sweep() -> dict[str, Any]:
    """bytes -> operation -> library -> seconds. The smallest, 32x32, is all host time."""
    results = {}
    for size in SWEEP_BYTES:
        rows = 1 << ((size // 4).bit_length() - 1) // 2
        results[str(size)] = _at_size((rows, size // 4 // rows))
    return results


def changing_shapes(count: int = 1000) -> list[tuple[Shape, Shape]]:
    """Different float32 shapes of ranks 2 to 6, from 4 KB to 64 MB, each with a permutation."""
    rng = np.random.default_rng(0)
    shapes: dict[Shape, Shape] = {}
    while len(shapes) < count:
        rank = int(rng.integers(2, 7))
        shape = random_shape(rng, rank, 2 ** rng.uniform(10, 24))
        if np.prod(shape) <= 2**24:
            shapes[shape] = tuple(rng.permutation(rank).tolist())
    return list(shapes.items())


def _first_calls(name: str) -> dict[str, float]:
    buffer = runtime().cupy.asarray(np.random.default_rng(0).random(2**24, np.float32))
    shapes = changing_shapes() if name == "1000 new shapes" else [((4096, 4096), (1, 0))]
    wait_for_device(None)
    start = perf_counter()
    for shape, perm in shapes:
        x = buffer[: np.prod(shape)].reshape(shape)
        wait_for_device(_COLD_CALLS[name](x, perm))
    return {"seconds": perf_counter() - start, "kernels": len(loaded)}


def cold_starts() -> dict[str, Any]:
    """Each in a new process that has a CUDA context, and neither CuPy's cache nor NVRTC's."""
    results = {}
    for name in COLD_STARTS:
        with (
            tempfile.TemporaryDirectory() as cache,
            patch.dict(os.environ, CUPY_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1"),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            results[name] = pool.submit(_first_calls, name).result()
    return results
