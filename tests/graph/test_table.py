"""A row of the table is all that a function needs."""

from operator import attrgetter
from unittest.mock import patch

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._graph import table
from tools import functions

from ..helpers import assert_same, gpu

VALUES = np.array([[1, -np.inf, np.inf], [np.nan, -0.0, -np.inf]], "f4")


@pytest.mark.usefixtures("every_call_taken")
def test_one_row_makes_a_function_accelerated_and_fused():
    def iscomplex(call, z):
        return call("astype", call("imag", z), dtype=bool)

    name, values = iscomplex.__name__, np.array([[1, 2j], [3 - 1j, 0]], "c8")
    with patch.dict(table.FUNCTIONS), patch.dict(table.SPELLINGS), patch.dict(table.NAMED):
        table.add(table.Function(name, spellings=(name,), hooks=(name,), decomposition=iscomplex))
        with cupyops.accelerate("cupy") as use:
            assert_same(cupy.iscomplex(gpu(values)), np.iscomplex(values))
        fused = cupyops.fuse(lambda z: np.iscomplex(-z))
        assert_same(fused(gpu(values)), np.iscomplex(values))
    assert [x[1:4] for x in use.report().taken] == [(name, "", 1)]
    assert [(x.calls, x.kernels) for x in fused.report().groups] == [(1, 1)]


@pytest.mark.usefixtures("every_call_taken")
@pytest.mark.parametrize("name", ["isneginf", "isposinf"])
def test_a_function_that_is_made_of_ufuncs_runs_as_one_kernel(name, launches):
    with cupyops.accelerate("cupy"):
        assert_same(getattr(cupy, name)(gpu(VALUES)), getattr(np, name)(VALUES))
    assert len(launches) == 1


def test_every_hook_in_the_table_is_put_in_place_and_taken_out():
    def hooks():
        paths = [path for row in table.FUNCTIONS.values() for path in row.hooks]
        return [getattr(own := attrgetter(x)(cupy), "__code__", own) for x in paths]

    before = hooks()
    with cupyops.accelerate("cupy"):
        assert not any(ours is own for ours, own in zip(hooks(), before))
    assert hooks() == before


def test_the_manuals_list_is_up_to_date():
    assert functions.PAGE.read_text("utf-8") == functions.text(), "run python -m tools.functions"
