"""A transpose with arithmetic, on NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import DType, native, native_kind_of
from ..._core.layout import Layout
from ..._core.rules import promotion
from ..._core.rules.axpby import AxpbyOptions, Steps, resolve_axpby
from ..._core.views import host_layout
from ..._graph import formulas
from ..._graph.expression import expression_of, leaves_of
from . import arrays as host


def check_axpby(
    options: AxpbyOptions, out: Any, a: np.ndarray, terms: Sequence[Any]
) -> tuple[Layout, Steps]:
    """Raise every error before anything is written."""
    described = [
        None if x is None else host_layout(x) if isinstance(x, np.ndarray) else native_kind_of(x)
        for x in terms
    ]
    options = options._replace(dtype=None if options.dtype is None else native(options.dtype))
    result, _, steps = resolve_axpby(host.out_layout(out), host_layout(a), described, options)
    for term, compute_dtype in zip(terms, (steps.scaled, steps.weighted, steps.weighted)):
        if type(term) is int:
            promotion.as_compute_dtype(term, compute_dtype)
    return result, steps


def terms_of(given: Sequence[Any]) -> list[Any]:
    return [None if x is None else host.operand(x) for x in given]


def _as_input(x: Any, compute_dtype: DType) -> Any:
    """As an expression takes it: a Python scalar is converted first."""
    is_array = isinstance(x, np.ndarray | np.generic)
    return np.asanyarray(x) if is_array else promotion.as_compute_dtype(x, compute_dtype)


def axpby(given: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    (out, a, *rest), options = operands, AxpbyOptions(*given)
    a, terms = np.asanyarray(a), terms_of(rest)
    layout, steps = check_axpby(options, out, a, terms)
    view, used = a.transpose(options.axes), [terms[0], None, None] if options.skips_add else terms
    compute_dtypes = steps.scaled, steps.weighted, steps.weighted
    inputs = [view, *(x if x is None else _as_input(x, d) for x, d in zip(used, compute_dtypes))]
    arrays = [x for x in inputs if x is not None]
    leaves = leaves_of(x.dtype for x in arrays)
    first, *others = leaves
    alpha, add, beta = (None if x is None else others.pop(0) for x in inputs[1:])
    formula = formulas.axpby(first, alpha, add, beta, steps, options.conj)
    (value,) = expression_of(leaves, formula).evaluate(arrays)
    if out is None:
        dtype = layout.dtype if options.dtype is None else options.dtype
        return value.astype(dtype, "C", copy=np.may_share_memory(value, view))
    out[...] = value
    return out
