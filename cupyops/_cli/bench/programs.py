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
MODES, FUSED_MODES = ("plain", "accelerated"), ("plain", "fused")
FIRST_RUNS = tuple(f"{group}, {cache} cache" for group in PROGRAMS for cache in ("empty", "warm"))
_ROUNDS = 7


def _groups() -> list[str]:
    has_torch = find_spec("torchvision") and import_module("torch").cuda.is_available()
    return [group for group in PROGRAMS if has_torch or group != "torch"]


def build(group: str, name: str, mode: str = "plain") -> Callable[[], Any]:
    function, _, size = name.partition(", ")
    make = getattr(import_module(f"{__package__}.{group}_programs"), function)
    make = cupyops.fuse(make) if mode == "fused" else make  # and so is the function inside it
    return make(size == "large") if size else make()


def _running(group: str, mode: str) -> AbstractContextManager[Any]:
    library = "torch" if group == "torch" else "cupy"
    return cupyops.accelerate(library) if mode != "plain" else nullcontext()


def _sample(result: Any) -> np.ndarray:
    array = result[0] if isinstance(result, list) else result
    values = array.reshape(-1)[:: max(int(np.prod(array.shape)) // 4096, 1)]
    return np.asarray(values.float().cpu() if hasattr(values, "cpu") else values.get(), complex)


def _warmed(group: str, name: str, mode: str) -> dict[str, Callable[[], Any]]:
    """By mode, the plain one first."""
    plain = build(group, name)
    ours = build(group, name, mode) if mode == "fused" else plain
    wanted = _sample(plain())
    with _running(group, mode):
        got = _sample(settle_accelerated(ours))
    if np.linalg.norm(got - wanted) > 1e-2 * np.linalg.norm(wanted):
        raise RuntimeError(f"the result of {name} changed when it was {mode}")
    return {"plain": plain, mode: ours}


def _compile(group: str, name: str, mode: str) -> None:
    _warmed(group, name, mode)
    release_memory()


def _seconds(group: str, name: str, mode: str) -> dict[str, float]:
    programs = _warmed(group, name, mode)
    times: dict[str, list[float]] = {own: [] for own in programs}
    for _ in range(_ROUNDS):  # alternating, to share any drift
        for own in programs:
            with _running(group, own):
                times[own].append(seconds_per_call(programs[own], batches=1))
    del programs
    release_memory()
    return {own: median(seconds) for own, seconds in times.items()}


def _measure(groups: list[str], mode: str) -> dict[str, dict[str, float]]:
    """program -> mode -> seconds for a warm run."""
    jobs = [(group, name, mode) for group in groups for name in PROGRAMS[group]]
    on_cupy = [job for job in jobs if job[0] != "torch"]
    # PyTorch's compile little, and need more memory than a worker has.
    times = in_workers(_compile, _seconds, on_cupy)
    times += [_seconds(*job) for job in jobs[len(on_cupy) :]]
    return {": ".join(job[:2]): own for job, own in zip(jobs, times)}


def measure() -> dict[str, dict[str, float]]:
    return _measure(_groups(), "accelerated")


def measure_fused() -> dict[str, dict[str, float]]:
    return _measure(["ordinary"], "fused")


def _first_run(group: str, mode: str) -> float:
    seconds = 0.0
    with _running(group, mode):
        for name in PROGRAMS[group]:
            program = build(group, name, mode)
            wait_for_device(None)
            start = perf_counter()
            wait_for_device(program())
            seconds += perf_counter() - start
    return seconds


def _use_cache(folder: str) -> None:
    os.environ.update(CUPY_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1")


def _first_runs(groups: list[str], modes: tuple[str, str]) -> dict[str, dict[str, float]]:
    """group and cache -> mode -> seconds to run each of its programs once, in a new process."""
    results: dict[str, dict[str, float]] = {}
    jobs = [(group, mode) for group in groups for mode in modes]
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


def first_runs() -> dict[str, dict[str, float]]:
    return _first_runs(_groups(), MODES)


def fused_first_runs() -> dict[str, dict[str, float]]:
    return _first_runs(["ordinary"], FUSED_MODES)
