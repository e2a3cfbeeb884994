"""Everything that a transpose's or a copy's arguments settle."""

from typing import Any

import numpy as np

from .._plan.layout import Layout, Shape, contiguous
from . import shapes


def resolve(
    source: Layout, axes: Shape | None, out: Layout | None, dtype: Any
) -> tuple[Layout, Layout]:
    """The result's layout, and the source's as seen through the permutation."""
    view = source.take(shapes.permutation(axes, source.shape))
    dtype = view.dtype if dtype is None else np.dtype(dtype)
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


def stretched(source: Layout, out: Layout) -> Layout:
    """copyto's source, broadcast to `out`. Unlike a ufunc's, it may have spare leading 1s."""
    shapes.check_out(out, out.shape)
    spare = max(len(source.shape) - len(out.shape), 0)
    kept = source.take(range(spare, len(source.shape)))
    fits = all(n in (1, m) for n, m in zip(reversed(kept.shape), reversed(out.shape)))
    if not fits or set(source.shape[:spare]) - {1}:
        raise ValueError(
            f"could not broadcast input array from shape {source.shape} into shape {out.shape}"
        )
    return kept.broadcast_to(out.shape)
