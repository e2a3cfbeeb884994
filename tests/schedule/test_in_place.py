"""A transpose into its input's own bytes."""

import tracemalloc
from random import Random

import numpy as np
import pytest

import cupyops
from cupyops._backends.cupy.arrays import CUPY
from cupyops._cli.bench.suites import random_shape
from cupyops._core.layout import contiguous
from cupyops._runtime.driver import runtime
from cupyops._traversals.in_place import InPlacePermute
from cupyops._traversals.policy import Policy
from tools import large

from ..generators.cases import check_in_place
from ..generators.policies import HEURISTIC, SMALL_WORKSPACE, policy
from ..helpers import assert_same, gpu, numbers


def in_place(x, perm, **keywords):
    return cupyops.transpose(x, perm, out=x.reshape([x.shape[axis] for axis in perm]), **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16", "S3"])
def test_any_permutation_within_the_bound(dtype, seeds):
    with policy(**SMALL_WORKSPACE):
        plans = [check_in_place(Random(seed), dtype) for seed in seeds(90)]
    for plan in plans:
        moved = max((launch.bytes_moved for launch in plan.launches), default=0)
        assert plan.workspace_bytes <= max(SMALL_WORKSPACE["in_place_bytes"], moved / 2 / 16)
    assert {"pairs", "exchange"} <= {x.variant for plan in plans for x in plan.launches}


@pytest.mark.slow
@pytest.mark.parametrize("nbytes", [3e8, 2e9, 6e10])
def test_the_bound_holds_at_full_size(nbytes):
    rng = np.random.default_rng(0)
    for index in range(200):
        dtype, rank = np.dtype(f"u{1 << index % 4}"), 2 + index // 4 % 7
        shape = random_shape(rng, rank, nbytes / dtype.itemsize)
        view = contiguous(shape, dtype).take(rng.permutation(rank).tolist())
        plan = InPlacePermute(contiguous(view.shape, dtype), view, Policy())
        bound = max(256 << 20, view.size * dtype.itemsize / 16)
        assert plan.overflow_bytes + plan.aside_bytes + 256 <= bound


@pytest.mark.parametrize(
    ("shape", "perm"),
    [((257, 257), (1, 0)), ((70, 33, 33), (0, 2, 1)), ((2,) * 14, (*range(12, -1, -1), 13))],
)
def test_a_permutation_that_undoes_itself_takes_one_launch_and_no_workspace(shape, perm):
    values = numbers(shape)
    x = gpu(values)
    plan = cupyops.explain(cupyops.transpose, x, perm, out=x)
    assert (plan.variant, len(plan.launches), plan.workspace_bytes) == ("pairs", 1, 0)
    assert_same(in_place(x, perm), values.transpose(perm))


def test_running_out_of_memory_leaves_the_array_whole(monkeypatch):
    def refuse(size, device):
        raise MemoryError

    values = numbers((211, 307))
    x = gpu(values)
    monkeypatch.setattr(CUPY, "workspace", refuse)
    with policy(**SMALL_WORKSPACE), pytest.raises(MemoryError):
        in_place(x, (1, 0))
    assert_same(x, values)


def test_it_is_captured():
    values = numbers((211, 307))
    x = gpu(values)
    with policy(**SMALL_WORKSPACE), runtime().new_stream() as stream:
        stream.begin_capture()
        result = in_place(x, (1, 0))
        graph = stream.end_capture()
        assert_same(x, values)
        graph.launch(stream)
        assert_same(result, values.T)


@pytest.mark.parametrize("device", [None, "cuda"])
@pytest.mark.parametrize(("shape", "perm"), [((211, 307), (1, 0)), ((5, 31, 7, 53), (3, 0, 2, 1))])
def test_on_the_host(shape, perm, device):
    values = numbers(shape)
    with policy(**SMALL_WORKSPACE):
        assert_same(in_place(values.copy(), perm, device=device), values.transpose(perm))


def test_the_host_keeps_to_the_bound_too():
    x = numbers((1009, 2003))
    with policy(in_place_bytes=x.nbytes // 8):
        tracemalloc.start()
        in_place(x, (1, 0))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < x.nbytes // 8


def test_the_gaps_between_fields_stay():
    records = np.zeros((150, 150), "i4,i4")
    records["f0"], records["f1"] = numbers((150, 150), "i4", 0, 999), np.arange(150)
    x, some = gpu(records), np.dtype({"names": ["f0"], "formats": ["i4"], "itemsize": 8})
    view = x.view(some)
    cupyops.transpose(view, out=view)
    records["f0"] = records["f0"].T.copy()
    assert_same(x.view("i4"), records.view("i4"))


@pytest.mark.huge
def test_a_volume_that_fills_the_card():
    free = runtime().cupy.cuda.runtime.memGetInfo()[0]
    if free < 66e9:
        pytest.skip("needs 66 GB of free GPU memory")
    assert large.check_in_place((2467, 2459, 2473), (2, 0, 1)) <= 1 / 16


def test_a_first_call_before_any_search():
    x = gpu(values := numbers((90, 130)))
    with policy(**HEURISTIC, **SMALL_WORKSPACE):
        assert_same(cupyops.transpose(x, out=x.reshape(130, 90)), values.T)
