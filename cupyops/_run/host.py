"""The operations on NumPy arrays: NumPy's values, under cupyops' dtypes and errors."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from .._plan.layout import SECTOR, Layout, Shape
from .._rules import dtypes
from .._rules.overlap import clobbers
from .._rules.power import Options, Resolved, resolve
from .._rules.transpose import resolve as resolve_transpose

_resolve: Callable[..., Resolved] = lru_cache(maxsize=256)(resolve)


def operand(x: Any) -> Any:
    """Python scalars stay as they are, to remain weak in promotion."""
    return x if type(x) in dtypes.PYTHON_SCALARS else np.asanyarray(x)


def layout_of(array: np.ndarray) -> Layout:
    """The layout that `array` would have on a GPU, where allocations are aligned."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    address = (array.ctypes.data - owner.ctypes.data) % SECTOR
    return Layout(array.shape, array.strides, dtypes.native(array.dtype), address)


def out_layout(out: Any) -> Layout | None:
    if out is None:
        return None
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return layout_of(out)


def leading_boxes(shape: Shape, count: int | None) -> Iterator[tuple[Any, ...]]:
    """Indices that together select the first `count` elements in C order; None is all."""
    if count is None:
        yield (...,)
        return
    position: tuple[int, ...] = ()
    for axis in range(len(shape)):
        whole, count = divmod(count, prod(shape[axis + 1 :]))
        if whole:
            yield (*position, slice(whole), ...)
        position += (whole,)


def spread(x: Any, shape: Shape, box: tuple[Any, ...]) -> Any:
    return np.broadcast_to(x, shape, subok=True)[box] if isinstance(x, np.ndarray) else x


def apart_from(out: np.ndarray | None, x: Any) -> Any:
    """`x`, or a copy if writing `out` piece by piece could change it before it is read."""
    if out is None or not isinstance(x, np.ndarray):
        return x
    return x.copy("K") if clobbers(out, x) else x


def resolve_power(base: Any, exponent: Any, out: Any, mask: Any, options: Options) -> Resolved:
    """Raise every error, a negative exponent's included, before anything is written."""
    base_kind, exponent_kind = (
        layout_of(x) if isinstance(x, np.ndarray) else dtypes.kind_of(x) for x in (base, exponent)
    )
    mask_layout = None if mask is True else layout_of(mask)
    resolved = _resolve(base_kind, exponent_kind, out_layout(out), mask_layout, options)
    if resolved.checked:
        given = exponent if resolved.exponent else dtypes.as_number(exponent, resolved.number)
        for box in leading_boxes(resolved.out.shape, resolved.count):
            exponents, chosen = (spread(x, resolved.out.shape, box) for x in (given, mask))
            if np.minimum.reduce(
                np.asarray(exponents), None, resolved.number, initial=0, where=chosen
            ):
                raise ValueError(dtypes.NEGATIVE_EXPONENT)
    return resolved


def _truncating(base: Any, exponent: Any, number: np.dtype[Any]) -> tuple[Any, Any]:
    """Operands with no negative exponent, whose power is the truncated one."""
    x, y = (dtypes.as_number(a, number) for a in (base, exponent))
    if not (y < 0).any():
        return base, exponent
    vanishes = (y < 0) & (abs(x) != 1)
    return np.where(vanishes, 0, x), np.where(y < 0, y & 1 | vanishes, y)


def power(base: Any, exponent: Any, out: Any, mask: Any, options: Options, subok: bool) -> Any:
    resolved = resolve_power(base, exponent, out, mask, options)
    if resolved.correct:
        raise ValueError("rounding='correct' needs a GPU: pass device='cuda', or GPU arrays")
    if resolved.number.name == "bfloat16":  # see loop_dtype
        base, exponent = (
            dtypes.as_number(x, resolved.number) if np.isscalar(x) else x for x in (base, exponent)
        )
    if not options.check and resolved.number.kind == "i":
        base, exponent = _truncating(base, exponent, resolved.number)
    keywords: dict[str, Any] = {"dtype": resolved.number, "casting": options.casting}
    if resolved.count is None:
        return np.power(
            base, exponent, out=out, where=mask, order=options.order, subok=subok, **keywords
        )
    inputs = [apart_from(out, x) for x in (base, exponent, mask)]
    for box in leading_boxes(out.shape, resolved.count):
        x, y, chosen = (spread(x, out.shape, box) for x in inputs)
        np.power(x, y, out=out[box], where=chosen, **keywords)
    return out


def transpose(a: np.ndarray, axes: Shape | None, out: Any, dtype: Any) -> Any:
    resolve_transpose(layout_of(a), axes, out_layout(out), dtype)
    view = a.transpose(axes)
    if out is None:
        return view.copy("C") if dtype is None else view.astype(dtype, "C")
    out[...] = view
    return out
