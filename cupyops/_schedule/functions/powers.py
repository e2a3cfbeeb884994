"""Element-wise powers."""

from functools import partial
from typing import Any

import numpy as np

from ..._core.dtypes import DType
from ..._core.layout import Layout
from ..._core.rules import promotion
from ..._core.rules.elementwise import PowerOptions, Resolved, resolve_power
from ..._graph import formulas
from ..builder import Builder, dtype_of
from ..plan import RESULT, Buffer, Plan, Scalar, Spec, elementwise

BASE, EXPONENT, MASK = 1, 2, 3


def _scalar_operand(scalar: Any, compute_dtype: DType, checked: bool) -> np.ndarray:
    value = promotion.as_compute_dtype(
        scalar if compute_dtype.kind == "c" else scalar.real, compute_dtype
    )
    if checked and value < 0:
        raise ValueError(promotion.NEGATIVE_EXPONENT)
    return value


def _compute(
    builder: Builder, resolved: Resolved, scalars: dict[int, Scalar], out_given: bool
) -> None:
    out, compute_dtype = Buffer(RESULT, resolved.out), resolved.compute_dtype
    base = Buffer(BASE, resolved.base) if resolved.base else scalars[BASE]
    exponent = Buffer(EXPONENT, resolved.exponent) if resolved.exponent else scalars[EXPONENT]
    mask = Buffer(MASK, resolved.mask) if resolved.mask else None
    # A new result can be thrown away, so its kernel looks for negative exponents as it goes.
    flags = resolved.checked and bool(resolved.exponent) and not out_given
    if resolved.checked and isinstance(exponent, Buffer) and out_given:
        exponent = builder.aligned(exponent)
        builder.refuse_negative(exponent, compute_dtype, mask, resolved.count)
    dtypes = dtype_of(base, compute_dtype), dtype_of(exponent, compute_dtype)
    builder.map(
        formulas.power(*dtypes, compute_dtype, out.layout.dtype, resolved.correct, flags),
        [out, builder.flag()] if flags else [out],
        [base, exponent],
        mask,
        resolved.count,
        refusal=promotion.NEGATIVE_EXPONENT if flags else "",
    )


@elementwise
def prepare_power(spec: Spec) -> Plan:
    (out, base, exponent, mask), options = spec.operands, PowerOptions(*spec.options)
    resolved, builder = resolve_power(out, base, exponent, mask, options), Builder(spec)
    scalars = {
        slot: builder.scalar(
            slot, partial(_scalar_operand, compute_dtype=resolved.compute_dtype, checked=checked)
        )
        for slot, checked in ((BASE, False), (EXPONENT, resolved.checked))
        if not isinstance(spec.operands[slot], Layout)
    }
    if mask and not out:
        builder.fill(Buffer(RESULT, resolved.out), None, purpose="zero what `where` leaves out")
    if resolved.out.size and resolved.count != 0:
        _compute(builder, resolved, scalars, out is not None)
    return builder.finish(
        resolved.out,
        grows=resolved.count is None,
        subok=options.subok,
        loses_imaginary=resolved.loses_imaginary,
        instead_of_waiting="pass check=False",
    )
