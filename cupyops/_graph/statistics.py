"""Turns a row of the table that reduces into the reducers and expressions that a kernel runs."""

from functools import lru_cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .._core.dtypes import DType
from .._core.layout import Layout, Shape
from .._core.segments import with_axes
from .expression import Expression, apply, convert, expression_of, leaves_of, sealed_if_borrowed
from .primitives import BOOL
from .reduction import Reducer, Reduction
from .table import Reducing


class Statistic(NamedTuple):
    """The detail of a "reduce" node."""

    row: Reducing
    axes: Shape
    keepdims: bool
    working: DType  # that it computes in, though a shorter float is widened to float32
    result: DType
    ddof: int = 0
    flushes: bool = False  # whether elements and results that are subnormal in float32 count as 0

    def shape_from(self, source: Shape) -> Shape:
        if self.keepdims:
            return tuple([1 if axis in self.axes else n for axis, n in enumerate(source)])
        return tuple([n for axis, n in enumerate(source) if axis not in self.axes])

    def padded(self, result: Layout, source: Shape) -> Layout:
        """With an extent of 1 for each reduced axis of an array of that shape."""
        kept = [axis for axis in range(len(source)) if self.keepdims or axis not in self.axes]
        return with_axes(result, [kept.index(i) if i in kept else None for i in range(len(source))])


def _widened(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype.name in ("float16", "bfloat16") else dtype


def _may_overflow(row: Reducing, source: DType, working: DType) -> bool:
    """Whether partial results could leave the range of `working`, and so combine to a NaN."""
    if working.kind not in "fc":
        return False
    if (
        row.typing in ("total", "average")
        and row.reducers != ("prod",)
        and source.kind not in "biu"
    ):
        return bool(ml_dtypes.finfo(source).maxexp >= np.finfo(working).maxexp)
    return row.reducers == ("prod",)


@lru_cache(maxsize=256)
def reduction_of(statistic: Statistic, elements: Expression) -> Reduction:
    """It converts as CuPy does."""
    row, flushes, working = statistic.row, statistic.flushes, _widened(statistic.working)
    value, names = sealed_if_borrowed(elements.outputs[0]), row.reducers
    source = value.dtype
    skips_nans = row.skips_nans and source.kind not in "biu"
    if skips_nans and row.typing == "total":
        replacing = "nan_to_zero" if names == ("sum",) else "nan_to_one"
        value, skips_nans = apply(replacing, _widened(source), value), False
    elif skips_nans and names == ("mean",):
        names = ("nanmean",)
    if row.tests_truth:
        value = convert(value, BOOL, "convert_as_cupy" if flushes else "convert")

    is_short = value.dtype.kind in "biu" and value.dtype.itemsize < 4
    if is_short and names[0] in ("mean", "var", *(["sum"] if working.kind in "iu" else [])):
        names = (f"integer_{names[0]}",)
        working = np.dtype(np.uint8) if value.dtype == BOOL else value.dtype
    elif is_short and names[0] not in ("sum", "prod"):
        working = np.dtype(np.int32)  # a whole register for each, so that none is packed again
    elif working.kind == "c" and names[0] in ("max", "min"):
        names = tuple(f"complex_{own}" for own in names)
    elif _may_overflow(row, source, working):
        names = (f"guarded_{names[0]}",)
    value = convert(value, working, "convert_as_cupy")
    if flushes and not row.tests_truth:
        value = apply("flush_subnormals", working, value)
    if row.before:
        value = apply(row.before, working, value)
    reducers = tuple(Reducer(x, value.dtype, skips_nans, statistic.ddof) for x in names)

    results = leaves_of(reducer.kind.gives(value.dtype) for reducer in reducers)
    last = apply(row.after, results[0].dtype, *results) if row.after else results[0]
    if row.after and flushes:
        last = apply("flush_subnormals", last.dtype, last)
    before = expression_of(elements.inputs, *[value] * len(reducers))
    return Reduction(before, reducers, expression_of(results, convert(last, statistic.result)))
