"""The rule of CuPy's reductions. It leaves a call if CuPy's answer is in any doubt."""

from math import prod

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..._core.dtypes import DType, real_dtype
from ..._core.layout import Layout, Shape, contiguous
from ..._core.rules import promotion, shapes
from ..._graph.node import Node
from ..._graph.primitives import BOOL
from ..._graph.reduction import INDEX, MAX_INTEGER_VARIANCE_LENGTH
from ..._graph.statistics import Statistic
from ..._graph.table import FUNCTIONS, Bits, Function, Reducing
from ..refusals import OVERLAP, require, truncates
from .internals import COMPARES_BFLOAT16_EXACTLY, SCALARS, cupy
from .ufuncs import applied
from .values import Application, Value

FORTRAN_ORDER = "CuPy may give its result in Fortran order"
NOT_VECTORS = "only a product of two vectors of one length is a sum"
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_MAX_CUB_SIZE = 2**31 - 1
_CORE = cupy._core


def uses_cub() -> bool:
    chosen = _CORE._accelerator
    return chosen.ACCELERATOR_CUB in chosen.get_routine_accelerators()


def _dtypes(row: Reducing, source: DType, wanted: DType | None) -> tuple[DType, DType]:
    """The one to work in, and the result's."""
    exact = source.kind in "biu"
    if wanted is not None:
        require(not (truncates(source, wanted) or wanted.type not in SCALARS))
        require(not promotion.loses_imaginary(source, wanted) and wanted.isnative)
    if row.typing == "total":
        widened = np.dtype(np.uint64 if source.kind == "u" else np.int64) if exact else source
        return (widened, widened) if wanted is None else (wanted, wanted)
    if row.typing == "average":
        result = wanted if wanted is not None else _FLOAT64 if exact else source
        require(result.kind not in ("biuV" if row.skips_nans else "biu"))
        return result, result
    if row.typing in ("spread", "norm"):
        # Beyond these, CuPy rounds the mean to the array's dtype, or gives another than was asked.
        require(source.kind != "V" and not (exact and row.typing == "norm"))
        if wanted is None:
            return (_FLOAT64, _FLOAT64) if exact else (source, real_dtype(source))
        require(not (row.skips_nans or exact) and wanted in (_FLOAT32, _FLOAT64))
        return np.promote_types(source, wanted), wanted
    require(wanted is None)
    if row.typing == "extreme":  # CuPy cannot subtract bools, or skip complex NaNs
        require(not (row.after and source == BOOL) and not (row.skips_nans and source.kind == "c"))
    results = {"truth": (BOOL, BOOL), "count": (INDEX, INDEX), "position": (source, INDEX)}
    return results.get(row.typing, (source, source))


def _flushes(row: Reducing, source: Layout, axes: Shape, cub_is_in_use: bool) -> bool:
    """Whether subnormals compare as zero. They do in CuPy's own kernels, and not in CUB's."""
    if not (row.tests_truth or row.typing in ("extreme", "position")):
        return False
    if source.dtype == ml_dtypes.bfloat16:  # CUB has none, and max and min are float32's
        return row.typing == "extreme" or not COMPARES_BFLOAT16_EXACTLY
    if row.tests_truth or source.dtype != _FLOAT32:
        return row.tests_truth
    rank, order = len(source.shape), "C" if shapes.is_contiguous(source, "C") else "F"
    innermost = range(rank - len(axes), rank) if order == "C" else range(len(axes))
    finds_one_position = row.typing == "position" and not row.skips_nans and len(axes) == rank
    fits_cub = (
        (row.is_in_cub or finds_one_position)
        and shapes.is_contiguous(source, order)
        and axes == tuple(innermost)
        and source.size <= _MAX_CUB_SIZE
    )
    return not (cub_is_in_use and fits_cub)


def _may_follow_fortran_order(row: Reducing, source: Layout, axes: Shape, result: Layout) -> bool:
    """In CUB, a result's strides and an index over several axes follow the array's order."""
    if not (axes == tuple(range(len(axes))) and shapes.is_contiguous(source, "F")):
        return False
    moving = [axis for axis in axes if source.shape[axis] > 1]
    fortran = contiguous(result.shape, result.dtype, range(len(result.shape)))
    return fortran != result or (row.typing == "position" and len(moving) > 1)


def has_library_bits(row: Function, source: DType, wanted: DType | None) -> bool:
    """Whether CuPy's answer is ours for all values, so that CuPy may run the call meanwhile."""
    if row.bits is Bits.FOR_INTEGERS:
        return source.kind in "iu" and wanted is None
    return row.bits is Bits.ALWAYS or (row.bits is Bits.BUT_FOR_BOOLS and source != BOOL)


def reduction(call: Application) -> Value:
    (axis, wanted, ddof, keepdims), (value,), row = call.options, call.inputs, call.row.reducing
    assert row
    source, rank = value.layout, len(value.layout.shape)
    axes = tuple(range(rank) if axis is None else sorted(normalize_axis_tuple(axis, rank)))
    length = prod(source.shape[axis] for axis in axes)
    require(value.has_known_strides and source.size > 0)
    require(length > 1 or call.row.name == "dot" or row.typing == "truth")
    require(source.dtype.type in SCALARS and not (row.typing == "norm" and len(axis or ()) > 2))
    # With no degrees of freedom left, CuPy's nanvar is infinite or NaN by the order of its work.
    require(0 <= ddof < (2 if row.skips_nans else length))
    require(row.typing != "spread" or length <= MAX_INTEGER_VARIANCE_LENGTH)

    working, dtype = _dtypes(row, source.dtype, wanted)
    flushes = _flushes(row, source, axes, call.context.uses_cub)
    statistic = Statistic(row, axes, keepdims, working, dtype, ddof, flushes)
    result = contiguous(statistic.shape_from(source.shape), dtype)
    require(not _may_follow_fortran_order(row, source, axes, result), FORTRAN_ORDER)
    for out in filter(None, call.outs):
        require(out.layout.shape == result.shape and out.layout.dtype == dtype)
    require(
        all(x.layout.aligned for x in (value, *call.outs) if x and x.node.operation == "array"),
        OVERLAP,
    )
    call.context.has_library_bits &= has_library_bits(call.row, source.dtype, wanted)
    return Value(Node("reduce", [value.node], dtype, statistic), result)


def dot(call: Application) -> Value:
    """Of two vectors. As in CuPy, each product is rounded to the result's dtype and then summed."""
    a, b = (x.layout for x in call.inputs)
    require(len(a.shape) == 1 and a.shape == b.shape, NOT_VECTORS)
    products = applied(call, "multiply", *call.inputs)
    dtype = products.layout.dtype
    require(dtype.kind in "iufc" and dtype == np.promote_types(a.dtype, b.dtype))
    require(a.aligned and b.aligned, OVERLAP)
    summing = call.row._replace(reducing=FUNCTIONS["sum"].reducing)
    return reduction(Application(call.context, summing, (None, dtype, 0, False), [products]))
