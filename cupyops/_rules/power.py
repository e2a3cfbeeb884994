"""Everything that a power's arguments settle before any element is read."""

import operator
from typing import Any, NamedTuple

from .._plan.layout import Device, DType, Layout
from .._plan.plan import Plan
from .._plan.power import plan_power
from . import dtypes, shapes


class Options(NamedTuple):
    casting: str = "same_kind"
    order: Any = "K"
    dtype: Any = None
    rounding: str = "faithful"
    check: bool = True
    count: int | None = None  # type: ignore[assignment]


class Resolved(NamedTuple):
    """The layouts all have the result's shape. None is a scalar, or no mask."""

    out: Layout
    base: Layout | None
    exponent: Layout | None
    mask: Layout | None
    number: DType
    correct: bool
    checked: bool  # whether a negative integer exponent has to be looked for
    count: int | None  # type: ignore[assignment]  # None for the whole of `out`

    def plan(self, device: Device) -> Plan:
        return plan_power(
            *self[:4], number=self.number, correct=self.correct, count=self.count, device=device
        )


def _checked_count(count: Any, out: Layout | None) -> int | None:
    if count is None:
        return None
    if out is None:
        raise ValueError("count needs out, which supplies the elements that are left alone")
    if not 0 <= operator.index(count) <= out.size:
        raise ValueError(f"count must be from 0 to out's size, {out.size}, not {count}")
    return None if count == out.size else int(count)


def resolve(
    base: Layout | dtypes.Kind,
    exponent: Layout | dtypes.Kind,
    out: Layout | None,
    mask: Layout | None,
    options: Options,
) -> Resolved:
    """Apply NumPy's rules, and raise every error that does not depend on values."""
    kinds = [x.dtype if isinstance(x, Layout) else x for x in (base, exponent)]
    number = dtypes.loop_dtype(
        kinds[0], kinds[1], out.dtype if out else None, options.dtype, options.casting
    )
    dtypes.check_rounding(options.rounding, number)
    if mask:
        dtypes.check_mask(mask.dtype)
    order, count = shapes.order_letter(options.order), _checked_count(options.count, out)

    inputs = [x if isinstance(x, Layout) else None for x in (base, exponent, mask)]
    arrays = [layout for layout in inputs if layout]
    shape = shapes.broadcast([layout.shape for layout in arrays])
    if out:
        shape = shapes.broadcast([shape, out.shape])
        shapes.check_out(out, shape)
    else:
        out = shapes.result_layout(shape, number, arrays, order)
    base_layout, exponent_layout, mask = (a.broadcast_to(shape) if a else None for a in inputs)
    checked = options.check and dtypes.may_be_negative(kinds[1], number)
    return Resolved(
        out,
        base_layout,
        exponent_layout,
        mask,
        number,
        options.rounding == "correct",
        bool(checked and out.size and count != 0),
        count,
    )
