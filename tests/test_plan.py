from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupyops
from cupyops._bench import data, latency, suites
from cupyops._cuda import runtime
from cupyops._plan import parameters, tuning
from cupyops._plan.copy import plan_copy
from cupyops._plan.layout import H100, Device, contiguous, simplify
from cupyops._run import power, transpose
from tools.cases import check_power, check_transpose

from .helpers import assert_same, gpu, numbers

TURING = Device(40, 48 << 10, 64 << 10, 4 << 20)


def plan_of(shape, perm, dtype="f4", device=H100):
    view = contiguous(shape, np.dtype(dtype)).take(perm)
    return plan_copy(contiguous(view.shape, view.dtype), view, device)


def test_axes_are_dropped_and_merged():
    view = contiguous((2, 1, 3, 4, 5), np.dtype("f4")).take((3, 4, 1, 0, 2))
    out, source = simplify([contiguous(view.shape, view.dtype), view])
    assert (out.shape, out.strides, source.strides) == ((6, 20), (4, 24), (80, 4))


@pytest.mark.parametrize(
    ("shape", "perm", "variant"),
    [
        ((1, 999, 999), (1, 0, 2), "flat"),
        ((100, 100, 1024), (1, 0, 2), "rows"),
        ((999, 999), (1, 0), "tile"),
        ((9, 9), (1, 0), "gather"),
        ((0, 9), (1, 0), "none"),
    ],
)
def test_variants(shape, perm, variant):
    assert plan_of(shape, perm).variant == variant


def test_hopeless_strides_are_gathered():
    assert (
        cupyops.explain(cupyops.transpose, np.empty((999, 9999), "f4")[:, ::50]).variant == "gather"
    )


@pytest.mark.parametrize("device", [H100, TURING, Device(8, 24 << 10, 32 << 10, 1 << 20)])
def test_tiles_fit_the_device_and_are_mostly_data(device):
    for shape, perm in latency.changing_shapes(150):
        plan = plan_of(shape, perm, device=device)
        if plan.variant == "tile":
            assert plan._launch.shared_bytes <= device.shared_per_block
            assert plan.grid * plan.tile[0] * plan.tile[1] <= 2 * np.prod(plan.axes)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
@pytest.mark.parametrize(
    ("shape", "perm"),
    [
        ((0, 224, 224, 3), (0, 3, 1, 2)),
        ((4, 0, 12, 64), (0, 2, 1, 3)),
        ((4, 0, 12, 64), (0, 2, 3, 1)),
        ((64, 50, 0), (1, 0, 2)),
    ],
)
def test_sweeping_an_axis_compiles_few_kernels(shape, perm, dtype):
    shapes = (tuple(extent or n for extent in shape) for n in (*range(1, 70), *range(70, 513, 13)))
    assert len({plan_of(swept, perm, dtype)._launch.kernel for swept in shapes}) <= 8


@pytest.mark.parametrize("channels", [220, 242, 305])
def test_a_tile_whose_bank_conflicts_would_set_the_time_is_passed_over(channels):
    # As one long row, with an even count of pixels, each read of these bytes conflicts four ways.
    assert plan_of((channels, 800_006), (1, 0), "u1").tile[0] > 1


def test_caches_are_bounded():
    for cache in (
        power._prepare,
        power._scalar_argument,
        transpose._prepare,
        transpose._plan_masked_copy,
        runtime.compiled,
    ):
        assert 0 < cache.cache_info().maxsize <= 4096


@given(st.sampled_from([32, 64]), st.data())
def test_division_by_multiplying_is_exact(bits, data):
    divisor, n = (
        data.draw(st.integers(1, 2 ** (bits - 1) - 1)),
        data.draw(st.integers(0, 2 ** (bits - 1) - 1)),
    )
    sized = contiguous((2 ** (bits - 24),), np.dtype("u1"))
    packed = parameters.pack([parameters.Struct("", [parameters.Divisor(divisor)])], [sized])
    magic, shift = np.frombuffer(packed.data, f"u{bits // 8}").tolist()
    for dividend in (n, max(n - n % divisor - 1, 0), n - n % divisor):
        assert (2 * dividend * magic) >> bits >> shift == dividend // divisor


def test_wide_indices_give_the_same_results(monkeypatch, launches):
    monkeypatch.setattr(parameters, "_NARROW_INDEX_LIMIT", 0)
    for seed in range(25):
        check_transpose(Random(seed), ("i2", "i2"))
        check_power(Random(seed), ("i4", "i4", "i4"), masks=False)
    assert any("Tile<" in name for name in launches)


def test_blocks_regrouped_for_a_small_cache_give_the_same_results(monkeypatch, launches):
    monkeypatch.setattr(tuning, "USABLE_L2", 0.001)
    monkeypatch.setattr(tuning, "GROUP_OF_REACH", 0.7)
    for shape in [(1101, 203), (5, 301, 3, 103), (997, 7, 53)]:
        x = numbers(shape)
        assert_same(cupyops.transpose(gpu(x)), x.T)


def test_explain_shows_the_plan_that_runs(launches):
    x = gpu(np.ones((300, 200), "f4"))
    plan = cupyops.explain(cupyops.transpose, x, perm=(1, 0))
    assert not launches
    cupyops.transpose(x)
    assert (plan.axes, plan.bytes_moved) == ((200, 300), 480_000)
    for text in (
        launches[0],
        "tile",
        "200 x 300",
        "16-byte loads",
        f"{plan.grid} blocks",
        "480,000",
    ):
        assert text in str(plan)


def test_explain_covers_the_namespace():
    x = np.empty((300, 200), "f4")
    assert cupyops.explain(cupyops.power, x, x[0]).bytes_moved == 480_800
    assert cupyops.explain(cupyops.float_power, x, 2).bytes_moved == 720_000
    assert cupyops.explain(cupyops.ascontiguousarray, x).variant == "none"
    assert cupyops.explain(cupyops.transpose, x, copy=False).variant == "none"
    assert cupyops.explain(cupyops.copyto, x, x[0]).variant == "rows"
    for function in (cupyops.asfortranarray, cupyops.matrix_transpose, cupyops.permute_dims):
        assert cupyops.explain(function, x).variant == "tile"
    with pytest.raises(TypeError, match="cupyops' own"):
        cupyops.explain(np.transpose, x)


@pytest.mark.parametrize("suite", ["ttc57", "real", "random", "views", "power", "modes", "data"])
def test_every_benchmark_case_has_a_vectorised_plan(suite):
    for case in suites.suites()[suite]:
        function, arguments, keywords = data.call_of(case, data.placeholders(case))
        assert max(cupyops.explain(function, *arguments, **keywords).vector_bytes) == 16, case.name
