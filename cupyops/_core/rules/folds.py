"""Everything that the arguments of reduce, accumulate and at settle."""

from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..dtypes import DType
from ..layout import Layout, Shape, contiguous
from . import promotion, shapes


class FoldOptions(NamedTuple):
    axis: int | Shape | None
    dtype: DType | None
    in_double: bool  # whether it is float_power's
    keepdims: bool = False


class Folds(NamedTuple):
    compute_dtype: DType
    axis: int | None  # that they run along; None if each element is a fold by itself
    result: Layout


def _folds(
    out: Layout | None, source: DType, axis: int | None, shape: Shape, options: FoldOptions
) -> Folds:
    dtype = promotion.double_dtype(options.dtype, source) if options.in_double else options.dtype
    compute_dtype = promotion.loop_dtype(source, source, None, dtype, "unsafe")
    if out:
        shapes.check_out(out, shape)
    return Folds(compute_dtype, axis, out or contiguous(shape, compute_dtype))


def resolve_reduce(
    out: Layout | None, source: Layout, masked: bool, has_initial: bool, options: FoldOptions
) -> Folds:
    # NumPy's own errors, from an array of at most one element. It allows only one axis.
    sample = np.ones([min(n, 1) for n in source.shape])
    where = np.ones((), bool) if masked else True
    np.power.reduce(sample, options.axis, where=where, initial=1 if has_initial else None)
    rank = len(source.shape)
    wanted = range(rank) if options.axis is None or not rank else options.axis
    axes = normalize_axis_tuple(wanted, rank)
    kept = [(1,) * options.keepdims if i in axes else (n,) for i, n in enumerate(source.shape)]
    return _folds(out, source.dtype, axes[0] if axes else None, sum(kept, ()), options)


def resolve_accumulate(out: Layout | None, source: Layout, options: FoldOptions) -> Folds:
    rank = len(source.shape)
    np.power.accumulate(np.ones((1,) * rank), options.axis)  # type: ignore[arg-type]
    (axis,) = normalize_axis_tuple(options.axis or 0, rank)
    return _folds(out, source.dtype, axis, source.shape, options)


def scattered_layout(array: Layout) -> Layout:
    """The layout that `at` writes: the array's own, or that of an aligned copy."""
    return array if array.aligned else contiguous(array.shape, array.dtype)
