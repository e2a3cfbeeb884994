"""A row of the table is all that a function needs."""

import copy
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
    row = table.Function(
        "isposinf",
        spellings=("isposinf",),
        hooks=("isposinf",),
        decomposition=lambda call, x: call("greater", call("isinf", x), call("signbit", x)),
    )
    indexes = table.FUNCTIONS, table.SPELLINGS, table.NAMED
    with (
        patch.dict(indexes[0]),
        patch.dict(indexes[1]),
        patch.dict(indexes[2], copy.copy(indexes[2])),
    ):
        table.add(row)
        with cupyops.accelerate("cupy") as use:
            assert_same(cupy.isposinf(gpu(VALUES)), np.isposinf(VALUES))
        fused = cupyops.fuse(lambda x: np.isposinf(-x))
        assert_same(fused(gpu(VALUES)), np.isposinf(-VALUES))
    assert [x[1:4] for x in use.report().taken] == [("isposinf", "", 1)]
    assert [(x.calls, x.kernels) for x in fused.report().groups] == [(1, 1)]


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
