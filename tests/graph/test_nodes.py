"""Graphs and plans are plain data: they compare, pickle and are shared."""

import gc
import pickle
import weakref

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate.cupy.lowering import prepare_ufunc
from cupyops._api.explain import plans_of
from cupyops._core.device import H100
from cupyops._core.layout import contiguous
from cupyops._fuse.groups import launching
from cupyops._fuse.report import sites_within
from cupyops._graph.node import Node, in_order
from cupyops._runtime import sources
from cupyops._schedule.plan import Spec
from cupyops._traversals.policy import Target

from ..families import families, reduction_plan
from ..helpers import assert_close, gpu, numbers, python

F4 = np.dtype("f4")


def test_a_node_is_made_once_and_goes_when_it_is_dropped():
    def made():
        return Node("add", [Node("input", (), F4, 77)] * 2, F4, F4)

    node = made()
    assert made() is node is pickle.loads(pickle.dumps(node))
    kept = weakref.ref(node)
    del node
    gc.collect()
    assert kept() is None


def test_a_long_chain_is_put_in_order():
    nodes = [Node("input", (), F4, 0)]
    for _ in range(5000):
        nodes.append(Node("add", [nodes[-1], nodes[0]], F4, F4))
    assert in_order(nodes[-1:]) == nodes


def test_every_kind_of_launch_pickles_and_compares():
    launches = [*families().values()]
    assert pickle.loads(pickle.dumps(launches)) == launches
    assert all(launches.count(launch) == 1 for launch in launches)


def plans():
    matrix, x = contiguous((300, 300), F4), np.empty((300, 300), "i4")
    spec = Spec((cupy.hypot, None, None), (None, matrix.reversed(), float), {}, Target.of(H100))
    return [
        prepare_ufunc(spec),
        reduction_plan("nanstd", matrix, (0,)),
        plans_of(cupyops.power, 2, x, out=x)[0],
    ]


def test_a_plan_is_whole_in_another_process(tmp_path):
    (file := tmp_path / "plans").write_bytes(pickle.dumps(made := plans()))
    assert made == plans()
    program = f"""
import pickle
from cupyops._runtime import sources
for plan in pickle.loads(open({str(file)!r}, "rb").read()):
    print([sources.code(x.launch.kernel) for x in plan.steps], [x.encode(3) for x in plan.scalars])
"""
    for line, plan in zip(python("-c", program).stdout.splitlines(), made, strict=True):
        code = [sources.code(step.launch.kernel) for step in plan.steps]
        assert line == f"{code} {[scalar.encode(3) for scalar in plan.scalars]}"


@pytest.mark.usefixtures("numpy_for_kernels")
def test_the_same_expression_in_two_functions_is_planned_once(monkeypatch):
    def first(x, y):
        return cupy.sqrt(x[1:] * 2 + y[:-1]).sum(0)

    def second(scale, a, b):
        return np.sum(np.sqrt(a[1:] * scale + b[:-1]), axis=0)

    made, own = [], launching.Lowering
    monkeypatch.setattr(launching, "Lowering", lambda *given: made.append(1) or own(*given))
    x, y = numbers((5, 4)), numbers((5, 4), seed=1)
    one, other = cupyops.fuse(first), cupyops.fuse(second)
    assert_close(one(gpu(x), gpu(y)), second(2, x, y))
    assert_close(other(3, gpu(y), gpu(x)), second(3, y, x))
    assert made == [1]
    assert other.report().groups[0].kernels == 1
    (traced,) = next(iter(sites_within(one.func.__code__))).traced.values()
    assert pickle.loads(pickle.dumps(traced.graph)) is traced.graph
