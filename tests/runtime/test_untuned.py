"""A library's small calls, whose plans serve any alignment and any overlap."""

import operator
from random import Random

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate.cupy import ufunc_hook
from cupyops._runtime import entry
from cupyops._schedule import passes
from cupyops._traversals.policy import UntunedShape

from ..generators.reductions import FUNCTIONS, check_reduction, taken
from ..helpers import assert_close, assert_same, gpu, host, numbers, outcome

pytestmark = pytest.mark.usefixtures("every_call_taken")
BLOCK, LONGEST = UntunedShape().threads, UntunedShape().max_length


@pytest.fixture
def use():
    with cupyops.accelerate("cupy") as own:
        yield own


@pytest.fixture
def plans(monkeypatch):
    made, own = [], passes.Builder
    monkeypatch.setattr(passes, "Builder", lambda *given: made.append(1) or own(*given))
    return made


def test_one_kernel_serves_every_layout(use, launches):
    values = numbers((6, 7, 8))
    x = gpu(values)
    for index in np.s_[...], np.s_[1, 2, 3, ...], np.s_[::-1, :, 1::3], np.s_[:, None, 2]:
        assert_same(x[index].T - x[0, 0, 0], values[index].T - values[0, 0, 0])
    assert len(set(launches)) == 1
    assert launches[0].startswith("untuned_map<")


def test_one_plan_serves_every_alignment_of_whole_elements(use, plans):
    x = gpu(values := numbers(40))
    for i in range(20):
        assert_same(x[i : i + 9] * x[2 * i, ...], values[i : i + 9] * values[2 * i])
    assert len(plans) == 1


def test_tuned_calls_of_new_extents_share_a_plan_only_at_one_alignment(tuned, use):
    x = gpu(values := numbers(400))
    for size in range(200, 300, 4):
        start = size // 280
        assert_same(-x[start : start + size], -values[start : start + size])


def test_a_misaligned_array_does_not_get_that_plan(use, launches, monkeypatch):
    # CuPy's own kernel would fault on it, and end the process's use of the GPU.
    monkeypatch.setattr(ufunc_hook, "leave", lambda *_: None)
    memory = gpu(np.arange(99, dtype="u1"))
    for start in 0, 4, 1, 8:
        x = cupy.ndarray(9, "i4", memory.data + start)
        got = outcome(operator.neg, x)
        if start != 1:
            assert_same(got, -np.frombuffer(host(memory), "i4", 9, start))
    assert sum(name.startswith("untuned_map<cupy_negative") for name in launches) == 3


@pytest.mark.parametrize("size", [40, BLOCK, BLOCK + 1, 3 * BLOCK])
def test_arrays_may_overlap_at_any_distance(size, use, plans, launches):
    values = numbers(4 * BLOCK + 9)
    x, shifts = gpu(values), [0, 1, 7, 30, 0, 3 * BLOCK - size + BLOCK]
    for shift in shifts:
        x[shift : shift + size] += x[:size][::-1]
        values[shift : shift + size] += values[:size][::-1].copy()
    assert_same(x, values)
    assert not use.report().left
    assert len(plans) <= 3
    assert (len(launches) == len(shifts)) == (size <= BLOCK)


def test_columns_that_keep_being_copied_within_an_array_lose_their_temporary(use, launches):
    x = gpu(values := numbers((BLOCK + 9, 5)))
    for _ in range(entry.CALLS_BEFORE_EXACT_OVERLAP + 1):
        launches.clear()
        for own in x, values:
            own[:, 0], own[:, -1] = own[:, 1], own[:, -2]
            own[1:, 1:-1] -= own[:-1, 1:-1]
    assert_same(x, values)
    assert (len(launches), use.report().left) == (1 + 1 + 2, ())


def test_overlapping_arrays_of_new_extents_share_their_plans(use, plans):
    x = gpu(values := numbers(4 * BLOCK))
    for number, size in enumerate(range(BLOCK + 9, BLOCK + 69)):
        shift = 2 * BLOCK if number % 3 else number + 1
        x[shift : shift + size] -= x[:size]
        values[shift : shift + size] -= values[:size].copy()
    assert_same(x, values)
    assert len(plans) < 20


def test_two_outs_of_one_block_that_overlap_are_written_in_turn(use):
    x, outs = gpu(values := numbers(9)), gpu(np.zeros(18, "f4"))
    for shift in 9, 4:
        cupy.modf(x, outs[:9], outs[shift : shift + 9])
        assert_same(outs[shift : shift + 9], np.trunc(values))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_random_reductions(function, seeds, launches):
    dtype = Random(function).choice(["f4", "f8", "c8", "i2"])
    dtype = "f4" if function == "norm" or function.startswith("nan") else dtype
    fates = {check_reduction(Random(seed), function, dtype, 2000) for seed in seeds(8)}
    assert "taken" in fates
    assert all(name.startswith("untuned_reduce<") for name in launches)


def _softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def test_one_sweep_serves_rows_of_any_length_and_strides(launches):
    fused, values = cupyops.fuse(_softmax), numbers((70, 2100))
    for index in np.s_[:, :3], np.s_[1::2, 1:34], np.s_[:2, ::-1]:
        assert_close(fused(gpu(values)[index]), _softmax(values[index]))
    assert (len(launches), len(set(launches))) == (3, 1)


def test_a_longer_reduction_is_tuned(launches):
    for length in LONGEST, LONGEST + 1:
        assert_same(taken("sum", gpu(np.ones(length, "f4")), axis=0), np.float32(length))
    assert [name.partition("<")[0] for name in launches[:2]] == ["untuned_reduce", "reduce"]


def test_a_call_by_name_is_always_tuned(launches):
    cupyops.power(gpu(numbers(9)), 2.5)
    assert launches[0].startswith("map<")


class TestWhileTheTunedKernelCompiles:
    @pytest.fixture(autouse=True)
    def ready(self, monkeypatch, tuned):
        kernels = set()
        monkeypatch.setattr(entry, "is_ready", lambda kernel, _: kernel.sources[0] in kernels)
        return kernels

    @pytest.mark.parametrize(
        "call", [lambda x: x**2.2, cupyops.fuse(lambda x: x.T * 3 + 1)], ids=["power", "group"]
    )
    def test_an_untuned_one_stands_in_with_the_same_bits(self, call, ready, use, launches):
        x = gpu(numbers((20, 30), "f4", 1e-25, 1e-18))
        early = [call(x), call(x)]
        ready.add("map.cuh")
        assert_same(call(x), host(early[1]))
        assert [name.partition("<")[0] for name in launches] == [*["untuned_map"] * 2, "map"]

    def test_so_it_does_for_a_group_that_also_waits_for_a_sum(self, launches):
        centred = cupyops.fuse(lambda x: x - x.mean(0))
        assert_close(centred(gpu(values := numbers((20, 30)) + [[0], [9]] * 10)), centred(values))
        assert [name.partition("<")[0] for name in launches] == ["reduce", "untuned_map"]

    def test_one_call_with_cupys_bits_is_left(self, ready, use):
        x = gpu(values := numbers((20, 30)))
        outcome(operator.neg, x)
        ready.add("map.cuh")
        assert_same(-x, -values)
        assert [(x.reason, x.calls) for x in use.report().left] == [(entry.COMPILING, 1)]

    def test_an_exact_reduction_is_left(self, ready, use):
        x = gpu(np.ones((20, 30), "i4"))
        outcome(x.sum, 0)
        ready.add("reduce.cuh")
        assert_same(x.sum(0), np.full(30, 20))
        assert [(x.reason, x.calls) for x in use.report().left] == [(entry.COMPILING, 1)]
