"""Element-wise powers."""

from functools import partial
from typing import Any

import numpy as np

from .._core.dtypes import DType
from .._core.layout import Layout, dense_like
from .._plan.power_kernels import plan_power
from .._rules import promotion
from .._rules.elementwise import PowerOptions, Resolved, resolve_power
from .builder import Builder
from .call import RESULT, Buffer, Call, Scalar, Spec

BASE, EXPONENT, MASK = 1, 2, 3


def _scalar_operand(scalar: Any, number: DType, checked: bool) -> np.ndarray:
    value = promotion.as_number(scalar if number.kind == "c" else scalar.real, number)
    if checked and value < 0:
        raise ValueError(promotion.NEGATIVE_EXPONENT)
    return value


def _compute(
    builder: Builder, resolved: Resolved, scalars: dict[int, Scalar], out_given: bool
) -> None:
    result = out = Buffer(RESULT, resolved.out)
    if not out.layout.aligned:
        out = builder.temporary(dense_like(out.layout))

    def readable(slot: int, layout: Layout | None) -> Buffer | None:
        return builder.aligned(builder.apart(Buffer(slot, layout), out)) if layout else None

    base, exponent = readable(BASE, resolved.base), readable(EXPONENT, resolved.exponent)
    mask = readable(MASK, resolved.mask)
    # A new result can be thrown away, so its kernel looks for negative exponents as it goes.
    flag = builder.flag() if resolved.checked and exponent and not out_given else None
    if resolved.checked and exponent and out_given:
        builder.refuse_negative(exponent, resolved.number, mask, resolved.count)
    if out is not result and (mask or resolved.count is not None):
        builder.copy(out, result, purpose="keep the elements that are left alone")
    launch = plan_power(
        out.layout,
        base and base.layout,
        exponent and exponent.layout,
        mask and mask.layout,
        number=resolved.number,
        correct=resolved.correct,
        count=resolved.count,
        target=builder.target,
    )
    inputs = base or scalars[BASE], exponent or scalars[EXPONENT], mask
    if flag:
        builder.add(launch, out, flag, *inputs, outputs=2, refusal=promotion.NEGATIVE_EXPONENT)
    else:
        builder.add(launch, out, None, *inputs)
    if out is not result:
        builder.copy(result, out, purpose="fill a misaligned out")


def prepare_power(spec: Spec) -> Call:
    (out, base, exponent, mask), options = spec.operands, PowerOptions(*spec.options)
    resolved, builder = resolve_power(out, base, exponent, mask, options), Builder(spec)
    scalars = {
        slot: builder.scalar(
            slot, partial(_scalar_operand, number=resolved.number, checked=checked)
        )
        for slot, checked in ((BASE, False), (EXPONENT, resolved.checked))
        if not isinstance(spec.operands[slot], Layout)
    }
    if resolved.out.size and resolved.count != 0:
        _compute(builder, resolved, scalars, out is not None)
    return builder.finish(
        resolved.out,
        subok=options.subok,
        loses_imaginary=resolved.loses_imaginary,
        instead_of_waiting="pass check=False",
    )
