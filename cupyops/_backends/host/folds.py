"""reduce, accumulate and at, on NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.rules import promotion
from ..._core.rules.elementwise import PowerOptions
from ..._core.rules.folds import FoldOptions, Folds, resolve_accumulate, resolve_reduce
from ..._core.views import host_layout
from . import arrays as host


def _deliver(values: np.ndarray, out: Any, folds: Folds, source: Any) -> Any:
    result = np.empty(folds.result.shape, folds.compute_dtype) if out is None else out
    np.copyto(result, values, "unsafe")
    if out is not None:
        return out
    is_subclass = isinstance(source, np.ndarray) and type(source) is not np.ndarray
    return source.__array_wrap__(result, None, not result.ndim) if is_subclass else result[()]


def reduce(options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    out, source, mask, initial = operands
    source, first = np.asarray(source), 0 if initial is None else 1
    layouts = host.out_layout(out), host_layout(source)
    folds = resolve_reduce(*layouts, mask is not None, bool(first), FoldOptions(*options))

    def by_steps(array: np.ndarray) -> np.ndarray:
        return array[None] if folds.axis is None else np.moveaxis(array, folds.axis, 0)

    steps = by_steps(source)
    # An exponent of one skips a step.
    work = np.ones((first + len(steps), *steps.shape[1:]), folds.compute_dtype)
    if first:
        work[0] = promotion.as_compute_dtype(initial, folds.compute_dtype)
    chosen = np.empty(source.shape, bool)
    np.copyto(chosen, True if mask is None else mask, "unsafe")
    np.copyto(work[first:], steps, "unsafe", by_steps(chosen))
    # Not reduce: NumPy's float power.reduce gives wrong values on AVX-512.
    last = np.power.accumulate(work, 0, folds.compute_dtype)[-1, ...]
    return _deliver(last.reshape(folds.result.shape), out, folds, operands[1])


def accumulate(options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    out, source = operands
    source = np.asarray(source)
    folds = resolve_accumulate(host.out_layout(out), host_layout(source), FoldOptions(*options))
    assert folds.axis is not None
    powers = np.power.accumulate(
        source.astype(folds.compute_dtype), folds.axis, folds.compute_dtype
    )
    return _deliver(powers, out, folds, operands[1])


def at(array: np.ndarray, indices: Any, exponent: np.ndarray, in_double: bool) -> None:
    host.out_layout(array)
    selected = np.array(array[indices])
    # NumPy would stop at a negative exponent with the earlier ones applied.
    options = PowerOptions(casting="unsafe", in_double=in_double)
    compute_dtype = host.check_power(options, selected, selected, exponent, None).compute_dtype
    np.power.at(array, indices, exponent.astype(compute_dtype) if in_double else exponent)
