"""Inputs of the kinds that have broken other GPU libraries."""

from math import prod

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._core.layout import Layout
from cupyops._core.views import host_view
from tools.large import check_large_transpose

from ..helpers import assert_same, gpu, numbers


@pytest.mark.parametrize(
    ("base", "exponent", "dtype", "wanted"),
    [
        pytest.param(123456789, 2, "i8", 15241578750190521, id="integers through double"),
        pytest.param(0j, 0j, "c16", 1, id="complex zero to the zero"),
        pytest.param(2, 13, "f4", 8192, id="an exact power of two"),
        pytest.param(19, 2, "f8", 361, id="an exact square"),
        pytest.param(-0.0, 0.5, "f4", 0.0, id="sqrt keeps the sign of zero"),
        pytest.param(-1, 2, "f4", 1, id="a negative base under fast math"),
        pytest.param(2, -140, "f4", 2.0**-140, id="a flushed subnormal"),
    ],
)
def test_powers(base, exponent, dtype, wanted):
    for y in (exponent, gpu([exponent] * 9, dtype)):
        assert_same(cupyops.power(gpu([base] * 9, dtype), y), np.full(9, wanted, dtype))


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_a_negative_exponent_neither_hangs_nor_breaks_cuda(dtype):
    with pytest.raises(ValueError, match="negative integer powers"):
        cupyops.power(gpu([2], dtype), gpu([-1], dtype))
    assert_same(cupyops.power(gpu([2], dtype), gpu([-1], dtype), check=False), np.zeros(1, dtype))


def test_an_extent_of_one():
    x = numbers((4, 3, 5, 1))
    assert_same(cupyops.transpose(gpu(x), (1, 2, 3, 0)), x.transpose(1, 2, 3, 0))


def test_views_one_element_into_their_buffers():
    x = numbers(2 * 32 * 32 * 64 + 1, "f2")
    out = gpu(np.zeros_like(x))
    cupyops.transpose(
        gpu(x)[1:].reshape(2, 32, 32, 64), (0, 3, 1, 2), out=out[1:].reshape(2, 64, 32, 32)
    )
    wanted = x[1:].reshape(2, 32, 32, 64).transpose(0, 3, 1, 2)
    assert_same(out, np.append(np.float16(0), wanted))


# shape, permutation, dtype, step between elements, index bits, variant
HUGE = {
    "more blocks than grid y allows": ((1, 2160, 3840, 3), (0, 3, 1, 2), "f2", 1, 32, "tile"),
    "all outer axes in one grid axis": ((16, 8192, 32, 128), (0, 2, 1, 3), "f4", 1, 64, None),
    "over 2**31 elements": ((5800, 5800, 64), (2, 1, 0), "f4", 1, 64, "tile"),
    "over 2**32 elements": ((3, 2**31 + 5), (1, 0), "u1", 1, 64, "tile"),
    "a span wider than the size": ((16385, 16384), (1, 0), "f4", 2, 64, "tile"),
    "rank 28": ((2,) * 28, tuple(range(28))[::-1], "c8", 1, 64, "tile"),
    "one-byte elements": ((32768, 8192), (1, 0), "u1", 1, 32, "tile"),
}


@pytest.mark.parametrize("name", HUGE)
def test_plans_for_huge_arrays(name):
    shape, perm, dtype, step, bits, variant = HUGE[name]
    strides = tuple(
        prod(shape[axis + 1 :]) * np.dtype(dtype).itemsize * step for axis in range(len(shape))
    )
    never_read = host_view(4096, Layout(shape, strides, np.dtype(dtype)))
    plan = cupyops.explain(cupyops.transpose, never_read, perm)
    assert plan.launches[0].index_bits == bits
    assert plan.variant == (variant or plan.variant)
    assert 0 < plan.grid < 2**31
    assert plan.vector_bytes[0] == 16


@pytest.mark.huge
def test_huge_arrays():
    for shape, perm, dtype, step, *_ in HUGE.values():
        check_large_transpose(shape, perm, dtype, step)
        cupy.get_default_memory_pool().free_all_blocks()
