"""Launches a kernel that looks inside the power's mathematics, with a thread for each input row."""

from pathlib import Path

import numpy as np

from cupyops._backends.cupy.arrays import CUPY
from cupyops._core.dtypes import DType
from cupyops._core.layout import ceil_div
from cupyops._runtime import launcher
from cupyops._runtime.driver import runtime
from cupyops._schedule.plan import Buffer, Step
from cupyops._traversals.launch import Traversal, launch_of
from cupyops._traversals.parameters import Struct

SOURCE = str(Path(__file__).with_suffix(".cu"))
_THREADS = 128


def probe(subject: str, rows: np.ndarray, outcome: DType) -> np.ndarray:
    """Each row's outcome. The subject names a struct in probes.cu."""
    cupy = runtime().cupy
    arrays = cupy.empty((len(rows), outcome.itemsize), np.uint8), cupy.asarray(rows)
    buffers = tuple(Buffer(slot, CUPY.layout(array)) for slot, array in enumerate(arrays))
    layouts, grid = [buffer.layout for buffer in buffers], ceil_div(len(rows), _THREADS)
    walk = Struct("Rows", {"count": len(rows)})
    traversal = Traversal("flat", walk, 1, {}, layouts, (16, 16), grid, _THREADS)
    launch = launch_of(traversal, SOURCE, "probe", [subject], {})
    step = Step(launch, buffers)
    kernel = launcher.Launcher(step, [0, 1], runtime().current_device())
    kernel.run([array.data.ptr for array in arrays], 0, kernel.geometry_of(step))
    return np.asarray(arrays[0].get()).view(outcome)[:, 0]
