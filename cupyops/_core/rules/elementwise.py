"""Everything that a power's arguments settle before any element is read."""

from typing import Any, NamedTuple

from ..dtypes import DType, Kind
from ..layout import Layout
from . import promotion, shapes

COUNT_NEEDS_OUT = "count needs out, which supplies the elements that are left alone"
CORRECT_NEEDS_GPU = "rounding='correct' needs a GPU: pass device='cuda', or GPU arrays"


class PowerOptions(NamedTuple):
    casting: str = "same_kind"
    order: Any = "K"
    dtype: DType | None = None
    subok: bool = True
    rounding: str = "faithful"
    check: bool = True
    count: int | None = None  # type: ignore[assignment]
    in_double: bool = False  # whether it is float_power


class ResolvedPower(NamedTuple):
    """The layouts all have the result's shape. None is a scalar, or no mask."""

    out: Layout
    base: Layout | None
    exponent: Layout | None
    mask: Layout | None
    compute_dtype: DType  # that the power is computed in
    correct: bool
    checked: bool  # whether a negative integer exponent has to be looked for
    count: int | None  # type: ignore[assignment]  # None for the whole of `out`
    loses_imaginary: bool


def compute_dtype_for(
    base: Kind, exponent: Kind, out: DType | None, options: PowerOptions
) -> DType:
    dtype = options.dtype
    if options.in_double:
        dtype = promotion.double_dtype(dtype, base, exponent)
    compute_dtype = promotion.loop_dtype(base, exponent, out, dtype, options.casting)
    promotion.check_rounding(options.rounding, compute_dtype)
    return compute_dtype


def _checked_count(count: int | None, out: Layout | None) -> int | None:
    if count is None:
        return None
    if out is None:
        raise ValueError(COUNT_NEEDS_OUT)
    if not 0 <= count <= out.size:
        raise ValueError(f"count must be from 0 to out's size, {out.size}, not {count}")
    return None if count == out.size else count


def resolve_power(
    out: Layout | None,
    base: Layout | Kind,
    exponent: Layout | Kind,
    mask: Layout | None,
    options: PowerOptions,
) -> ResolvedPower:
    """Apply NumPy's rules, and raise every error that does not depend on values."""
    base_kind, exponent_kind = (x.dtype if isinstance(x, Layout) else x for x in (base, exponent))
    compute_dtype = compute_dtype_for(base_kind, exponent_kind, out.dtype if out else None, options)
    if mask:
        promotion.check_mask(mask.dtype)
    order, count = shapes.order_letter(options.order), _checked_count(options.count, out)

    inputs = [x if isinstance(x, Layout) else None for x in (base, exponent, mask)]
    arrays = [layout for layout in inputs if layout]
    shape = shapes.broadcast([layout.shape for layout in arrays])
    if out:
        shape = shapes.broadcast([shape, out.shape])
        shapes.check_out(out, shape)
    else:
        out = shapes.result_layout(shape, compute_dtype, arrays, order)
    base_layout, exponent_layout, mask = (a.broadcast_to(shape) if a else None for a in inputs)
    checked = options.check and promotion.may_be_negative(exponent_kind, compute_dtype)
    conversions = (
        (base_kind, compute_dtype),
        (exponent_kind, compute_dtype),
        (compute_dtype, out.dtype),
    )
    return ResolvedPower(
        out,
        base_layout,
        exponent_layout,
        mask,
        compute_dtype,
        correct=options.rounding == "correct",
        checked=bool(checked and out.size and count != 0),
        count=count,
        loses_imaginary=any(promotion.loses_imaginary(*pair) for pair in conversions),
    )
