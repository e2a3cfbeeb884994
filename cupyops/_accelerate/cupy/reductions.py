"""Prepares a call of one of CuPy's reductions, or leaves it if CuPy's answer is in any doubt."""

from collections.abc import Callable
from itertools import count
from math import prod
from typing import NamedTuple

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..._core.dtypes import DType, real_dtype
from ..._core.layout import Layout, Shape, contiguous
from ..._core.rules import promotion, shapes
from ..._graph import formulas
from ..._graph.expression import Expression
from ..._graph.operations import BOOL
from ..._graph.reduction import INDEX, MAX_INTEGER_VARIANCE_LENGTH, Reduction
from ..._graph.statistics import TRUTH_TESTS, statistic
from ..._schedule.builder import Builder
from ..._schedule.plan import RESULT, Buffer, FallbackError, Plan, Spec
from .. import overrides
from ..overrides import require
from .internals import COMPARES_BFLOAT16_EXACTLY, SCALARS, cupy

FORTRAN_ORDER = "CuPy may give its result in Fortran order"
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_ACCELERATORS = cupy._core._accelerator
_MAX_CUB_SIZE = 2**31 - 1


class Options(NamedTuple):
    """The operands are `out` and the array."""

    function: str
    axis: Shape | None
    dtype: DType | None
    ddof: int
    keepdims: bool
    uses_cub: bool  # whether that is among CuPy's accelerators of routines
    device: int  # the current one


def uses_cub() -> bool:
    return _ACCELERATORS.ACCELERATOR_CUB in _ACCELERATORS.get_routine_accelerators()


def _dtypes(function: str, source: DType, wanted: DType | None) -> tuple[DType, DType]:
    """The one to work in, and the result's."""
    name, exact = function.removeprefix("nan"), source.kind in "biu"
    if wanted is not None:
        require(not (overrides.truncates(source, wanted) or wanted.type not in SCALARS))
        require(not promotion.loses_imaginary(source, wanted) and wanted.isnative)
    if name in ("sum", "prod"):
        widened = np.dtype(np.uint64 if source.kind == "u" else np.int64) if exact else source
        return (widened, widened) if wanted is None else (wanted, wanted)
    if name == "mean":
        result = wanted if wanted is not None else _FLOAT64 if exact else source
        require(result.kind not in "biu" and (name == function or result.kind != "V"))
        return result, result
    if name in ("var", "std", "norm"):
        # Beyond these, CuPy rounds the mean to the array's dtype, or gives another than was asked.
        require(source.kind != "V" and not (exact and name == "norm"))
        if wanted is None:
            return (_FLOAT64, _FLOAT64) if exact else (source, real_dtype(source))
        require(name == function and not exact and wanted in (_FLOAT32, _FLOAT64))
        return np.promote_types(source, wanted), wanted
    require(wanted is None)
    require(not (name == "ptp" and source == BOOL))
    require(not (function in ("nanmax", "nanmin") and source.kind == "c"))
    if name in ("any", "all"):
        return BOOL, BOOL
    if name == "count_nonzero":
        return INDEX, INDEX
    return source, INDEX if name.startswith("arg") else source


def _flushes(options: Options, source: Layout, axes: Shape) -> bool:
    """Whether subnormals compare as zero. They do in CuPy's own kernels, and not in CUB's."""
    name, rank = options.function.removeprefix("nan"), len(source.shape)
    if name not in ("max", "min", "ptp", "argmax", "argmin", *TRUTH_TESTS):
        return False
    if source.dtype == ml_dtypes.bfloat16:  # CUB has none, and max and min are float32's
        return name in ("max", "min", "ptp") or not COMPARES_BFLOAT16_EXACTLY
    if name in TRUTH_TESTS:
        return True
    if source.dtype != _FLOAT32:
        return False
    order = "C" if shapes.is_contiguous(source, "C") else "F"
    innermost = range(rank - len(axes), rank) if order == "C" else range(len(axes))
    fits_cub = (
        shapes.is_contiguous(source, order)
        and axes == tuple(innermost)
        and source.size <= _MAX_CUB_SIZE
        and options.function in ("max", "min", *(("argmax", "argmin") if len(axes) == rank else ()))
    )
    return not (options.uses_cub and fits_cub)


def _may_follow_fortran_order(function: str, source: Layout, axes: Shape, result: Layout) -> bool:
    """In CUB, a result's strides and an index over several axes follow the array's order."""
    if not (shapes.is_contiguous(source, "F") and axes == tuple(range(len(axes)))):
        return False
    moving = [axis for axis in axes if source.shape[axis] > 1]
    fortran = contiguous(result.shape, result.dtype, range(len(result.shape)))
    return fortran != result or ("arg" in function and len(moving) > 1)


def is_exact(function: str, source: DType, wanted: DType | None) -> bool:
    """Whether CuPy's answer is ours for all values, so that CuPy may run the call meanwhile."""
    if function in TRUTH_TESTS:
        return True
    if source == BOOL:  # CuPy may take a true byte other than 1 for its own number
        return False
    if "arg" in function:  # which of several NaNs CuPy finds depends on its order of work
        return function.startswith("nan") or source.kind in "iu"
    divides = function.endswith(("mean", "var", "std", "norm"))
    return source.kind in "iu" and wanted is None and not divides


class Resolved(NamedTuple):
    axes: Shape
    result: Layout
    statistic: Callable[[Expression], Reduction]  # from the expression of its elements

    def padded(self, result: Layout, shape: Shape) -> Layout:
        """With an extent of 1 for each reduced axis of an array of that shape."""
        kept = [axis for axis in range(len(shape)) if axis not in self.axes]
        steps = dict(zip(kept if len(result.shape) < len(shape) else count(), result.strides))
        extents = tuple([n if axis in kept else 1 for axis, n in enumerate(shape)])
        return result._replace(
            shape=extents, strides=tuple([steps.get(axis, 0) for axis in range(len(shape))])
        )


def resolve(options: Options, source: Layout) -> Resolved:
    function, axis, wanted, ddof, keepdims, _, _ = options
    rank = len(source.shape)
    axes = tuple(range(rank) if axis is None else sorted(normalize_axis_tuple(axis, rank)))
    length = prod(source.shape[axis] for axis in axes)
    require(source.size > 0 and length > 1)
    require(source.dtype.type in SCALARS and source.dtype.isnative)
    # With no degrees of freedom left, CuPy's nanvar is infinite or NaN by the order of its work.
    require(0 <= ddof < (2 if function.startswith("nan") else length))
    require(length <= MAX_INTEGER_VARIANCE_LENGTH or not function.endswith(("var", "std")))

    working, dtype = _dtypes(function, source.dtype, wanted)
    kept = [number for number in range(rank) if number not in axes]
    padded = tuple([1 if number in axes else n for number, n in enumerate(source.shape)])
    result = contiguous(padded if keepdims else tuple([padded[i] for i in kept]), dtype)
    if _may_follow_fortran_order(function, source, axes, result):
        raise FallbackError(FORTRAN_ORDER)
    flushes = _flushes(options, source, axes)
    return Resolved(axes, result, lambda x: statistic(function, x, working, dtype, ddof, flushes))


@overrides.leaving_errors
def prepare_reduction(spec: Spec) -> Plan:
    options, (out, source) = Options(*spec.options), spec.operands
    resolved = resolve(options, source)
    result = out or resolved.result
    shapes.check_out(result, resolved.result.shape)
    require(result.dtype == resolved.result.dtype)
    if spec.distances or not (source.aligned and result.aligned):
        raise FallbackError(overrides.OVERLAP)
    builder, written = Builder(spec), Buffer(RESULT, resolved.padded(result, source.shape))
    reduction = resolved.statistic(formulas.copy(source.dtype, source.dtype))
    builder.reduce(reduction, resolved.axes, [written], [Buffer(1, source)])
    return builder.finish(result, optional=is_exact(options.function, source.dtype, options.dtype))
