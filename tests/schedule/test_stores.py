"""Several stores: each load sees memory as it was, and the stores take effect in order."""

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._backends.registry import vet
from cupyops._graph import typed
from cupyops._graph.expression import MAX_OUTPUTS, apply, convert
from cupyops._graph.node import Node
from cupyops._graph.statistics import Statistic
from cupyops._graph.table import FUNCTIONS
from cupyops._graph.views import indexed
from cupyops._runtime import calls
from cupyops._schedule.passes import plan_graph

from ..helpers import assert_close, assert_same, gpu, numbers, operation_of

F4 = np.dtype("f4")
A, B, C = (typed.array(slot, F4) for slot in range(3))


def prepare(spec):
    return plan_graph(spec.options, spec, {}, is_group=True)


def part(node, *index):
    return typed.view(node, indexed(2, index))


def add(x, y):
    return apply("add", F4, x, y)


def whole(shape=(6, 8), seed=0):
    return numbers(shape, "i4", 1, 50, seed).astype(F4)


def test_two_arrays_swap_in_one_kernel(launches):
    a, b = gpu(x := whole()), gpu(y := whole(seed=1))
    calls.run(prepare, (typed.store(A, add(B, B)), typed.store(B, A)), (a, b), vet)
    assert_same(a, 2 * y)
    assert_same(b, x)
    assert len(launches) == 1


@pytest.mark.parametrize("is_one_operand", [False, True])
def test_a_later_store_reads_what_was_there_before(is_one_operand):
    a, b = gpu(x := whole()), gpu(y := whole(seed=1))
    read = A if is_one_operand else C
    graph = typed.store(A, add(read, read)), typed.store(part(B, 0), part(read, 1))
    calls.run(prepare, graph, (a, b, a), vet)
    assert_same(a, 2 * x)
    assert_same(b, np.concatenate([x[1:2], y[1:]]))


def test_an_input_that_is_the_very_array_of_an_earlier_store():
    a, b = gpu(x := whole()), gpu(whole(seed=1))
    graph = typed.store(part(A, 0), part(B, 0)), typed.store(A, add(C, C))
    calls.run(prepare, graph, (a, b, a), vet)
    assert_same(a, 2 * x)


def test_more_stores_than_a_kernel_has_room_for():
    count = MAX_OUTPUTS + 1
    values = [whole(seed=seed) for seed in range(count)]
    arrays, nodes = [*map(gpu, values)], [typed.array(slot, F4) for slot in range(count)]
    calls.run(prepare, tuple(map(typed.store, nodes, [*nodes[1:], nodes[0]])), arrays, vet)
    for array, wanted in zip(arrays, [*values[1:], values[0]]):
        assert_same(array, wanted)


def test_the_work_on_a_reductions_results_never_writes_what_it_reads(launches):
    a, b = gpu(x := whole((1, 8))), gpu(y := whole(seed=1))
    largest = Node("reduce", [B], F4, Statistic(FUNCTIONS["max"].reducing, (0,), True, F4, F4))
    calls.run(prepare, (typed.store(A, add(C, largest)),), (a, b, a), vet)
    assert_same(a, x + y.max(0))
    assert list(map(operation_of, launches)) == ["reduce", "add"]


@pytest.mark.parametrize("shift", [0, 1])
def test_the_last_store_to_an_element_wins(shift, launches):
    a, c = gpu(wanted := whole((7, 8))), gpu(z := whole(seed=2))
    graph = typed.store(A, C), typed.store(B, add(C, C))
    calls.run(prepare, graph, (a[:6], a[shift : 6 + shift], c), vet)
    assert len(launches) == 2
    wanted[:6] = z
    wanted[shift : 6 + shift] = 2 * z
    assert_same(a, wanted)


def test_each_store_has_its_own_mask_and_dtype():
    x, mask, half = whole(), whole(seed=1) > 25, np.dtype("f2")
    a, b, chosen = gpu(x), gpu(x, half), typed.array(2, np.dtype(bool))
    largest = Statistic(FUNCTIONS["max"].reducing, (1,), True, F4, F4)
    graph = (
        typed.store(A, add(A, Node("reduce", [A], F4, largest)), chosen),
        typed.store(typed.array(1, half), convert(add(A, A), half), part(chosen, 0)),
    )
    calls.run(prepare, graph, (a, b, gpu(mask)), vet)
    assert_same(a, np.where(mask, x + x.max(1, keepdims=True), x))
    assert_same(b, np.where(mask[0], 2 * x, x).astype(half))


@pytest.mark.usefixtures("every_call_taken")
def test_a_ufuncs_results_may_be_new_or_given_or_its_input(launches):
    values = numbers((6, 8)) * 9
    with cupyops.accelerate("cupy"):
        for first, second in (None, None), (None, "x"), ("x", None), ("other", "x"):
            arrays = {None: None, "x": gpu(values), "other": gpu(values)}
            got = cupy.modf(arrays["x"], arrays[first], arrays[second])
            for own, name, wanted in zip(got, (first, second), np.modf(values), strict=True):
                assert name is None or own is arrays[name]
                assert_same(own, wanted)
    assert len(launches) == 4


def symmetrised(x):
    x += x.T * 2


@pytest.mark.usefixtures("every_call_taken")
def test_an_array_beside_its_transpose_is_read_once_however_it_is_called(launches):
    x = gpu(values := numbers((1024, 1024)))
    with cupyops.accelerate("cupy"):
        assert_same(x + x.T, values + values.T)
        assert_same(x + gpu(2 * values).T, values + 2 * values.T)
    cupyops.fuse(symmetrised)(x)
    assert_close(x, values + values.T * 2)
    assert ["InBox" in name for name in launches] == [True, False, True]
    assert "copy" not in map(operation_of, launches)
