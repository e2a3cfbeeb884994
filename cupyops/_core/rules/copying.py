"""Everything that a transpose's or a copy's arguments settle."""

from typing import Any

import numpy as np

from ..dtypes import DType, Kind
from ..layout import Layout, Shape, contiguous
from . import promotion, shapes


def resolve_transpose(
    out: Layout | None, source: Layout, axes: Shape | None, dtype: DType | None
) -> tuple[Layout, Layout]:
    """The result's layout, and the source's as seen through the permutation."""
    view = source.take(shapes.permutation(axes, source.shape))
    dtype = view.dtype if dtype is None else dtype
    if out is None:
        shapes.check_size(view.shape, dtype)
        return contiguous(view.shape, dtype), view
    shapes.check_out(out, view.shape)
    if out.dtype != dtype:
        raise TypeError(
            f"out has dtype {out.dtype}, but the result has dtype {dtype}; "
            "pass dtype=out.dtype to convert"
        )
    return out, view


def check_casting(source: Kind, target: DType, casting: Any) -> None:
    """copyto's rule, under which a Python scalar is weak."""
    if isinstance(source, np.dtype):
        if not np.can_cast(source, target, casting):
            raise TypeError(
                f"Cannot cast array data from {source!r} to {target!r} "
                f"according to the rule {casting!r}"
            )
    elif casting != "unsafe":
        np.copyto(np.empty((), target), source(1), casting)


def as_element(scalar: Any, dtype: DType) -> np.ndarray:
    """A scalar as copyto would store it. A Python int that does not fit raises."""
    element = np.zeros((), dtype)
    if promotion.loses_imaginary(np.asarray(scalar).dtype, dtype):
        scalar = scalar.real
    with np.errstate(all="ignore"):
        if type(scalar) is int and dtype.kind in "iu":
            element[()] = scalar
        else:
            np.copyto(element, scalar, "unsafe")
    return element


def stretched(source: Layout, shape: Shape) -> Layout:
    """copyto's source, broadcast to `shape`. Unlike a ufunc's, it may have spare leading 1s."""
    spare = max(len(source.shape) - len(shape), 0)
    kept = source.take(range(spare, len(source.shape)))
    fits = all(n in (1, m) for n, m in zip(reversed(kept.shape), reversed(shape)))
    if not fits or set(source.shape[:spare]) - {1}:
        raise ValueError(
            f"could not broadcast input array from shape {source.shape} into shape {shape}"
        )
    return kept.broadcast_to(shape)
