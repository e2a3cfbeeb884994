"""A weight times a power's partials, on NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.rules.promotion import as_compute_dtype
from ..._graph import formulas


def partials(wanted: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    out, second, *given = operands
    inputs = [as_compute_dtype(x, out.dtype) for x in given]
    with np.errstate(all="ignore"):
        results = formulas.partials([x.dtype for x in inputs], out.dtype, wanted).evaluate(inputs)
    for target, values in zip((out, second), results):
        target[...] = values
    return out
