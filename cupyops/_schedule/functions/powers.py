"""Element-wise powers."""

from typing import Any

import numpy as np

from ..._core.dtypes import DType
from ..._core.rules import promotion
from ..._core.rules.elementwise import PowerOptions, resolve_power
from ..._graph import formulas, typed
from ..._graph.expression import apply, convert
from ..passes import plan_graph
from ..plan import RESULT, Plan, Spec
from .operands import leaf, scalars_among

BASE, EXPONENT, MASK = 1, 2, 3


def _as_operand(scalar: Any, compute_dtype: DType) -> np.ndarray:
    own = scalar if compute_dtype.kind == "c" else scalar.real
    return promotion.as_compute_dtype(own, compute_dtype)


def _as_checked_exponent(scalar: Any, compute_dtype: DType) -> np.ndarray:
    if (value := _as_operand(scalar, compute_dtype)) < 0:
        raise ValueError(promotion.NEGATIVE_EXPONENT)
    return value


def prepare_power(spec: Spec) -> Plan:
    options = PowerOptions(*spec.options)
    resolved = resolve_power(*spec.operands, options)  # type: ignore[call-arg]
    dtype, out = resolved.compute_dtype, typed.array(RESULT, resolved.out.dtype)
    base = leaf(spec, BASE, dtype, _as_operand)
    exponent = leaf(
        spec, EXPONENT, dtype, _as_checked_exponent if resolved.checked else _as_operand
    )
    mask = typed.array(MASK, resolved.mask.dtype) if resolved.mask else None

    graph = []
    if mask and not spec.operands[RESULT]:
        graph.append(typed.store(out, typed.zero(out.dtype)))
    if resolved.count != 0:
        value = convert(formulas.power(base, exponent, dtype, resolved.correct), out.dtype)
        graph.append(typed.store(out, value, mask, resolved.count))
    if resolved.checked and resolved.exponent:
        flag = typed.flag(out, promotion.NEGATIVE_EXPONENT)
        graph.append(typed.store(flag, apply("is_negative", dtype, exponent), mask, resolved.count))
    return plan_graph(
        graph,
        spec,
        {RESULT: resolved.out},
        scalars_among(base, exponent),
        subok=options.subok,
        loses_imaginary=resolved.loses_imaginary,
        instead_of_waiting="pass check=False",
    )
