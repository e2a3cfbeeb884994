"""reduce, accumulate and at, on NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.views import host_layout
from .._rules import promotion
from .._rules.chains import ChainOptions, Chains, resolve_accumulate, resolve_reduce
from .._rules.elementwise import PowerOptions
from . import host


def _deliver(values: np.ndarray, out: Any, chains: Chains, source: Any) -> Any:
    result = np.empty(chains.result.shape, chains.number) if out is None else out
    np.copyto(result, values, "unsafe")
    if out is not None:
        return out
    is_subclass = isinstance(source, np.ndarray) and type(source) is not np.ndarray
    return source.__array_wrap__(result, None, not result.ndim) if is_subclass else result[()]


def reduce(options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    out, source, mask, initial = operands
    source, first = np.asarray(source), 0 if initial is None else 1
    layouts = host.out_layout(out), host_layout(source)
    chains = resolve_reduce(*layouts, mask is not None, bool(first), ChainOptions(*options))

    def by_steps(array: np.ndarray) -> np.ndarray:
        return array[None] if chains.axis is None else np.moveaxis(array, chains.axis, 0)

    steps = by_steps(source)
    # An exponent of one skips a step.
    work = np.ones((first + len(steps), *steps.shape[1:]), chains.number)
    if first:
        work[0] = promotion.as_number(initial, chains.number)
    chosen = np.empty(source.shape, bool)
    np.copyto(chosen, True if mask is None else mask, "unsafe")
    np.copyto(work[first:], steps, "unsafe", by_steps(chosen))
    # Not reduce: NumPy's float power.reduce gives wrong values on AVX-512.
    last = np.power.accumulate(work, 0, chains.number)[-1, ...]
    return _deliver(last.reshape(chains.result.shape), out, chains, operands[1])


def accumulate(options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    out, source = operands
    source = np.asarray(source)
    chains = resolve_accumulate(host.out_layout(out), host_layout(source), ChainOptions(*options))
    assert chains.axis is not None
    powers = np.power.accumulate(source.astype(chains.number), chains.axis, chains.number)
    return _deliver(powers, out, chains, operands[1])


def at(array: np.ndarray, indices: Any, exponent: np.ndarray, in_double: bool) -> None:
    host.out_layout(array)
    selected = np.array(array[indices])
    # NumPy would stop at a negative exponent with the earlier ones applied.
    options = PowerOptions(casting="unsafe", in_double=in_double)
    number = host.check_power(options, selected, selected, exponent, None).number
    np.power.at(array, indices, exponent.astype(number) if in_double else exponent)
