"""Checks on arrays too large for the host to compare. They need a GPU."""

from math import prod
from typing import Any

import cupy
import numpy as np

import cupyops
from cupyops._cli.bench.data import differ, random_array
from cupyops._cli.bench.suites import Values
from cupyops._core.layout import Shape
from cupyops._core.rules.shapes import inverse
from tests.generators.policies import AT_ONCE, HEURISTIC, policy


def check_large_transpose(shape: Shape, perm: Shape, dtype: Any, step: int = 1) -> None:
    """Against CuPy's own view of the source, whose elements lie `step` apart."""
    values = Values((prod(shape) * step,), np.dtype(dtype).name)
    source = random_array(values).reshape(*shape, step)[..., 0]
    for changes in (HEURISTIC, AT_ONCE):
        with policy(**changes):
            assert not differ(cupyops.transpose(source, perm), source.transpose(perm)), (
                shape,
                perm,
            )


def check_large_power(side: int) -> None:
    """Flat, broadcast and tiled cubes of side**2 bytes, against CuPy's products."""
    x = random_array(Values((side, side), "uint8"))
    threes = cupy.full(side, 3, np.uint8)
    for base, exponent in ((x, 3), (x, threes), (x.T, 3)):
        assert not differ(cupyops.power(base, exponent, order="C"), base * base * base), side
    last = x[-1, -8:].get().astype(np.float64)
    result = cupyops.power(x, np.float16(0.5))
    assert np.array_equal(result[-1, -8:].get(), np.sqrt(last).astype(np.float16))


def check_large_reductions() -> None:
    """Of over 2**32 bytes, all ones but for a late one."""
    x = cupy.ones((66001, 66003), np.uint8)
    x[-1, -2] = 3
    with cupyops.accelerate("cupy") as use:
        found = [int(x.sum()), int(x.argmax()), int(x.sum(0)[-2]), int(x.argmax(1)[-1])]
    assert found == [x.size + 2, x.size - 2, 66003, 66001]
    assert sum(row.calls for row in use.report().taken) == len(found)


def check_in_place(shape: Shape, perm: Shape) -> float:
    """On uint32, against each element's index. Returns the workspace's share of the array."""
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    x = cupy.empty(shape, np.uint32)
    numbered = "unsigned(index) + 2654435761u * unsigned(index >> 32)"
    cupy.ElementwiseKernel("", "uint32 x", f"long long index = i; x = {numbered}")(x)
    before = pool.total_bytes()
    result = cupyops.transpose(x, perm, out=x.reshape([shape[axis] for axis in perm]))
    share = (pool.total_bytes() - before) / x.nbytes
    compare = f"long long index = i; if (x != {numbered}) wrong[0] = true"
    wrong = cupy.zeros(1, bool)
    cupy.ElementwiseKernel("uint32 x", "raw bool wrong", compare)(
        result.transpose(inverse(perm)), wrong
    )
    assert not wrong.get()[0], (shape, perm)
    del x, result
    pool.free_all_blocks()
    return float(share)
