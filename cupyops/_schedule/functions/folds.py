"""Powers applied in turn: reduce, accumulate and at."""

from typing import Any

import numpy as np

from ..._core.dtypes import DType
from ..._core.layout import Layout, dense_like
from ..._core.rules import copying, promotion
from ..._core.rules.folds import (
    FoldOptions,
    Folds,
    resolve_accumulate,
    resolve_reduce,
    scattered_layout,
)
from ..._graph.typed import Scalar
from ..._traversals.folds import plan_at, plan_folds
from ..builder import Builder
from ..plan import RESULT, Buffer, Plan, Spec, Step

SOURCE, MASK, INITIAL = 1, 2, 3  # of reduce
OFFSETS, EXPONENTS = 1, 2  # of at


def _by_steps(array: Buffer, axis: int | None) -> Buffer:
    """With the axis that the folds run along first."""
    layout = array.layout
    if axis is None:
        return array.seen_as(layout.broadcast_to((1, *layout.shape)))
    return array.seen_as(layout.take([axis, *(i for i in range(len(layout.shape)) if i != axis)]))


def _from_second_step(steps: Buffer) -> Buffer:
    length, *others = steps.layout.shape
    return steps.seen_as(
        steps.layout._replace(shape=(length - 1, *others)), steps.layout.strides[0]
    )


def _run_folds(
    builder: Builder,
    result: Buffer,
    steps: Buffer,
    compute_dtype: DType,
    mask: Buffer | None = None,
    initial: Buffer | Scalar | None = None,
) -> None:
    """`result` has the first axis of `steps` only if it keeps every step."""
    promotion.check_conversion(steps.layout.dtype, compute_dtype)
    promotion.check_conversion(compute_dtype, result.layout.dtype)
    if not result.layout.size:
        return
    out = result if result.layout.aligned else builder.temporary(dense_like(result.layout))
    steps, mask = builder.aligned(builder.apart(steps, out)), mask and builder.apart(mask, out)
    exponents = steps if initial else _from_second_step(steps)
    if compute_dtype.kind == "i" and exponents.layout.size:
        builder.refuse_negative(exponents, compute_dtype, mask)
    if isinstance(initial, Buffer):
        initial = builder.aligned(builder.apart(initial, out))
    first = initial.layout if isinstance(initial, Buffer) else bool(initial)
    launch = plan_folds(
        out.layout, steps.layout, mask and mask.layout, first, compute_dtype, builder.target
    )
    builder.add(Step(launch, (out, steps, mask, initial)))
    if out is not result:
        builder.copy(result, out, purpose="fill a misaligned out")


def _finish(builder: Builder, source: DType, folds: Folds) -> Plan:
    conversions = (source, folds.compute_dtype), (folds.compute_dtype, folds.result.dtype)
    return builder.finish(
        folds.result,
        loses_imaginary=any(promotion.loses_imaginary(*pair) for pair in conversions),
        instead_of_waiting="pass an unsigned or a floating-point dtype=",
    )


def _initial(builder: Builder, initial: Any, compute_dtype: DType) -> Buffer | Scalar | None:
    if initial is None:
        return None
    if not isinstance(initial, Layout):
        builder.scalars.append(Scalar(INITIAL, initial, compute_dtype, promotion.as_compute_dtype))
        return builder.scalars[-1]
    if initial.shape:
        raise ValueError(f"initial must be a scalar, not an array of shape {initial.shape}")
    promotion.check_conversion(initial.dtype, compute_dtype)
    return Buffer(INITIAL, initial)


def prepare_reduce(spec: Spec) -> Plan:
    (out, source, mask, initial), builder = spec.operands, Builder(spec)
    options = FoldOptions(*spec.options)
    folds = resolve_reduce(out, source, bool(mask), initial is not None, options)
    if mask:
        mask = _by_steps(Buffer(MASK, copying.stretched(mask, source.shape)), folds.axis)
        if mask.layout.dtype != bool:
            mask = builder.duplicate(mask, "convert the mask", np.dtype(bool))
    others = [i for i in range(len(source.shape)) if i != folds.axis]
    result = Buffer(RESULT, folds.result.take(others) if options.keepdims else folds.result)
    steps = _by_steps(Buffer(SOURCE, source), folds.axis)
    _run_folds(
        builder,
        result,
        steps,
        folds.compute_dtype,
        mask,
        _initial(builder, initial, folds.compute_dtype),
    )
    return _finish(builder, source.dtype, folds)


def prepare_accumulate(spec: Spec) -> Plan:
    (out, source), builder = spec.operands, Builder(spec)
    folds = resolve_accumulate(out, source, FoldOptions(*spec.options))
    result = _by_steps(Buffer(RESULT, folds.result), folds.axis)
    _run_folds(builder, result, _by_steps(Buffer(SOURCE, source), folds.axis), folds.compute_dtype)
    return _finish(builder, source.dtype, folds)


def prepare_at(spec: Spec) -> Plan:
    """The offsets are sorted, and count bytes in the array's scattered_layout."""
    (layout, offsets, exponents), builder = spec.operands, Builder(spec)
    if exponents.dtype.kind == "i":
        builder.refuse_negative(Buffer(EXPONENTS, exponents), exponents.dtype)
    array = written = Buffer(RESULT, layout)
    if not layout.aligned:
        written = builder.temporary(scattered_layout(layout))
        builder.copy(written, array, purpose="align the array")
    launch = plan_at(offsets.size, exponents.dtype, layout.dtype, spec.target)
    builder.add(Step(launch, (written, Buffer(OFFSETS, offsets), Buffer(EXPONENTS, exponents))))
    if written is not array:
        builder.copy(array, written, purpose="fill a misaligned array")
    return builder.finish(layout)
