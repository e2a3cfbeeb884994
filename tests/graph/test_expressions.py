"""Any expression, on every traversal."""

from functools import reduce
from random import Random

import numpy as np
import pytest

from cupyops._core.device import H100
from cupyops._core.layout import contiguous
from cupyops._graph.expression import (
    MAX_INPUTS,
    MAX_NODES,
    MAX_OUTPUTS,
    apply,
    expression_of,
    leaves_of,
)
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


def chain(leaves, *primitives):
    first, second = leaves
    return reduce(lambda value, name: apply(name, FLOAT, value, second), primitives, first)


def test_one_more_than_a_limit_is_refused():
    pair = leaves_of([FLOAT] * 2)
    with pytest.raises(ValueError, match="too many inputs"):
        expression_of(leaves_of([FLOAT] * (MAX_INPUTS + 1)), pair[0])
    with pytest.raises(ValueError, match="too many outputs"):
        expression_of(pair, *[pair[0]] * (MAX_OUTPUTS + 1))
    assert len(expression_of(pair, chain(pair, *["add"] * MAX_NODES)).nodes) == MAX_NODES
    with pytest.raises(ValueError, match="too many operations"):
        expression_of(pair, chain(pair, *["add"] * (MAX_NODES + 1)))
    with pytest.raises(ValueError, match="too many arguments"):
        Launcher(Step(families()["tile"], (None,) * (MAX_ARGUMENTS + 1)), [0], 0)


def test_a_reduction_that_no_kernel_has_is_refused():
    iteration = Iteration((9, 9), (Reduced("any", (0,)),), (contiguous((9, 9), FLOAT),))
    leaves = leaves_of([FLOAT])
    expression = expression_of(leaves, apply("is_negative", FLOAT, *leaves))
    with pytest.raises(NotImplementedError, match="over every axis"):
        plan_map(expression, iteration, Target.of(H100))


def test_the_same_operation_is_worked_out_once():
    leaves = leaves_of([np.dtype("u1"), FLOAT])
    twice = expression_of(leaves, chain(leaves, "power"), chain(leaves, "power"))
    assert [node.operation for node in twice.nodes] == ["convert", "power"]


def test_a_blocks_shape_follows_the_cost_and_not_the_name():
    def walk(*primitives):
        leaves, array = leaves_of([FLOAT] * 2), contiguous((999,), FLOAT)
        iteration = Iteration(array.shape, (array,), (array, array))
        expression = expression_of(leaves, chain(leaves, *primitives))
        return plan_map(expression, iteration, Target.of(H100)).traversal.walk.cpp

    assert walk("add") == walk("multiply", "add") != walk(*["add"] * 30)
