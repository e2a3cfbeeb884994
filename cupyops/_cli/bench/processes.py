"""Short scripts, each timed as a whole process: with empty caches, and then a second time."""

import compileall
import inspect
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from .programs import ORDINARY, SIZES

_RUN = "-m", "cupyops", "run"
COMMANDS = {"plain": (), "accelerated": _RUN, "fused": (*_RUN, "--fuse")}
RUNS = "first", "second"
LOOP = "a loop of small copies, casts and powers"  # of which only the loop itself is timed
SCRIPTS = *(f"{name}, {size}" for size in SIZES for name in ORDINARY), LOOP
NAMES = tuple(f"{run} run: {script}" for run in RUNS for script in SCRIPTS)
_SECOND_RUNS = 3  # each from the caches that the first left
_CORES_TO_A_PROCESS = 4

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


def _both_runs(script: str, mode: str, repeats: int = _SECOND_RUNS) -> list[float]:
    with TemporaryDirectory() as name:
        file, caches = Path(name, "program", "script.py"), Path(name, "caches")
        file.parent.mkdir()
        file.write_text(_source(script))
        first = _seconds(file, mode, caches)
        copies = [shutil.copytree(caches, f"{caches}{i}") for i in range(repeats)]
        return [first, median(map(partial(_seconds, file, mode), map(Path, copies)))]


def measure() -> dict[str, dict[str, float]]:
    """run and script -> mode -> seconds."""
    compileall.compile_dir(Path(__file__).parents[2], quiet=2)
    jobs = [*product(SCRIPTS, COMMANDS)]
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // _CORES_TO_A_PROCESS, 1)) as pool:
        # These leave the libraries' files in memory, and their bytecode on disk.
        [*pool.map(lambda mode: _both_runs(f"{ORDINARY[0]}, small", mode, 1), COMMANDS)]
        times = dict(zip(jobs, pool.map(lambda job: _both_runs(*job), jobs)))
    return {
        f"{run} run: {script}": {mode: times[script, mode][number] for mode in COMMANDS}
        for number, run in enumerate(RUNS)
        for script in SCRIPTS
    }
