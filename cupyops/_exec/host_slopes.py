"""A weight times a power's slopes, on NumPy arrays. cuda_src/power/slopes.cuh is its twin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._rules.promotion import as_number


def slopes(options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    (out, second, *inputs), (by_base, by_exponent) = operands, options
    wide = out.dtype if out.dtype.itemsize > 2 else np.dtype(np.float32)
    weight, x, y = (as_number(a, out.dtype).astype(wide) for a in inputs)
    results = []
    with np.errstate(all="ignore"):
        if by_base:
            results.append(np.where(y == 0, 0, weight * (y * x ** (y - 1))))
        if by_exponent:
            flat = (x == 0) & (y.real >= 0) & (y.imag == 0)
            results.append(weight * np.where(flat, 0, x**y * np.log(x)))
        for target, values in zip((out, second), results):
            target[...] = values
    return out
