"""The kernel of a loop. With no GPU, NumPy stands in only for CuPy's own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._runtime import driver
from cupyops._schedule.loops import LARGE
from cupyops._traversals.policy import LoopShape
from tools import fuzz_loops

from ..conftest import EMULATED
from ..emulator.numpy_stand_ins import cupy_by_numpy
from ..fusing import check_as_written, forget_sites, fused_turns, reasons_of_loops
from ..generators.policies import policy
from ..helpers import assert_same, gpu, host, numbers

TURNS = 36


@pytest.fixture(
    autouse=True, params=[LoopShape(), fuzz_loops.SMALL_LAUNCHES], ids=["block", "grid"]
)
def _shape(request, every_call_taken):
    with cupy_by_numpy() if EMULATED else nullcontext(), policy(loop=request.param):
        forget_sites(__file__)
        yield


def smoothing(u, turns, weight=0.25):
    for _ in range(turns):
        u[1:-1] = weight * (u[2:] + u[:-2])
        u[0] = u[-2]


def substituting(a, x):
    for i in range(len(x)):
        x[i] -= a[i, :i] @ x[:i]
        x[:i] += x[:i][::-1]


def pooling(a, out):
    for i in range(len(out)):
        for j in range(2):
            out[i, j] = (a[i : i + 3, j : j + 78 : 2] * (i - j)).sum(0).max()


def test_a_step_that_overlaps_what_it_reads():
    assert fused_turns(check_as_written(smoothing, numbers((70,), "f4"), TURNS)) == TURNS


def test_vectors_whose_length_follows_the_counter():
    a = np.random.default_rng(0).integers(-9, 9, (70, 70))
    assert fused_turns(check_as_written(substituting, a, a[0])) == 70


def test_reductions_of_a_moving_window():
    a = np.random.default_rng(0).integers(-9, 9, (8, 80))
    assert fused_turns(check_as_written(pooling, a, a[:6, :2])) == 6


@pytest.mark.parametrize("seed", range(4))
def test_random_loops(seed):
    if EMULATED and seed:
        pytest.skip("each takes seconds to build")
    assert fuzz_loops.check_loop(seed + 8)


def test_new_turns_extents_and_scalars_compile_nothing():
    fused = cupyops.fuse(smoothing)
    fused(gpu(numbers((70,), "f8")), TURNS)
    kernels = len(driver.loaded)
    for size, turns, weight in (70, 50, 0.5), (45, TURNS, 0.25), (101, 77, 0.125):
        u, wanted = gpu(numbers((size,), "f8")), numbers((size,), "f8")
        fused(u, turns, weight), smoothing(wanted, turns, weight)
        assert_same(u, wanted)
    assert len(driver.loaded) == kernels
    assert fused_turns(fused) == TURNS + 50 + TURNS + 77


def test_a_long_loop_takes_several_launches(launches):
    with policy(loop=LoopShape(launch_time=60)):
        check_as_written(smoothing, numbers((9,), "f4"), 200)
    assert 5 < len(launches) < 50
    assert all(name.startswith("loop<") for name in launches)


@pytest.mark.parametrize("shape", [LoopShape(max_bytes=64), LoopShape(array_time=100)])
def test_large_steps_keep_their_own_kernels(shape):
    with policy(loop=shape):
        fused = check_as_written(smoothing, numbers((70,), "f4"), TURNS)
    assert reasons_of_loops(fused) == LARGE


def test_from_several_threads():
    fused, wanted = cupyops.fuse(smoothing), numbers((70,), "f4")
    smoothing(wanted, TURNS)

    def run(_):
        fused(u := gpu(numbers((70,), "f4")), TURNS)
        return host(u)

    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(run, range(8)):
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [70, 100_000])
def test_under_graph_capture(size):
    fused, wanted = cupyops.fuse(smoothing), numbers((size,), "f4")
    with cupy.cuda.Stream() as stream:
        u = gpu(wanted)
        stream.begin_capture()
        fused(u, TURNS)
        graph = stream.end_capture()
        graph.launch(), graph.launch()
        stream.synchronize()
    smoothing(wanted, 2 * TURNS)
    assert_same(u, wanted)
    assert fused_turns(fused) == TURNS


@pytest.mark.gpu
def test_grids_that_each_fill_the_gpu_run_beside_other_streams_kernels():
    fused, wanted = cupyops.fuse(smoothing), numbers((300_000,), "f4")
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(4)]
    arrays, other = [gpu(wanted) for _ in streams], cupy.ones(1 << 25)
    cupy.cuda.Device().synchronize()
    for _ in range(3):
        for stream, u in zip(streams, arrays):
            with stream:
                cupy.sin(other), fused(u, TURNS)
    cupy.cuda.Device().synchronize()
    smoothing(wanted, 3 * TURNS)
    for u in arrays:
        assert_same(u, wanted)
