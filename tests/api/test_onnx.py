"""ONNX's own node cases for Transpose and Pow."""

import importlib

import numpy as np
import onnx.backend.test.case.node as node_cases
import onnx.helper
import pytest

import cupyops

from ..helpers import gpu, host


def cases(operator):
    # Importing an operator's module registers its cases; collect_testcases would import them all.
    importlib.import_module(f"{node_cases.__name__}.{operator.lower()}")
    found = [
        c
        for c in node_cases._NodeTestCases
        if [n.op_type for n in c.model.graph.node] == [operator]
    ]
    assert found
    return pytest.mark.parametrize("case", found, ids=lambda case: case.name)


@cases("Transpose")
def test_transpose(case):
    attributes = {
        a.name: onnx.helper.get_attribute_value(a) for a in case.model.graph.node[0].attribute
    }
    for (data,), (wanted,) in case.data_sets:
        np.testing.assert_array_equal(
            host(cupyops.transpose(gpu(data), **attributes)), wanted, strict=True
        )


@cases("Pow")
def test_pow(case):
    for (x, y), (wanted,) in case.data_sets:
        # ONNX gives the result the base's dtype, where NumPy promotes.
        result = cupyops.power(gpu(x), gpu(y), out=gpu(np.empty_like(wanted)), casting="unsafe")
        np.testing.assert_allclose(host(result), wanted, case.rtol, case.atol)
