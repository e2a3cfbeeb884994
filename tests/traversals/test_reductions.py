"""CuPy's reductions under accelerate()."""

import inspect
import math
import threading
from contextlib import nullcontext
from random import Random
from unittest.mock import patch

import cupy
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupyops
from cupyops._accelerate import refusals
from cupyops._accelerate.cupy import function_hooks
from cupyops._accelerate.cupy.reductions import FORTRAN_ORDER
from cupyops._backends.registry import vet
from cupyops._core.device import H100
from cupyops._core.layout import Layout, contiguous
from cupyops._graph import table
from cupyops._graph.expression import apply, expression_of, leaves_of
from cupyops._graph.reduction import Reducer, Reduction
from cupyops._runtime import admission, background, calls
from cupyops._runtime.driver import runtime
from cupyops._schedule.builder import Builder
from cupyops._schedule.plan import Buffer
from cupyops._traversals.policy import Effort, Target
from tools import exact_reductions, large

from ..conftest import EMULATED
from ..emulator.numpy_stand_ins import plans_by_numpy
from ..families import reduction_plan
from ..generators.policies import policy
from ..generators.reductions import FUNCTIONS, MANY_PASSES, LeftError, check_reduction, taken
from ..helpers import BFLOAT16, DTYPES, assert_same, gpu, host, numbers, outcome
from ..nvrtc import ptx_of_cupys

pytestmark = pytest.mark.usefixtures("tuned")

F4, NAN = np.dtype("f4"), np.nan


def reason_of(name, reason, *call):
    return reason


def plan_of(function, source, axes=None, dtype=None, effort=Effort.HEURISTIC):
    target = Target.of(H100, effort)
    return reduction_plan(function, source, axes, dtype and np.dtype(dtype), target=target)


@pytest.mark.parametrize("function", ["sum", pytest.param("argmax", marks=pytest.mark.slow)])
def test_any_axes_and_strides(function):
    with policy(**MANY_PASSES):
        fates = [check_reduction(Random(seed), function, "f8", 6000) for seed in range(40)]
    assert fates.count("taken") > 30


@pytest.mark.slow
@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_function_matches_numpy(function):
    random = Random(function)
    dtype = random.choice(["f2", "f4"] if "nan" in function else ["f4", "c8"])
    if not (function.startswith("nan") or function == "norm"):
        dtype = random.choice([dtype, random.choice(["u1", "i2"])])
    fates = [check_reduction(random, function, dtype, 6000) for _ in range(4)]
    assert fates.count("taken") > 1


@pytest.fixture
def numpy_for_reducers():
    """With no GPU nothing is then compiled, so that every function can meet every dtype."""
    with plans_by_numpy() if EMULATED else nullcontext():
        yield


@pytest.mark.usefixtures("numpy_for_reducers")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_function_means_what_numpys_does(function):
    random = Random(function)
    dtypes = ["?", "u1", "i2", "i8", "f2", "f4", "f8", "c8"] * 3 if EMULATED else ["f4"] * 3
    # CuPy skips a complex number's parts one by one, where NumPy skips the number.
    dtypes = [x for x in dtypes if x != "c8" or function not in ("nansum", "nanprod")]
    dtypes = [x for x in dtypes if x[0] in "fc" or function != "norm"]  # which CuPy would convert
    fates = [check_reduction(random, function, dtype, 300) for dtype in dtypes]
    assert fates.count("taken") > len(fates) // 5


@pytest.mark.usefixtures("numpy_for_reducers", "every_call_taken")
def test_only_the_2_norm_of_a_vector_and_the_frobenius_norm_are_sums_of_squares(monkeypatch):
    monkeypatch.setattr(cupy.linalg._norms, "_multi_svd_norm", lambda *_: "by singular values")
    matrix = np.array([[3.0, 0], [0, 4]])
    with cupyops.accelerate("cupy") as use:
        assert cupy.linalg.norm(gpu(matrix), 2) == "by singular values"
        assert not use.report().taken
        assert_same(cupy.linalg.norm(gpu(matrix)), 5.0)
        assert_same(cupy.linalg.norm(gpu(matrix), keepdims=True), [[5.0]])
        assert_same(cupy.linalg.norm(gpu([3.0, 4]), 2), 5.0)
        assert_same(cupy.linalg.norm(gpu(matrix), 2, 0), [3.0, 4])
        outcome(cupy.linalg.norm, gpu([3.0, 4]), 1)
    assert sum(row.calls for row in use.report().taken if row.operation == "norm") == 4


@pytest.mark.parametrize(
    ("function", "values", "wanted"),
    [
        ("argmax", np.float32([[0, NAN, NAN, 0]] * 3), [1] * 3),
        ("sum", np.uint8([[255, 255, 0]] * 3).view(bool), [2] * 3),
    ],
)
def test_where_cupy_has_another_answer_the_first_call_already_has_ours(function, values, wanted):
    with cupyops.accelerate("cupy") as use:
        for _ in range(4):
            assert_same(getattr(gpu(values), function)(1), wanted)
    assert not use.report().left


@pytest.mark.slow
def test_a_complex_extreme_is_the_first_nan_or_the_first_of_equals():
    rows = np.ones((3, 900), "c8")
    rows[0, [40, 41, 700]] = complex(5, NAN), complex(NAN, 1), complex(NAN, 2)
    rows[1, [300, 301, 899]] = complex(2, -0.0), 2, 2
    rows[2, 899] = 1 + 1j
    wanted = np.array([complex(5, NAN), complex(2, -0.0), 1 + 1j], "c8")
    assert_same(taken("max", gpu(rows), axis=1), wanted)
    assert_same(taken("max", gpu(rows.T.copy()), axis=0), wanted)


@pytest.mark.parametrize(
    ("function", "source", "wanted", "result"),
    [
        *[("sum", source, None, "i8") for source in "?bi"],
        ("prod", "u1", None, "u8"),
        ("sum", "i4", "i1", "i1"),
        ("sum", BFLOAT16, None, BFLOAT16),
        ("nansum", "f2", "f8", "f8"),
        ("mean", "i1", None, "f8"),
        ("mean", "f2", None, "f2"),
        ("var", "c8", None, "f4"),
        ("std", "f4", "f8", "f8"),
        ("norm", "c16", None, "f8"),
        ("ptp", "i1", None, "i1"),
        ("nanargmin", "f2", None, "i8"),
        ("all", "c8", None, "?"),
        ("count_nonzero", "u2", None, "i8"),
    ],
)
def test_the_dtype_is_cupys(function, source, wanted, result):
    plan = plan_of(function, contiguous((5, 9), np.dtype(source)), (1,), wanted)
    assert plan.result == contiguous((5,), np.dtype(result))


@pytest.mark.parametrize("size", [400_000, pytest.param(20_000_000, marks=pytest.mark.gpu)])
def test_the_error_does_not_grow(size):
    values = np.random.default_rng(0).normal(1000, 1, size).astype("f4")
    x, exact = gpu(values), values.astype("f8")
    assert abs(host(taken("mean", x)) / exact.mean() - 1) < 1e-6
    assert abs(host(taken("var", x)) / exact.var() - 1) < 1e-4


@pytest.mark.parametrize(
    "dtype",
    ["f4", *(pytest.param(x, marks=pytest.mark.slow) for x in ("f8", "c8", BFLOAT16))],
    ids=str,
)
def test_partial_results_that_overflow_give_no_nan(dtype):
    top = ml_dtypes.finfo(dtype).maxexp - 1
    large, small, inf = 2.0**top, 2.0 ** (2 - top), np.inf
    cases = {
        "sum": [
            ([large, large, -large, -large], 0),
            ([large, large, large, -large], inf),
            ([-large, -large, inf, 0], inf),
            ([small, 0, 0, 0], small * 64),
            ([inf, 0, -inf, 0], NAN),
        ],
        "mean": [([large, large, large, -large], large / 2), ([large, large, -large, -large], 0)],
        "nanmean": [([large, large, NAN, NAN], large)],
        "prod": [
            ([large, large, 0, 1], 0),
            ([large / 4, large / 4, small, small], 1),
            ([large, large, 1, 1], inf),
            ([small, small, 1, 1], 0),
            ([inf, 1, 0, 1], NAN),
        ],
    }
    if dtype == BFLOAT16:
        del cases["nanmean"]  # which is left to CuPy
    for function, own in cases.items():
        rows, wanted = zip(*own)
        got = host(taken(function, gpu(np.repeat(rows, 64, 1), dtype), axis=1))
        np.testing.assert_array_equal(got.real.astype("f8"), wanted, function)


@pytest.mark.slow
def test_a_complex_product_that_overflows_keeps_its_direction():
    """Multiplied in turn, as by NumPy, these give a NaN."""
    got = host(taken("prod", gpu(np.full((1, 129), 8 + 8j, "c8")), axis=1))
    assert got.tolist() == [complex(np.inf, np.inf)]


def test_short_floats_accumulate_in_float32():
    assert host(taken("sum", gpu(np.full(50_000, 0.25, "f2")))) == 12496  # 12,500, rounded once


def test_integers_wrap():
    values = np.array([2**62, 2**62, 2**62, 5], "i8")
    assert_same(taken("sum", gpu(values)), values.sum())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        ("argmax", [1, 0, 0, 1, 0]),
        ("nanargmax", [2, -1, 0, 1, 0]),
        ("max", [NAN, NAN, -np.inf, 3, 0.0]),
        ("nanmin", [1, NAN, -np.inf, 2, -0.0]),
        ("nanmean", [1.5, NAN, -np.inf, 8 / 3, 0.0]),
    ],
)
def test_nans_ties_and_zeros(function, wanted):
    rows = [[1, NAN, 2], [NAN] * 3, [-np.inf] * 3, [2, 3, 3], [-0.0, 0.0, -0.0]]
    got = taken(function, gpu(rows, "f4"), axis=1)
    assert_same(got, np.array(wanted, got.dtype))


def test_subnormals_are_flushed_only_where_cupy_flushes_them():
    x = gpu(np.full((3, 3), 1e-40, "f4"))
    assert host(taken("max", x, axis=1)).all()  # CUB's
    assert not host(taken("max", x, axis=0)).any()


SUBNORMALS = np.array([[0, 1, 3, 2]] * 5, "u2").view(BFLOAT16)


@pytest.mark.parametrize(
    ("function", "cupys_code"),
    [
        ("max", "max(x[0], x[1])"),
        ("any", "x[0] != bfloat16(0)"),
        pytest.param("ptp", "max(x[0], x[1])", marks=pytest.mark.slow),
        pytest.param("argmax", "x[0] >= x[1]", marks=pytest.mark.slow),
    ],
)
def test_bfloat16_subnormals_are_flushed_where_the_installed_cupy_does(function, cupys_code):
    flushes = ".ftz" in ptx_of_cupys(cupys_code, "bfloat16")
    wanted = getattr(np, function)(SUBNORMALS.astype("f4") * (not flushes), axis=1)
    assert_same(host(taken(function, gpu(SUBNORMALS), axis=1)).astype(wanted.dtype), wanted)


@pytest.mark.gpu
@pytest.mark.parametrize("function", ["max", "nanmax", "ptp", "argmax", "any", "count_nonzero"])
def test_cupy_itself_agrees_on_bfloat16_subnormals(function):
    x = gpu(SUBNORMALS)
    for axis in (None, 0, 1):
        assert_same(taken(function, x, axis=axis), host(getattr(cupy, function)(x, axis=axis)))


def prepare_powers(spec):
    """The sum and the largest of x ** y along rows, and then their product."""
    (total, product, x, y), builder = spec.operands, Builder(spec)
    operands, results = leaves_of([x.dtype, y.dtype]), leaves_of([F4, F4])
    powers = apply("power", F4, *operands)
    reduction = Reduction(
        expression_of(operands, powers, powers),
        (Reducer("sum", F4), Reducer("max", F4)),
        expression_of(results, results[0], apply("multiply", product.dtype, *results)),
    )
    inputs = [Buffer(2, x), Buffer(3, y.broadcast_to(x.shape))]
    builder.reduce(reduction, (1,), [Buffer(0, total), Buffer(1, product)], inputs)
    return builder.finish(total)


def test_reducers_share_a_pass_between_two_expressions(launches):
    x, y = numbers((7, 1001), "i2", 1, 5), numbers(1001, "u1", 0, 4)
    total, product = gpu(np.zeros((7, 1), "f4")), gpu(np.zeros((7, 1), "f8"))
    calls.run(prepare_powers, (), (total, product, gpu(x), gpu(y)), vet)
    sums = (x**y).sum(1, keepdims=True)
    assert_same(total, sums.astype("f4"))
    assert_same(product, sums * (x**y).max(1, keepdims=True).astype("f8"))
    assert len(launches) == 1


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([2, 3, 17, 128, 1001, 70_000]), min_size=1, max_size=4),
    st.sampled_from(["u1", "f2", "f4", "c16"]),
    st.sampled_from(["sum", "var", "argmax", "ptp"]),
    st.data(),
)
def test_every_plan_is_within_its_limits_and_ignores_the_effort(shape, dtype, function, data):
    while math.prod(shape) > 2**36:
        shape.pop()
    source = contiguous(tuple(shape), np.dtype(dtype))
    axes = tuple(data.draw(st.sets(st.sampled_from(range(len(shape))), min_size=1)))
    plan, other = (plan_of(function, source, axes, effort=x) for x in (min(Effort), max(Effort)))
    assert plan.workspace_bytes <= source.distinct_bytes / 16
    assert plan.next_effort is None
    assert plan.has_library_bits == (dtype == "u1" and function != "var")
    for step, same in zip(plan.steps, other.steps, strict=True):
        walk = step.launch.traversal
        assert (step.launch.kernel, walk) == (same.launch.kernel, same.launch.traversal)
        assert walk.grid < 2**31
        assert walk.threads <= 256
        assert walk.shared_bytes <= H100.shared_per_block


def test_one_result_is_spread_over_the_gpu():
    first, _ = plan_of("mean", contiguous((25_000_000, 3), F4), (0,)).steps
    assert first.launch.traversal.grid > 2 * H100.multiprocessors


def test_more_lanes_fill_the_gpu_before_a_second_launch_does():
    (only,) = plan_of("mean", contiguous((8192, 768), F4), (1,)).steps
    assert only.launch.traversal.grid > 2 * H100.multiprocessors


def test_the_passes_compile_at_once(monkeypatch):
    both, waited = threading.Barrier(2, timeout=30), []
    monkeypatch.setattr(background, "compiled", lambda *_: waited.append(both.wait()))
    monkeypatch.setattr(background, "_is_missing", lambda *_: True)
    monkeypatch.setattr(background, "loaded", {})
    assert_same(taken("sum", gpu(np.ones((400_003, 1), "f4")), axis=0), np.float32([400_003]))
    assert sorted(waited) == [0, 1]


def test_counts_widen_past_2_to_the_32():
    plan = plan_of("argmax", Layout((2**32 + 9,), (1,), np.dtype("u1")))
    assert plan.steps[0].launch.kernel.index_bits == 64
    assert all("int32, uint64," in step.launch.kernel.name for step in plan.steps)


@pytest.mark.huge
@pytest.mark.usefixtures("every_call_taken")
def test_past_2_to_the_32():
    large.check_large_reductions()


def test_threads_and_graphs_give_the_same_bits():
    x, results = gpu(numbers(100_003)), []
    with cupyops.accelerate("cupy"), patch.object(admission, "SMALL_BYTES", 0):
        threads = [threading.Thread(target=lambda: results.append(x.sum())) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        with runtime().new_stream() as stream:
            stream.begin_capture()
            results.append(x.sum())
            graph = stream.end_capture()
            for _ in range(2):
                graph.launch(stream)
            stream.synchronize()
    assert len(results) == 4
    assert len({host(result).tobytes() for result in results}) == 1


@pytest.mark.usefixtures("every_call_taken")
def test_methods_functions_and_numpy_all_arrive(launches):
    values = numbers((512, 512), "i4")
    x = gpu(values)
    with cupyops.accelerate("cupy") as use:
        for got in (x.sum(1), cupy.sum(x, axis=-1), np.sum(x, (1,)), x.sum(1, None, None, False)):
            assert_same(got, values.sum(1))
    assert [row[1:] for row in use.report().taken] == [("sum", "", 4, 4 * 512 * 8)]
    assert len(launches) == 4


def test_stopping_puts_cupys_own_back():
    def hooked():
        routines = cupy._core._routines_statistics
        return cupy.ndarray.var, cupy.linalg.norm.__code__, routines._nanmean, cupy._core.nanmax

    before, signature = hooked(), inspect.signature(cupy.linalg.norm)
    with cupyops.accelerate("cupy"):
        assert not set(hooked()) & set(before)
        assert cupy.ndarray.var.__doc__ == before[0].__doc__
        assert inspect.signature(cupy.linalg.norm) == signature
    assert hooked() == before


def test_the_hooks_have_cupys_order_of_parameters():
    """The first line of a compiled function's docstring is its signature."""
    methods = [x for x in table.FUNCTIONS.values() if x.reducing and f"ndarray.{x.name}" in x.hooks]
    assert len(methods) == 12
    for name, parse in ((row.name, row.signature) for row in methods):
        signature = getattr(cupy.ndarray, name).__doc__.partition("\n")[0]
        given = signature.partition("(self, ")[2].partition(")")[0].split(", ")
        assert [x.partition("=")[0] for x in given] == [*inspect.signature(parse).parameters]


class Subclass(cupy.ndarray):
    pass


LEFT = {
    "a subclass": (refusals.NOT_PLAIN, lambda x: x.view(type=Subclass).sum()),
    "an axis out of range": (refusals.UNUSUAL, lambda x: x.sum(3)),
    "a repeated axis": (refusals.UNUSUAL, lambda x: x.sum((0, -3))),
    "an axis twice": (refusals.UNUSUAL, lambda x: x.sum(0, axis=0)),
    "a list of axes": (refusals.UNUSUAL, lambda x: x.var([0, 1])),
    "no axes": (refusals.UNUSUAL, lambda x: x.sum(())),
    "an unknown keyword": (refusals.UNUSUAL, lambda x: x.max(dtype="f4")),
    "no elements": (refusals.UNUSUAL, lambda x: x[:0].max(0)),
    "floats to integers": (refusals.UNUSUAL, lambda x: x.sum(dtype="i4")),
    "a lost imaginary part": (refusals.UNUSUAL, lambda x: x.view("c8").sum(dtype="f4")),
    "no degrees of freedom": (refusals.UNUSUAL, lambda x: x.var(0, ddof=3)),
    "an out of another shape": (refusals.UNUSUAL, lambda x: x.sum(1, out=gpu(np.zeros(3, "f4")))),
    "an out of another dtype": (refusals.UNUSUAL, lambda x: x.sum(out=gpu(0, "i4"))),
    "an out in the array": (refusals.OVERLAP, lambda x: (y := x.view("i4")).max(0, out=y[1])),
    "Fortran order": (FORTRAN_ORDER, lambda x: x.T.sum(0)),
}


@pytest.mark.usefixtures("every_call_taken")
@pytest.mark.parametrize("name", LEFT)
def test_what_is_left_to_cupy(name, monkeypatch):
    reason, call = LEFT[name]
    monkeypatch.setattr(function_hooks, "leave", reason_of)
    with cupyops.accelerate("cupy"):
        assert call(gpu(numbers((3, 4, 6)))) == reason


@pytest.mark.parametrize("function", ["any", "all"])
@pytest.mark.parametrize(("shape", "axis"), [((), None), ((1,), None), ((3, 1), 1)])
def test_the_truth_of_single_elements(function, shape, axis, either_way):
    for start in 0, 1:
        values = np.arange(start, start + np.prod(shape, dtype=int), dtype="f4").reshape(shape)
        assert_same(taken(function, gpu(values), axis=axis), getattr(np, function)(values, axis))


def test_a_sum_into_its_own_array_has_the_bits_of_any_other():
    x = gpu(numbers((9, 6)))
    wanted = taken("sum", x, axis=0)
    assert_same(taken("sum", x, axis=0, out=x[1]), wanted)


def test_a_whole_array_is_left_to_cub_where_that_is_as_fast(monkeypatch):
    monkeypatch.setattr(function_hooks, "leave", reason_of)
    with cupyops.accelerate("cupy"):
        assert gpu(np.zeros(2**18, "f4")).sum() == function_hooks.AS_FAST


def test_a_small_sum_is_taken_at_once_so_that_its_bits_never_vary():
    with cupyops.accelerate("cupy") as use:
        assert_same(gpu(np.ones((5, 3), "f8")).sum(0), np.full(3, 5.0))
    assert not use.report().left


@pytest.mark.gpu
@pytest.mark.usefixtures("every_call_taken")
@pytest.mark.parametrize("name", LEFT)
def test_what_is_left_behaves_as_without(name):
    def run():
        result = outcome(LEFT[name][1], gpu(np.arange(72, dtype="f4").reshape(3, 4, 6)))
        return result if type(result) is tuple else (type(result), result.strides, repr(result))

    wanted = run()
    with cupyops.accelerate("cupy"):
        assert run() == wanted


@pytest.mark.gpu
@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("dtype", [x for x in DTYPES if x.name in ("int8", "float32", "complex64")])
def test_cupy_itself_agrees(function, dtype):
    """On dtypes and strides always, and on bits unless it sums or multiplies floats."""
    sums = function.endswith(("sum", "prod", "mean", "var", "std", "norm"))
    values = numbers((6, 200), dtype, 0.99, 1.01) if dtype.kind != "i" else numbers((6, 200), dtype)
    if dtype == F4 and not sums:
        values[0] *= 1e-40
    own = getattr(cupy.linalg if function == "norm" else cupy, function)
    for x in (gpu(values), gpu(values).T, gpu(values)[:, 1:], gpu(values)[0]):
        for axis in (None, 0, -1):
            wanted = own(x, axis=axis)
            try:
                got = taken(function, x, axis=axis)
            except LeftError:
                continue
            assert (got.dtype, got.strides) == (wanted.dtype, wanted.strides)
            np.testing.assert_allclose(host(got), host(wanted), 1e-3 * sums)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("function", "dtype"), [("any", "bool"), ("nanargmax", "float32"), ("ptp", "int8")]
)
def test_some_exact_reductions_have_cupys_bits(function, dtype):
    """tools.exact_reductions has them all."""
    assert exact_reductions.check(function, dtype) == "same"
