"""A transpose with arithmetic, on NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.dtypes import DType, native, native_kind_of
from .._core.layout import Layout
from .._core.views import host_layout
from .._rules import promotion
from .._rules.blending import BlendOptions, Steps, resolve_blend
from . import host


def check_blend(
    options: BlendOptions, out: Any, a: np.ndarray, terms: Sequence[Any]
) -> tuple[Layout, Steps]:
    """Raise every error before anything is written."""
    described = [
        None if x is None else host_layout(x) if isinstance(x, np.ndarray) else native_kind_of(x)
        for x in terms
    ]
    options = options._replace(dtype=None if options.dtype is None else native(options.dtype))
    result, _, steps = resolve_blend(host.out_layout(out), host_layout(a), described, options)
    for term, number in zip(terms, (steps.scaled, steps.weighted, steps.weighted)):
        if type(term) is int:
            promotion.as_number(term, number)
    return result, steps


def terms_of(given: Sequence[Any]) -> list[Any]:
    return [None if x is None else host.operand(x) for x in given]


def _as(x: Any, number: DType) -> Any:
    is_array = isinstance(x, np.ndarray | np.generic)
    return x.astype(number, copy=False) if is_array else promotion.as_number(x, number)


def _apply(operation: Any, x: Any, y: Any, number: DType) -> Any:
    return operation(_as(x, number), _as(y, number))


def blend(given: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    (out, a, *rest), options = operands, BlendOptions(*given)
    a, (alpha, add, beta) = np.asanyarray(a), terms_of(rest)
    layout, steps = check_blend(options, out, a, (alpha, add, beta))
    value = view = a.transpose(options.axes)
    if options.conj and a.dtype.kind == "c":
        value = np.conjugate(value)
    if alpha is not None:
        value = _apply(np.multiply, alpha, value, steps.scaled)
    if beta is None and add is not None:
        value = _apply(np.add, value, add, steps.total)
    elif add is not None and not options.skips_add:
        kept = _as(beta, steps.weighted) != 0
        total = _apply(np.add, value, _apply(np.multiply, beta, add, steps.weighted), steps.total)
        value = total if kept.all() else np.where(kept, total, _as(value, steps.total))
    value = np.asanyarray(_as(value, steps.total))
    if out is None:
        dtype = layout.dtype if options.dtype is None else options.dtype
        return value.astype(dtype, "C", copy=np.may_share_memory(value, view))
    out[...] = value
    return out
