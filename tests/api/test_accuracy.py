"""A quick, seeded part of what tools/accuracy.py measures."""

import math

import ml_dtypes
import numpy as np
import pytest

import cupyops
from tools import brackets, make_tables, oracle, samples

from ..helpers import BFLOAT16, COMPLEXES, INTEGERS, REALS, ROOT, assert_same, gpu, host

METHODS = [
    ("f2", "faithful", 0.5),
    (BFLOAT16, "faithful", 0.5),
    ("f4", "faithful", 0.65),
    ("f4", "correct", 0.5),
    ("f8", "faithful", 0.55),
    ("f8", "correct", 0.5),
]
each_method = pytest.mark.parametrize(("dtype", "rounding", "bound"), METHODS, ids=str)


def assert_within(bound, x, y, rounding):
    result = host(cupyops.power(gpu(x), gpu(y) if y.ndim else y, rounding=rounding))
    score, y = oracle.Score(), np.broadcast_to(y, x.shape).copy()
    (oracle.judge_double if x.dtype == "f8" else oracle.judge_narrow)(score, x, y, result)
    assert score.count == x.size
    assert score.worst_subnormal < 1
    assert score.misrounded == 0 if bound == 0.5 else score.worst_normal <= bound


@each_method
def test_random_pairs(dtype, rounding, bound):
    count = 24_000 if dtype == "f8" else 800_000
    assert_within(bound, *samples.testing_pairs(np.random.default_rng(0), dtype, count), rounding)


@each_method
@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1, 1, 2.2, 1e4])
def test_scalar_exponents(dtype, rounding, bound, exponent):
    if np.dtype(dtype).itemsize == 2:
        x = np.arange(2**16, dtype="u2").view(dtype)
    else:
        x = samples.testing_pairs(np.random.default_rng(1), dtype, 2000)[0]
    assert_within(bound, x, np.dtype(dtype).type(exponent), rounding)


@pytest.mark.parametrize("exponent", [-17, -16, -7, -2, -1, 0, 1, 2, 3, 7, 15, 16, 17])
def test_small_whole_exponents_have_the_same_bits_in_every_form(exponent):
    rng = np.random.default_rng(abs(exponent))
    x = np.ldexp(rng.uniform(-2, 2, 4000), rng.integers(-150, 127, 4000) // max(abs(exponent), 1))
    x = np.concatenate([x, [0, -0.0, np.inf, np.nan, 2**24 - 1]]).astype("f4")
    assert_within(0.65, x, np.float32(exponent), "faithful")
    wanted, y = host(cupyops.power(gpu(x), exponent)), np.full_like(x, exponent)
    assert_same(cupyops.power(gpu(x), gpu(y)), wanted)
    y[::2] = 2.2  # so that each vector takes both methods
    assert_same(host(cupyops.power(gpu(x), gpu(y)))[1::2], wanted[1::2])
    assert_same(host(cupyops.power(gpu(x)[:, None], gpu(y[:8])))[:, 1], wanted)


@each_method
def test_exact_results_are_exact_and_ties_go_to_even(dtype, rounding, bound):
    bits = ml_dtypes.finfo(dtype).nmant + 1 + (bound == 0.5)
    x, y = samples.exact_pairs(bits, dtype)
    assert_within(0.5, x[:: 1 + len(x) // 8000], y[:: 1 + len(x) // 8000], rounding)


@pytest.mark.parametrize(("dtype", "rounding", "bound"), METHODS[2:], ids=str)
def test_published_hard_cases(dtype, rounding, bound):
    path = ROOT.parent / "shared" / "cases" / f"hard_powers_{np.dtype(dtype)}.csv"
    if not path.exists():
        pytest.skip("CORE-MATH's cases are not part of the project")
    x, y, _ = samples.hard_cases(path)
    assert_within(bound, x.astype(dtype), y.astype(dtype), rounding)


def test_results_very_near_a_boundary():
    # Simple powers of bases a few ulp from 1 come as near as 2**-49 to a float32 tie.
    steps = np.arange(1, 400, 2)
    x = np.concatenate([1 + steps * 2.0**-23, 1 - steps * 2.0**-24]).astype("f4")
    for exponent in (0.5, -0.5, 1.5, 0.25, -1):
        assert_within(0.5, x, np.full_like(x, exponent), "correct")


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16], ids=str)
def test_no_conforming_gpu_misrounds_16_bits(dtype):
    # The first needs room for the rounding of a bracket's ends. The next two make subnormal ties.
    chosen = [float.fromhex("-0x1.7f4p-2"), -134, 67, 2.2, 0, 1e-7, -60_000]
    exponents = np.array([*chosen, *np.random.default_rng(0).uniform(-9, 9, 9)]).astype(dtype)
    assert brackets.judge(exponents) == (0, 0)


def c99_power(x, y):
    """The special cases of C99 F.9.4.4, which the array API standard repeats. None if ordinary."""
    odd = math.isfinite(y) and y % 2 == 1
    if y == 0 or x == 1 or (x == -1 and math.isinf(y)):
        return 1.0
    if math.isnan(x) or math.isnan(y):
        return math.nan
    if math.isinf(y):
        return math.inf if (abs(x) > 1) == (y > 0) else 0.0
    if x == 0 or math.isinf(x):
        return math.copysign(math.inf if (x == 0) == (y < 0) else 0.0, x if odd else 1)
    if x < 0 and not y.is_integer():
        return math.nan
    return (-1.0 if odd else 1.0) if x == -1 else None


@each_method
def test_special_values_in_every_form(dtype, rounding, bound):
    limits = ml_dtypes.finfo(dtype)
    largest_odd = 2.0 ** (limits.nmant + 1) - 1
    sizes = [
        0,
        limits.smallest_subnormal,
        0.25,
        0.5,
        1,
        1.5,
        2,
        3,
        largest_odd,
        limits.max,
        np.inf,
        np.nan,
    ]
    values = np.array([sign * float(size) for size in sizes for sign in (1, -1)]).astype(dtype)
    table = np.array([[c99_power(float(x), float(y)) for x in values] for y in values])
    special = np.not_equal(table, None)
    x, y = (np.ascontiguousarray(grid) for grid in np.meshgrid(values, values))
    forms = [
        host(cupyops.power(gpu(x), gpu(y), rounding=rounding)),
        np.array([host(cupyops.power(gpu(values), float(y), rounding=rounding)) for y in values]),
        np.array([host(cupyops.power(float(x), gpu(values), rounding=rounding)) for x in values]).T,
    ]
    for result in forms:
        assert_same(result[special], table[special].astype(float).astype(dtype))
        assert_same(result, forms[0])
    assert_within(bound, x.ravel(), y.ravel(), rounding)


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_subnormal_operands_and_results_are_kept(dtype):
    limits = ml_dtypes.finfo(dtype)
    lowest, tiny = limits.minexp - limits.nmant, float(limits.smallest_subnormal)
    x, y = [2, tiny, 3 * tiny, 2.0 ** -(-lowest // 2)], [lowest, 1, 1, 2]
    wanted = [tiny, tiny, 3 * tiny, x[3] ** 2]
    assert_same(cupyops.power(gpu(x, dtype), gpu(y, dtype)), np.array(wanted, dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_wrap_exactly(dtype):
    x, y = samples.integer_pairs(np.random.default_rng(0), dtype, 3000)
    assert_same(cupyops.power(gpu(x), gpu(y)), samples.wrapped_powers(x, y))


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
class TestComplex:
    def test_no_less_accurate_than_numpy(self, dtype):
        z, w = samples.complex_pairs(np.random.default_rng(0), dtype, 1500)
        ours, theirs = oracle.complex_errors(z, w, host(cupyops.power(gpu(z), gpu(w))), z**w)
        assert ours.mean() <= theirs.mean()
        assert ours.max() <= (0.51 if dtype == "c8" else theirs.max())

    def test_real_valued_bases(self, dtype):
        z, w = samples.complex_pairs(np.random.default_rng(1), dtype, 600)
        z.real, z.imag, w.imag[::2] = np.copysign(abs(z), z.real), 0, 0
        ours, theirs = oracle.complex_errors(z, w, host(cupyops.power(gpu(z), gpu(w))), z**w)
        assert ours.mean() <= theirs.mean()
        assert ours.max() <= (0.51 if dtype == "c8" else theirs.max())

    def test_special_values_are_numpys(self, dtype):
        parts = [0, -0.0, 1, -1, 0.5, 2, -3, np.inf, -np.inf, np.nan]
        values = np.array([complex(a, b) for a in parts for b in parts], dtype)
        z, w = (grid.ravel() for grid in np.meshgrid(values, values))
        with np.errstate(all="ignore"):
            wanted = z**w
        result = host(cupyops.power(gpu(z), gpu(w)))
        finite = np.isfinite(wanted)
        np.testing.assert_allclose(result[finite], wanted[finite], 64 * np.finfo(dtype).eps)
        np.testing.assert_array_equal(
            result[~finite].view(z.real.dtype), wanted[~finite].view(z.real.dtype)
        )

    def test_exact_results(self, dtype):
        tiny = float(np.finfo(dtype).smallest_subnormal)
        z, w = [1j, 1 + 1j, 2j, 4, 2, tiny * 1j], [2, 98, -3, 0.5, math.log2(tiny), 1]
        wanted = np.array([-1, 2**49 * 1j, 0.125j, 2, tiny, tiny * 1j], dtype)
        np.testing.assert_array_equal(host(cupyops.power(gpu(z, dtype), gpu(w, dtype))), wanted)

    def test_moduli_whose_squares_leave_the_range(self, dtype):
        limits = np.finfo(dtype)
        z = np.array([limits.max * (0.9 + 0.9j), limits.smallest_subnormal * (3 - 4j)], dtype)
        w = np.full(2, 0.5, dtype)
        assert next(oracle.complex_errors(z, w, host(cupyops.power(gpu(z), gpu(w))))).max() < 2


def test_tables_match_their_generator():
    assert make_tables.TARGET.read_text() == make_tables.header()


def test_the_oracle_notices_errors():
    x, y = np.full(4, 3, "f4"), np.array([2, 2, 2, 2], "f4")
    for wrong, worst in [(np.nextafter(np.float32(9), 10), 1), (-9, np.inf), (np.nan, np.inf)]:
        score = oracle.Score()
        oracle.judge_narrow(score, x, y, np.array([9, 9, 9, wrong], "f4"))
        assert (score.misrounded, score.worst_normal) == (1, worst)


def test_a_complex64_square_root_is_accurate_in_each_part():
    parts = np.array([1e-40, 1e-20, 0.3, 7, 24, 1e20, 3e38], "f4")
    parts = np.concatenate([parts, -parts])
    z = np.empty((len(parts), len(parts) + 2), "c8")
    z.real, z.imag = parts[:, None], [*parts, 0.0, -0.0]
    assert_same(cupyops.power(gpu(z), 0.5), np.sqrt(z.astype("c16")).astype("c8"))
