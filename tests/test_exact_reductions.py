"""A reduction that CuPy may run while ours compiles must have one answer, for all values."""

import cupy
import numpy as np
import pytest

from cupyops._backends.cupy.reductions import is_exact
from tools.reductions import FUNCTIONS, LeftError, taken
from tools.ufuncs import hard_values

from .helpers import DTYPES, assert_same_bits, gpu, outcome

EXACT = [(name, dtype) for name in FUNCTIONS for dtype in DTYPES if is_exact(name, dtype, None)]


def rows_of_few_values(dtype):
    """Each has one, two or many of the hard values, so that no outlier hides the others."""
    values = hard_values(dtype, 0, tame=False)
    for number, row in enumerate(values[:120]):
        row[...] = np.resize(row[: 1 + number % 3], row.shape)
    values[120], values[121, 1:] = 0, 0
    return values


@pytest.mark.gpu
@pytest.mark.parametrize(("function", "dtype"), EXACT, ids=str)
def test_cupy_has_the_same_bits(function, dtype):
    values = rows_of_few_values(dtype)
    x, own = gpu(values), getattr(cupy, function)
    for array, axis in ((x, 1), (x, None), (gpu(values.T.copy()), 0), (x[::-1, 1:], 1)):
        try:
            got = taken(function, array, axis=axis)
        except LeftError:
            continue
        wanted = outcome(lambda: own(array, axis=axis), on_warning="ignore")  # noqa: B023
        assert_same_bits(got, wanted)
