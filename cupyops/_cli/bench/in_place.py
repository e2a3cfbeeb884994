"""Transposes of 2 GB arrays into their own bytes."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

import cupyops

from ..._core.layout import Shape
from ..._runtime.driver import runtime
from . import data
from .suites import Values
from .timing import seconds_per_call, settle

_QUBITS = (2,) * 28
CASES: dict[str, tuple[str, Shape, Shape]] = {
    "float32 square": ("float32", (22528, 22528), (1, 0)),
    "float32 square, prime": ("float32", (22367, 22367), (1, 0)),
    "float64 square, prime": ("float64", (15809, 15809), (1, 0)),
    "float16 square": ("float16", (32000, 32000), (1, 0)),
    "float16 square, prime": ("float16", (31627, 31627), (1, 0)),
    "uint8 square": ("uint8", (44800, 44800), (1, 0)),
    "uint8 square, prime": ("uint8", (44729, 44729), (1, 0)),
    "float32 batch of 256x256": ("float32", (7630, 256, 256), (0, 2, 1)),
    "float32 batch of 100x100": ("float32", (50000, 100, 100), (0, 2, 1)),
    "complex64 qubits, outer with inner": ("complex64", _QUBITS, (27, *range(1, 27), 0)),
    "complex64 qubits, reversed": ("complex64", _QUBITS, tuple(range(27, -1, -1))),
    "other: complex64 qubits, rotated": ("complex64", _QUBITS, (*range(11, 28), *range(11))),
    "other: float32 matrix, prime": ("float32", (19997, 25013), (1, 0)),
    "other: uint8 matrix, prime": ("uint8", (39989, 50021), (1, 0)),
    "other: float32 volume, prime": ("float32", (787, 797, 809), (2, 0, 1)),
    "other: float64 tall matrix": ("float64", (83333333, 3), (1, 0)),
    "other: uint8 images to planes": ("uint8", (320, 1080, 1920, 3), (0, 3, 1, 2)),
    "other: float16 rank 6": ("float16", (23, 41, 19, 37, 53, 29), (4, 2, 5, 0, 3, 1)),
}


def _facts(dtype: str, shape: Shape, perm: Shape) -> dict[str, Any]:
    original = data.random_array(Values(shape, dtype))
    x, cuda = original.copy(), runtime().cupy.cuda
    call = partial(cupyops.transpose, x, perm, out=x.reshape([shape[axis] for axis in perm]))
    pool = cuda.MemoryPool()
    with cuda.using_allocator(pool.malloc):
        result = call()
    peak = pool.total_bytes()
    if data.differ(result, original.transpose(perm)):
        raise RuntimeError(f"cupyops gave a wrong result in place, for {shape} by {perm}")
    settle(call)
    moved = 2 * prod(shape) * np.dtype(dtype).itemsize
    return {"bytes": moved, "peak_bytes": peak, "seconds": {"cupyops": seconds_per_call(call)}}


def measure() -> dict[str, dict[str, Any]]:
    """A suite's results, in which the peak is the memory that a call takes beside its array."""
    return {name: _facts(*case) for name, case in CASES.items()}
