"""Everything that the arguments of a transpose with arithmetic settle."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import CONVERTIBLE, FLOAT8, DType, Kind, native, real_dtype
from ..layout import Layout, Shape
from . import promotion
from .copying import resolve_transpose

NAMES = ("alpha", "add", "beta")  # the operands after `out` and `a`
_FLOAT32 = np.dtype(np.float32)


class AxpbyOptions(NamedTuple):
    axes: Shape | None = None
    dtype: DType | None = None
    conj: bool = False
    skips_add: bool = False  # whether the host can see that beta is 0
    adds_a: bool = False  # whether `add` is known to be `a` itself


class Steps(NamedTuple):
    """The dtypes that ``alpha * t + beta * add`` is worked out in."""

    scaled: DType
    weighted: DType
    total: DType


def _promoted(operation: Callable[..., Any], *kinds: Kind) -> DType:
    # Older versions of ml_dtypes promote its floats beside a Python scalar.
    short = [k for k in kinds if getattr(k, "name", "") in ("bfloat16", *FLOAT8)]
    kinds = tuple(short[0] if short and (k is int or k is float) else k for k in kinds)
    samples = (np.empty(0, k) if isinstance(k, np.dtype) else k(1) for k in kinds)
    return np.dtype(operation(*samples).dtype)


def widened(compute_dtype: DType, dtype: DType | None) -> DType:
    """Arithmetic that could wrap or leave its range is done in a dtype that holds `dtype` too."""
    if dtype is None:
        return compute_dtype
    is_short = compute_dtype.kind in "biu" or compute_dtype.name in FLOAT8
    if not (is_short or real_dtype(compute_dtype).itemsize < real_dtype(dtype).itemsize):
        return compute_dtype
    promotion.check_conversion(native(compute_dtype), native(dtype))
    # This is result_type, and works for the floats of ml_dtypes too.
    return _promoted(np.add, compute_dtype, native(dtype))


def steps_for(
    source: DType, alpha: Kind | None, add: Kind | None, beta: Kind | None, dtype: DType | None
) -> Steps:
    """`dtype` is the argument of that name."""
    for kind in (source, alpha, add, beta):
        if isinstance(kind, np.dtype):
            promotion.check_number(kind, "do arithmetic in", CONVERTIBLE)

    def dtype_of(operation: Callable[..., Any], *kinds: Kind) -> DType:
        return widened(_promoted(operation, *kinds), dtype)

    scaled = source if alpha is None else dtype_of(np.multiply, alpha, source)
    if add is None:
        return Steps(scaled, scaled, scaled)
    terms = [add] if beta is None else [beta, add]
    if not any(isinstance(kind, np.dtype) for kind in terms):
        total = scaled
        for kind in terms:  # Python's scalars, whose product is weak too
            total = _promoted(np.add, total, kind)
        total = widened(total, dtype)
        return Steps(scaled, total, total)
    weighted: Any = add if beta is None else dtype_of(np.multiply, beta, add)
    total = dtype_of(np.add, scaled, weighted)
    return Steps(scaled, total if beta is None else weighted, total)


def advice_on(source: DType, terms: Sequence[Layout | Kind | None], dtype: DType | None) -> str:
    """How to keep out of float64, where only a Python float brings it in and `dtype` drops it."""
    if dtype is None or dtype.itemsize > 4:
        return ""
    kinds = [x.dtype if isinstance(x, Layout) else x for x in terms]
    single = [_FLOAT32 if kind is float else kind for kind in kinds]
    as_given, in_single = (steps_for(source, x, y, z, dtype).total for x, y, z in (kinds, single))
    if (as_given.char, in_single.char) != ("d", "f"):
        return ""
    spelling = ", ".join(f"{x}=np.float32(...)" for x, kind in zip(NAMES, kinds) if kind is float)
    return f"it works in float64 as NumPy would, which is slow on consumer GPUs: pass {spelling}"


def check_fits(name: str, given: Sequence[int], shape: Sequence[int]) -> None:
    fits = all(n == 1 or n == m for n, m in zip(reversed(given), reversed(shape)))
    if len(given) > len(shape) or not fits:
        raise ValueError(
            f"{name} has shape {tuple(given)}, which does not broadcast to the result's, "
            f"{tuple(shape)}"
        )


def resolve_axpby(
    out: Layout | None, source: Layout, terms: Sequence[Layout | Kind | None], options: AxpbyOptions
) -> tuple[Layout, Layout, Steps]:
    """The result's layout, the source's as seen through the permutation, and the dtypes."""
    alpha, add, beta = (x.dtype if isinstance(x, Layout) else x for x in terms)
    steps = steps_for(source.dtype, alpha, add, beta, options.dtype)
    dtype = steps.total if options.dtype is None else options.dtype
    promotion.check_conversion(steps.total, dtype)
    result, view = resolve_transpose(out, source, options.axes, dtype)
    for name, term in zip(NAMES, terms):
        if isinstance(term, Layout):
            check_fits(name, term.shape, view.shape)
    return result, view, steps
