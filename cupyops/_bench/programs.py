"""Whole programs, with and without accelerate()."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import cupyops

from .._runtime import background
from .throughput import in_workers, release_memory
from .timing import seconds_per_call, settle_accelerated, wait_for_device

SIZES = ("large", "small")
ORDINARY = (
    *("spectral_solver", "stencil", "lattice_boltzmann", "n_body", "mri_step", "clustering"),
    *("attention", "climate_statistics"),
)
PROGRAMS = {
    "cupy": (
        *("patches", "fft_along_time", "image_preparation", "tomography", "tensor_contraction"),
        *("einsum", "weather_fields", "stack_and_pad", "quantum_circuit", "k_means", "tiny_loop"),
    ),
    "ordinary": tuple(f"{name}, {size}" for size in SIZES for name in ORDINARY),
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
NAMES = tuple(f"{group}: {name}" for group, names in PROGRAMS.items() for name in names)
MODES = ("plain", "accelerated")
FIRST_RUNS = tuple(f"{group}, {cache} cache" for group in PROGRAMS for cache in ("empty", "warm"))
_ROUNDS = 7


def _groups() -> list[str]:
    has_torch = find_spec("torchvision") and import_module("torch").cuda.is_available()
    return [group for group in PROGRAMS if has_torch or group != "torch"]


def build(group: str, name: str) -> Callable[[], Any]:
    function, _, size = name.partition(", ")
    make = getattr(import_module(f"{__package__}.{group}_programs"), function)
    return make(size == "large") if size else make()


def _running(group: str, mode: str) -> AbstractContextManager[Any]:
    library = "torch" if group == "torch" else "cupy"
    return cupyops.accelerate(library) if mode == "accelerated" else nullcontext()


def _sample(result: Any) -> np.ndarray:
    array = result[0] if isinstance(result, list) else result
    values = array.reshape(-1)[:: max(int(np.prod(array.shape)) // 4096, 1)]
    return np.asarray(values.float().cpu() if hasattr(values, "cpu") else values.get(), complex)


def _warmed(group: str, name: str) -> Callable[[], Any]:
    program = build(group, name)
    wanted = _sample(program())
    with _running(group, "accelerated"):
        got = _sample(settle_accelerated(program))
    if np.linalg.norm(got - wanted) > 1e-2 * np.linalg.norm(wanted):
        raise RuntimeError(f"accelerate changed the result of {name}")
    return program


def _compile(group: str, name: str) -> None:
    _warmed(group, name)
    release_memory()


def _seconds(group: str, name: str) -> dict[str, float]:
    program = _warmed(group, name)
    times: dict[str, list[float]] = {mode: [] for mode in MODES}
    for _ in range(_ROUNDS):  # alternating, to share any drift
        for mode in MODES:
            with _running(group, mode):
                times[mode].append(seconds_per_call(program, batches=1))
    del program
    release_memory()
    return {mode: median(own) for mode, own in times.items()}


def measure() -> dict[str, dict[str, float]]:
    """program -> mode -> seconds for a warm run."""
    jobs = [(group, name) for group in _groups() for name in PROGRAMS[group]]
    on_cupy = [job for job in jobs if job[0] != "torch"]
    # PyTorch's compile little, and need more memory than a worker has.
    times = in_workers(_compile, _seconds, on_cupy)
    times += [_seconds(*job) for job in jobs[len(on_cupy) :]]
    return {": ".join(job): own for job, own in zip(jobs, times)}


def _first_run(group: str, mode: str) -> float:
    seconds = 0.0
    with _running(group, mode):
        for name in PROGRAMS[group]:
            program = build(group, name)
            wait_for_device(None)
            start = perf_counter()
            wait_for_device(program())
            seconds += perf_counter() - start
    start = perf_counter()
    background.wait_for_all()  # as the process would, before it exits
    return seconds + perf_counter() - start


def _use_cache(folder: str) -> None:
    os.environ.update(CUPY_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1")


def first_runs() -> dict[str, dict[str, float]]:
    """group and cache -> mode -> seconds to run each of its programs once, in a new process."""
    results: dict[str, dict[str, float]] = {}
    jobs = [(group, mode) for group in _groups() for mode in MODES]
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
            for (group, mode), future, pool in zip(jobs, running, pools):
                results.setdefault(f"{group}, {state} cache", {})[mode] = future.result()
                pool.shutdown()
    return results
