"""Short scripts, each timed as a whole process: with empty caches, and then a second time."""

import compileall
import inspect
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from .programs import ORDINARY, SIZES

_RUN = "-m", "cupyops", "run"
COMMANDS = {"plain": (), "accelerated": _RUN, "fused": (*_RUN, "--fuse")}
RUNS = "first", "second"
LOOP = "a loop of small copies, casts and powers"  # of which only the loop itself is timed
SCRIPTS = *(f"{name}, {size}" for size in SIZES for name in ORDINARY), LOOP
NAMES = tuple(f"{run} run: {script}" for run in RUNS for script in SCRIPTS)
_SECOND_RUNS = 2  # each from the caches that the first left; the quickest counts
CORES_TO_A_PROCESS = 4

_SCRIPT = """\
from __future__ import annotations

import cupy as cp
import numpy as np


def random(*shape, dtype=np.float32):
    return cp.random.random(shape, np.float32).astype(dtype, copy=False)


{function}

program = {name}({is_large})
for _ in range(3):
    result = program()
cp.cuda.runtime.deviceSynchronize()
"""
_LOOP = """\
from time import perf_counter

import cupy as cp

x = cp.empty((8, 24, 24), "f4")
x.data.memset(0, x.nbytes)
start = perf_counter()
for _ in range(1000):
    planes = x.transpose(1, 2, 0).copy()
    doubles = planes[::2].astype("f8")
    halves = cp.ascontiguousarray(doubles.T).astype("f2")
    x[:, 0] = (planes**2.2)[0].T
cp.cuda.runtime.deviceSynchronize()
print(perf_counter() - start)
"""


def _source(script: str) -> str:
    """It does not import cupyops."""
    if script == LOOP:
        return _LOOP
    name, _, size = script.partition(", ")
    function = inspect.getsource(getattr(import_module(f"{__package__}.ordinary_programs"), name))
    return _SCRIPT.format(function=function, name=name, is_large=size == "large")


def _seconds(file: Path, mode: str, caches: Path) -> float:
    environment = os.environ | {
        "CUPY_CACHE_DIR": str(caches / "cupy"),
        "CUDA_CACHE_PATH": str(caches / "driver"),
        "PYTHONDONTWRITEBYTECODE": "",  # an installed package has its bytecode
    }
    command, start = [sys.executable, *COMMANDS[mode], str(file)], perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{file.name} failed when it was {mode}:\n{done.stderr}")
    return float(done.stdout or perf_counter() - start)


def first_run(root: Path, source: str, mode: str) -> float:
    """It leaves the script, and the caches that the run made, in a folder of their own."""
    (file := root / "program" / "script.py").parent.mkdir(parents=True)
    file.write_text(source)
    return _seconds(file, mode, root / "caches")


def _second_run(root: Path, mode: str) -> float:
    copies = (shutil.copytree(root / "caches", root / f"caches{i}") for i in range(_SECOND_RUNS))
    return min(_seconds(root / "program" / "script.py", mode, caches) for caches in copies)


def measure() -> dict[str, dict[str, float]]:
    """run and script -> mode -> seconds."""
    compileall.compile_dir(Path(__file__).parents[2], quiet=2)
    at_once = max((os.cpu_count() or 1) // CORES_TO_A_PROCESS, 1)
    with TemporaryDirectory() as name, ThreadPoolExecutor(at_once) as pool:
        # These leave the libraries' files in memory, and their bytecode on disk.
        [*pool.map(lambda mode: first_run(Path(name, mode), _source(SCRIPTS[1]), mode), COMMANDS)]
        roots = {job: Path(name, str(i)) for i, job in enumerate(product(SCRIPTS, COMMANDS))}
        firsts = pool.map(lambda job: first_run(roots[job], _source(job[0]), job[1]), roots)
        first = dict(zip(roots, firsts))
        # One at a time, since much of such a run is the driver's start, for which processes queue.
        second = {job: _second_run(root, job[1]) for job, root in roots.items()}
    return {
        f"{run} run: {script}": {mode: seconds[script, mode] for mode in COMMANDS}
        for run, seconds in zip(RUNS, (first, second))
        for script in SCRIPTS
    }
