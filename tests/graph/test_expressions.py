"""Any expression, on every traversal."""

from random import Random

import numpy as np
import pytest

from cupyops._core.device import H100
from cupyops._core.layout import contiguous
from cupyops._graph import formulas
from cupyops._graph.expression import MAX_INPUTS, MAX_NODES, MAX_OUTPUTS, Graph
from cupyops._runtime.launcher import MAX_ARGUMENTS, Launcher
from cupyops._schedule.plan import Step
from cupyops._traversals.iteration import Iteration, Reduced
from cupyops._traversals.map import plan_map
from cupyops._traversals.policy import Target

from ..families import families
from ..generators.expressions import LAYOUTS, check_expression

FLOAT = np.dtype("f4")


@pytest.mark.parametrize("layouts", LAYOUTS)
def test_random_expressions_match_numpy(layouts):
    variants = {check_expression(Random(f"{layouts} {seed}"), layouts) for seed in range(3)}
    assert layouts in {"any", *variants}


@pytest.mark.parametrize("layouts", ["gather", "bricks"])
def test_the_most_inputs_and_outputs(layouts):
    assert check_expression(Random(2), layouts, MAX_INPUTS, MAX_OUTPUTS) == layouts


def test_one_more_than_a_limit_is_refused():
    with pytest.raises(ValueError, match="too many inputs"):
        Graph([FLOAT] * (MAX_INPUTS + 1))
    with pytest.raises(ValueError, match="too many outputs"):
        Graph([FLOAT]).finish(*[0] * (MAX_OUTPUTS + 1))
    graph = Graph([FLOAT])
    for value in range(MAX_NODES):
        graph.apply("add", FLOAT, value, value)
    with pytest.raises(ValueError, match="too many operations"):
        graph.apply("add", FLOAT, MAX_NODES, 0)
    with pytest.raises(ValueError, match="too many arguments"):
        Launcher(Step(families()["tile"], (None,) * (MAX_ARGUMENTS + 1)), [0], 0)


def test_a_reduction_that_no_kernel_has_is_refused():
    iteration = Iteration((9, 9), (Reduced("any", (0,)),), (contiguous((9, 9), FLOAT),))
    with pytest.raises(NotImplementedError, match="over every axis"):
        plan_map(formulas.is_negative(FLOAT, FLOAT), iteration, Target.of(H100))


def test_the_same_operation_is_worked_out_once():
    graph = Graph([np.dtype("u1"), FLOAT])
    first, second = (graph.apply("power", FLOAT, 0, 1) for _ in range(2))
    assert [node.operation for node in graph.finish(first, second).nodes] == ["convert", "power"]


def test_a_blocks_shape_follows_the_cost_and_not_the_name():
    def walk(*operations):
        graph, array = Graph([FLOAT] * 2), contiguous((999,), FLOAT)
        value = 0
        for name in operations:
            value = graph.apply(name, FLOAT, value, 1)
        iteration = Iteration(array.shape, (array,), (array, array))
        return plan_map(graph.finish(value), iteration, Target.of(H100)).traversal.walk.cpp

    assert walk("add") == walk("multiply", "add") != walk(*["add"] * 30)
