from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupyops
from cupyops._cli.bench import data, latency, suites
from cupyops._core.device import H100, H200, Device
from cupyops._core.layout import coalesce, contiguous
from cupyops._traversals import parameters
from cupyops._traversals.policy import POLICIES, Effort, Policy, Target, policy_for

from ..families import copy_launch
from ..generators.cases import check_power, check_transpose
from ..generators.policies import NO_HALOS, policy
from ..helpers import assert_same, gpu, numbers

TURING = Device(75, 3.2e11, 40, 1024, 48 << 10, 64 << 10, 4 << 20)
TINY = Device(86, 1e11, 8, 1536, 24 << 10, 32 << 10, 1 << 20)
FASTER = H200._replace(architecture=100, bandwidth=8e12)


def launch_of(shape, perm, dtype="f4", device=H100, search=True):
    view = contiguous(shape, np.dtype(dtype)).take(perm)
    target = Target(device, Policy(), Effort.COST_MODEL if search else Effort.HEURISTIC)
    return copy_launch(contiguous(view.shape, view.dtype), view, target)


def test_axes_are_dropped_and_merged():
    view = contiguous((2, 1, 3, 4, 5), np.dtype("f4")).take((3, 4, 1, 0, 2))
    out, source = coalesce([contiguous(view.shape, view.dtype), view])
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
    assert cupyops.explain(cupyops.transpose, np.empty(shape, "f4"), perm).variant == variant


def test_hopeless_strides_are_gathered():
    assert (
        cupyops.explain(cupyops.transpose, np.empty((999, 9999), "f4")[:, ::50]).variant == "gather"
    )


@pytest.mark.parametrize("search", [True, False])
@pytest.mark.parametrize("device", [H100, TURING, TINY])
def test_tiles_fit_the_device_and_are_mostly_data(device, search):
    for shape, perm in latency.changing_shapes(150):
        plan = launch_of(shape, perm, device=device, search=search).traversal
        if plan.variant == "tile":
            assert plan.shared_bytes <= device.shared_per_block
            assert plan.grid * plan.tile[0] * plan.tile[1] <= 2 * plan.layouts[0].size


def test_a_device_gets_the_policy_of_the_gpu_with_as_long_for_each_byte():
    costs = [policy_for(device).overhead_costs for device in (TURING, H100, H200, FASTER)]
    assert costs == [POLICIES[known].overhead_costs for known in (H100, H100, H200, H200)]
    assert costs[1] != costs[2]


@pytest.mark.parametrize("device", [TURING, TINY, H100])
def test_no_register_cap_asks_for_more_threads_than_a_multiprocessor_holds(device):
    shapes = [shape for shape in policy_for(device) if hasattr(shape, "resident")]
    fullest = max(shape.resident * shape.threads for shape in shapes)
    assert fullest == device.threads_per_multiprocessor


def test_an_axis_of_two_is_no_reason_for_a_tiny_tile():
    rows, length = launch_of((5, 7, 6, 2207, 258, 2), (3, 1, 2, 0, 5, 4), "u1").traversal.tile
    assert rows * length > 8192


@pytest.mark.slow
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
    shapes = [tuple(extent or n for extent in shape) for n in (*range(1, 70), *range(70, 513, 13))]
    launches = [
        launch_of(s, perm, dtype, search=search) for s in shapes for search in (True, False)
    ]
    assert len({launch.kernel for launch in launches}) <= 10


@pytest.mark.parametrize("channels", [220, 242, 305])
def test_a_tile_whose_bank_conflicts_would_set_the_time_is_passed_over(channels):
    # In one long row, with an even count of pixels, vectors of 8 of these bytes conflict four ways.
    plan = launch_of((channels, 800_006), (1, 0), "u1").traversal
    assert plan.tile[0] > 1 or plan.width < 8


@given(st.sampled_from([32, 64]), st.data())
def test_division_by_multiplying_is_exact(bits, data):
    divisor, n = (
        data.draw(st.integers(1, 2 ** (bits - 1) - 1)),
        data.draw(st.integers(0, 2 ** (bits - 1) - 1)),
    )
    sized = contiguous((2 ** (bits - 24),), np.dtype("u1"))
    struct = parameters.Struct("", {"by": parameters.Divisor(divisor)})
    packed = parameters.Parameters.of({"only": struct}, [sized]).packed()
    magic, shift = np.frombuffer(packed, f"u{bits // 8}").tolist()
    for dividend in (n, max(n - n % divisor - 1, 0), n - n % divisor):
        assert (2 * dividend * magic) >> bits >> shift == dividend // divisor


@pytest.mark.slow
def test_wide_indices_give_the_same_results(monkeypatch, launches):
    monkeypatch.setattr(parameters, "NARROW_INDEX_LIMIT", 0)
    for seed in range(25):
        check_transpose(Random(seed), ("i2", "i2"))
        check_power(Random(seed), ("i4", "i4", "i4"), masks=False)
    assert any("Tile<" in name for name in launches)


def test_tiles_regrouped_for_a_small_cache_give_the_same_results():
    with policy(usable_l2=0.001, group_of_reach=0.7):
        for shape in [(1101, 203), (5, 301, 3, 103), (997, 7, 53)]:
            x = numbers(shape)
            assert_same(cupyops.transpose(gpu(x)), x.T)


@pytest.mark.parametrize("suite", ["ttc57", "real", "random", "views", "power", "modes", "data"])
def test_every_benchmark_case_has_a_vectorised_plan(suite):
    for case in suites.suites()[suite]:
        function, arguments, keywords = data.call_of(case, data.placeholders(case))
        assert max(cupyops.explain(function, *arguments, **keywords).vector_bytes) == 16, case.name


@pytest.mark.parametrize(
    ("shape", "perm"),
    [((1101, 203), (1, 0)), ((39, 9001), (1, 0)), ((9, 19, 3, 25, 3, 5, 5), (3, 4, 0, 6, 5, 1, 2))],
)
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_tiles_with_no_halo_give_the_same_results(shape, perm, dtype):
    x = numbers(shape, dtype, 0, 200)
    with policy(**NO_HALOS):
        assert_same(cupyops.transpose(gpu(x), perm), x.transpose(perm))


def test_a_halo_is_not_taken_where_it_would_double_what_is_read():
    plan = launch_of((209, 19, 3, 225, 3, 5, 5), (3, 4, 0, 6, 5, 1, 2), "u1").traversal
    assert plan.walk.fields["halo"] < plan.walk.fields["along_size"] / 2


def test_a_tile_is_passed_over_if_the_cache_would_lose_its_partial_lines():
    # Its runs would be 74 bytes, and the next in memory would come a thousand blocks later.
    array = np.empty((2, 12, 5, 3, 359, 21, 37), "f2")
    rows, _ = cupyops.explain(cupyops.transpose, array, (5, 3, 4, 6, 2, 1, 0)).tile
    assert rows > 1


@pytest.mark.parametrize(("dtype", "variant"), [("u1", "bricks"), ("c16", "gather")])
def test_a_transposed_mask_repays_boxes_only_beside_narrow_elements(dtype, variant):
    out, source = np.empty((2, 3000, 3000), dtype)
    where = np.empty((3000, 3000), bool).T
    assert cupyops.explain(cupyops.copyto, out, source, where=where).variant == variant


def test_a_thread_takes_fewer_elements_the_more_sectors_each_one_costs():
    def elements_each(step):
        out = np.empty((2000, 2000 * step), "f4")[:, ::step]
        plan = cupyops.explain(cupyops.copyto, out, np.empty((2000, 2000), "f4"))
        return round(out.size / (plan.grid * plan.threads))

    assert [elements_each(step) for step in (2, 4, 16)] == [4, 2, 1]
