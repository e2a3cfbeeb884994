"""The variance's error and range, in every way that its batches are walked and combined."""

import numpy as np
import pytest

import cupyops

from ..generators.policies import policy
from ..generators.reductions import MANY_PASSES, taken
from ..helpers import gpu, host

pytestmark = pytest.mark.usefixtures("every_call_taken", "either_way")
slow = pytest.mark.slow
FAR_FROM_ZERO = {"f4": (300, 0.1), "f8": (1.7e9, 0.01), "c8": (4000 - 300j, 0.1)}
WALKS = [((64, 512), 0), ((6, 8192), 1), pytest.param((40_001,), None, marks=slow)]


def far_from_zero(shape, dtype):
    centre, spread = FAR_FROM_ZERO[dtype]
    return (centre + spread * np.random.default_rng(0).standard_normal(shape)).astype(dtype)


def error_of(got, function, values, **keywords):
    """In units of the dtype's epsilon."""
    wide = values.astype(np.result_type(values, np.longdouble))
    wanted = getattr(np, function)(wide - np.nanmean(wide), **keywords)
    return abs(host(got) / wanted - 1).max() / np.finfo(got.dtype).eps


@pytest.mark.parametrize("dtype", ["f4", "f8", pytest.param("c8", marks=slow)])
@pytest.mark.parametrize(("shape", "axis"), WALKS)
def test_data_far_from_zero_loses_no_digits(shape, axis, dtype):
    values = far_from_zero(shape, dtype)
    assert error_of(taken("var", gpu(values), axis=axis), "var", values, axis=axis) < 8


@slow
def test_nor_with_nans_an_outlier_first_and_many_passes():
    values = far_from_zero((20_000, 3), "f4")
    values[np.random.default_rng(1).random(values.shape) < [0.999, 0.3, 0]] = np.nan
    values[0, 2] = -1e6
    with policy(**MANY_PASSES):
        got = taken("nanvar", gpu(values), axis=0, ddof=1)
    assert error_of(got, "nanvar", values, axis=0, ddof=1) < 8


@slow
def test_nor_in_a_fused_sweep():
    @cupyops.fuse
    def spread(x):
        return x * 0 + x.var(1, keepdims=True)

    values = far_from_zero((5, 4096), "f4")
    assert error_of(spread(gpu(values))[:, 0], "var", values, axis=1) < 8


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FAR_FROM_ZERO)
@pytest.mark.parametrize("function", ["var", "std", "nanvar"])
def test_large_arrays(function, dtype):
    for shape in (64, 8192), (8192, 64), (1_000_003, 3), (3, 1_000_003):
        values = far_from_zero(shape, dtype)
        for axis in 0, 1, None:
            got = taken(function, gpu(values), axis=axis)
            if host(got).all():  # three values may be equal
                assert error_of(got, function, values, axis=axis) < 16, (shape, axis)


def extremes(dtype):
    """Rows, each with its variance."""
    largest, smallest = np.finfo(dtype).max, np.finfo(dtype).smallest_normal
    root, tiny = 0.99 * np.sqrt(largest), np.sqrt(smallest)
    return [
        ([-largest, 0, 0, 0], np.inf),
        ([largest, -largest] * 2, np.inf),
        ([largest] * 4, 0),
        ([root, -root] * 2, root * root),
        ([tiny, -tiny] * 2, smallest),
        ([np.inf, 0, 0, 0], np.nan),
        ([0, 0, 0, -np.inf], np.nan),
        ([0, np.nan, 0, 0], np.nan),
    ]


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=slow)])
@pytest.mark.parametrize("repeats", [1, 250])
def test_it_overflows_only_if_the_variance_does_and_is_nan_only_for_infinities(dtype, repeats):
    rows, wanted = zip(*extremes(dtype))
    for values in np.tile(rows, repeats), np.repeat(rows, repeats, 1):
        got = host(taken("var", gpu(values, dtype), axis=1))
        np.testing.assert_allclose(got, wanted, 16 * np.finfo(dtype).eps)


def test_a_deviation_whose_squares_overflow_their_sum():
    values = np.tile(np.float32([1e18, -1e18, np.nan]), 500)
    assert host(taken("nanstd", gpu(values))) == pytest.approx(1e18, rel=1e-6)


@pytest.mark.parametrize("ddof", [0, 1, 3])
def test_ddof(ddof):
    values = np.array([[1, 2, 3, 6], [0, 0, 0, 8]], "f4")
    got = host(taken("var", gpu(values), axis=1, ddof=ddof))
    np.testing.assert_allclose(got, np.array([14, 48]) / (4 - ddof), 3e-7)


def test_equal_values_have_no_variance():
    for value in (0.1, 1e30):
        assert host(taken("var", gpu(np.full(1003, value, "f4")))) == 0


@pytest.mark.parametrize(("dtype", "value"), [("i1", -128), ("u2", 65535)])
def test_the_variance_of_short_integers_is_exact(dtype, value):
    values = np.full(70_001, value, dtype)
    values[5] ^= 1
    assert host(taken("var", gpu(values))) == pytest.approx(70_000 / 70_001**2, rel=1e-15, abs=0)
