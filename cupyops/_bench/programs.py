"""Whole programs, with and without accelerate()."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import cupyops

from .._runtime.driver import runtime
from .timing import seconds_per_call, wait_for_device

PROGRAMS = {
    "cupy": (
        *("patches", "fft_along_time", "image_preparation", "tomography", "tensor_contraction"),
        *("einsum", "weather_fields", "stack_and_pad", "quantum_circuit", "k_means", "tiny_loop"),
    ),
    "torch": (
        "video_preparation",
        "swin_at_batch_256",
        "swin_at_batch_1",
        "shufflenet",
        "convnext",
        "transformer_training",
        "swin_training",
        "small_powers",
    ),
}
NAMES = tuple(f"{library}: {name}" for library, names in PROGRAMS.items() for name in names)
MODES = ("plain", "accelerated")
FIRST_RUNS = tuple(
    f"{library}, {cache} cache" for library in PROGRAMS for cache in ("empty", "warm")
)
_WARM_SECONDS, _WARM_RUNS, _ROUNDS = 1.0, 12, 7


def _libraries() -> list[str]:
    usable = find_spec("torchvision") and import_module("torch").cuda.is_available()
    return ["cupy", "torch"] if usable else ["cupy"]


def _programs(library: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    module = import_module(f"{__package__}.{library}_programs")
    for name in PROGRAMS[library]:
        yield f"{library}: {name}", getattr(module, name)()


def _sample(result: Any) -> np.ndarray:
    array = result[0] if isinstance(result, list) else result
    values = array.reshape(-1)[:: max(int(np.prod(array.shape)) // 4096, 1)]
    return np.asarray(values.float().cpu() if hasattr(values, "cpu") else values.get(), complex)


def _warm(library: str, name: str, program: Callable[[], Any]) -> dict[str, float]:
    wanted = _sample(program())
    with cupyops.accelerate(library) as use:
        # Until the kernels have compiled and the plans have settled.
        runs, quiet_since, left = 0, perf_counter(), 0
        while runs < _WARM_RUNS or perf_counter() - quiet_since < _WARM_SECONDS:
            wait_for_device(program())
            compiling = sum(row.calls for row in use.report().left if "compiling" in row.reason)
            runs, quiet_since = (0, perf_counter()) if compiling > left else (runs + 1, quiet_since)
            left = compiling
        if np.linalg.norm(_sample(program()) - wanted) > 1e-2 * np.linalg.norm(wanted):
            raise RuntimeError(f"accelerate changed the result of {name}")
    times: dict[str, list[float]] = {mode: [] for mode in MODES}
    for _ in range(_ROUNDS):  # alternating, to share any drift
        for mode in MODES:
            with cupyops.accelerate(library) if mode == "accelerated" else nullcontext():
                times[mode].append(seconds_per_call(program, batches=1))
    return {mode: median(own) for mode, own in times.items()}


def measure() -> dict[str, dict[str, float]]:
    """program -> mode -> seconds for a warm run."""
    results = {}
    for library in _libraries():
        for name, program in _programs(library):
            results[name] = _warm(library, name, program)
        runtime().cupy.get_default_memory_pool().free_all_blocks()
    return results


def _first_run(library: str, mode: str) -> float:
    seconds = 0.0
    with cupyops.accelerate(library) if mode == "accelerated" else nullcontext():
        for _, program in _programs(library):
            wait_for_device(None)
            start = perf_counter()
            wait_for_device(program())
            seconds += perf_counter() - start
    return seconds


def _use_cache(folder: str) -> None:
    os.environ.update(CUPY_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1")


def first_runs() -> dict[str, dict[str, float]]:
    """library and cache -> mode -> seconds to run each of its programs once, in a new process."""
    results: dict[str, dict[str, float]] = {}
    jobs = [(library, mode) for library in _libraries() for mode in MODES]
    with tempfile.TemporaryDirectory() as caches:
        for state in ("empty", "warm"):
            # Side by side, since nearly all of the time is the host's.
            pools = [
                ProcessPoolExecutor(
                    1, multiprocessing.get_context("spawn"), _use_cache, (f"{caches}/{index}",)
                )
                for index in range(len(jobs))
            ]
            running = [pool.submit(_first_run, *job) for pool, job in zip(pools, jobs)]
            for (library, mode), future, pool in zip(jobs, running, pools):
                results.setdefault(f"{library}, {state} cache", {})[mode] = future.result()
                pool.shutdown()
    return results
