"""Powers applied in turn: reduce, accumulate and at."""

from functools import partial
from math import prod

import numpy as np

from .._core.dtypes import DType
from .._core.layout import Layout, contiguous
from .._plan.power_kernels import plan_chains
from .._rules import copying, promotion
from .._rules.chains import (
    ChainOptions,
    Chains,
    resolve_accumulate,
    resolve_reduce,
    scattered_layout,
)
from .builder import Builder
from .call import RESULT, Buffer, Call, Spec

SOURCE, MASK, INITIAL, ONE = 1, 2, 3, 4  # of reduce; an exponent of one skips a step
OFFSETS, EXPONENTS = 1, 2  # of at


def _by_steps(array: Buffer, axis: int | None) -> Buffer:
    """With the axis that the chains run along first."""
    layout = array.layout
    if axis is None:
        return array.seen_as(layout.broadcast_to((1, *layout.shape)))
    return array.seen_as(layout.take([axis, *(i for i in range(len(layout.shape)) if i != axis)]))


def _rows(work: Buffer, start: int, stop: int | None = None) -> Buffer:
    shape = (len(range(work.layout.shape[0])[start:stop]), *work.layout.shape[1:])
    return work.seen_as(work.layout._replace(shape=shape), start * work.layout.strides[0])


def _run_chains(builder: Builder, work: Buffer) -> None:
    """Each row of `work` becomes the row above to its power."""
    (length, *others), number = work.layout.shape, work.layout.dtype
    if length > 1 and work.layout.size:
        if number.kind == "i":
            builder.refuse_negative(_rows(work, 1), number)
        chains = contiguous((length, prod(others)), number)
        builder.add(plan_chains(chains, None, builder.target), work)


def _finish(builder: Builder, source: DType, chains: Chains) -> Call:
    conversions = (source, chains.number), (chains.number, chains.result.dtype)
    return builder.finish(
        chains.result,
        loses_imaginary=any(promotion.loses_imaginary(*pair) for pair in conversions),
        instead_of_waiting="pass an unsigned or a floating-point dtype=",
    )


def _start_from(builder: Builder, row: Buffer, initial: object) -> None:
    purpose = "begin with the initial value"
    if not isinstance(initial, Layout):
        convert = partial(promotion.as_number, number=row.layout.dtype)
        builder.fill(row, builder.scalar(INITIAL, convert), purpose=purpose)
    elif initial.shape:
        raise ValueError(f"initial must be a scalar, not an array of shape {initial.shape}")
    else:
        builder.copy(row, Buffer(INITIAL, initial.broadcast_to(row.layout.shape)), purpose=purpose)


def prepare_reduce(spec: Spec) -> Call:
    (out, source, mask, initial, _), builder = spec.operands, Builder(spec)
    first = 0 if initial is None else 1  # the row of `work` that the source begins at
    chains = resolve_reduce(out, source, bool(mask), bool(first), ChainOptions(*spec.options))
    steps = _by_steps(Buffer(SOURCE, source), chains.axis)
    length, *others = steps.layout.shape
    work = builder.temporary(contiguous((first + length, *others), chains.number))
    if first:
        _start_from(builder, _rows(work, 0, 1), initial)
    if mask:
        mask = _by_steps(Buffer(MASK, copying.stretched(mask, source.shape)), chains.axis)
        if mask.layout.dtype != bool:
            mask = builder.duplicate(mask, "convert the mask", np.dtype(bool))
        one = builder.scalar(ONE, partial(promotion.as_number, number=chains.number))
        builder.fill(_rows(work, first), one, purpose="skip the steps that are masked")
    builder.copy(_rows(work, first), steps, mask, "gather the exponents")
    _run_chains(builder, work)
    last = _rows(work, first + length - 1).seen_as(contiguous(chains.result.shape, chains.number))
    builder.copy(Buffer(RESULT, chains.result), last, purpose="deliver the result")
    return _finish(builder, source.dtype, chains)


def prepare_accumulate(spec: Spec) -> Call:
    (out, source), builder = spec.operands, Builder(spec)
    chains = resolve_accumulate(out, source, ChainOptions(*spec.options))
    steps = _by_steps(Buffer(SOURCE, source), chains.axis)
    work = builder.temporary(contiguous(steps.layout.shape, chains.number))
    builder.copy(work, steps, purpose="gather the exponents")
    _run_chains(builder, work)
    result = _by_steps(Buffer(RESULT, chains.result), chains.axis)
    builder.copy(result, work, purpose="deliver the result")
    return _finish(builder, source.dtype, chains)


def prepare_at(spec: Spec) -> Call:
    """The offsets are sorted, and count bytes in the array's scattered_layout."""
    (layout, offsets, exponents), builder = spec.operands, Builder(spec)
    if exponents.dtype.kind == "i":
        builder.refuse_negative(Buffer(EXPONENTS, exponents), exponents.dtype)
    array = written = Buffer(RESULT, layout)
    if not layout.aligned:
        written = builder.temporary(scattered_layout(layout))
        builder.copy(written, array, purpose="align the array")
    launch = plan_chains(contiguous((1, offsets.size), exponents.dtype), layout.dtype, spec.target)
    builder.add(launch, written, Buffer(OFFSETS, offsets), Buffer(EXPONENTS, exponents))
    if written is not array:
        builder.copy(array, written, purpose="fill a misaligned array")
    return builder.finish(layout)
