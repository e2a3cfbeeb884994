"""A weight times a power's partials, on NumPy arrays."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from ..._core.rules.promotion import as_compute_dtype
from ..._graph.expression import apply_many, expression_of, leaves_of


def partials(wanted: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    out, second, *given = operands
    inputs = [as_compute_dtype(x, out.dtype) for x in given]
    leaves = leaves_of(x.dtype for x in inputs)
    outputs = compress(apply_many("power_partials", out.dtype, *leaves), wanted)
    with np.errstate(all="ignore"):
        results = expression_of(leaves, *outputs).evaluate(inputs)
    for target, values in zip((out, second), results):
        target[...] = values
    return out
