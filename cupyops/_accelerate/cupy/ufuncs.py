"""Prepares a call of any of CuPy's ufuncs, or leaves it if anything but the speed could change."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..._core.dtypes import DType
from ..._core.layout import Layout, contiguous
from ..._core.rules import promotion, shapes
from ..._runtime.admission import admit_overlap
from ..._schedule.builder import Builder
from ..._schedule.plan import RESULT, Buffer, FallbackError, Plan, Spec, elementwise
from .. import overrides
from ..overrides import require
from .internals import cupy
from .loops import Loop, expression_of, loop_of

COPY, POWER = cupy._core.elementwise_copy, cupy.power


class Options(NamedTuple):
    """The operands are the first output, the inputs, the other outputs, and perhaps a mask."""

    ufunc: Any
    dtype: DType | None
    casting: str | None
    device: int  # the current one


def converter(dtype: DType) -> Callable[[Any], np.ndarray]:
    """It converts a scalar as CuPy does. Where CuPy would raise or warn, CuPy gets the call."""
    largest = inf if dtype.kind in "biu" else float(ml_dtypes.finfo(dtype).max)

    def convert(value: Any) -> np.ndarray:
        element = np.empty((), dtype)
        try:
            picks_another_loop = type(value) is int and not -(2**63) <= value < 2**63
            if picks_another_loop or largest < abs(complex(value)) < inf:
                raise OverflowError
            element[()] = value
        except (OverflowError, ValueError) as error:
            raise FallbackError(overrides.UNUSUAL) from error
        return element

    return convert


def is_just_its_loop(ufunc: Any) -> bool:
    """Whether CuPy runs no code before the loop, and does not hand the call to cuTENSOR."""
    chosen = cupy._core._accelerator
    uses_cutensor = chosen.ACCELERATOR_CUTENSOR in chosen.get_elementwise_accelerators()
    return not (ufunc._loop_prep or (uses_cutensor and ufunc._cutensor_op is not None))


def check_conversions(loop: Loop, inputs: Sequence[Any], stored: list[DType], casting: str) -> None:
    """The inputs are layouts, and kinds of scalar."""
    kinds = [x.dtype if isinstance(x, Layout) else x for x in inputs]
    allowed = all(np.can_cast(own, x, casting) for own, x in zip(loop.outputs, stored))  # type: ignore[arg-type]
    pairs = zip([*kinds, *loop.outputs], [*loop.inputs, *stored])
    require(allowed and not any(promotion.loses_imaginary(*pair) for pair in pairs))


def needs_cupys_conversion(source: DType, result: DType) -> bool:
    """Its integers overflow their own way, and only some versions round twice to bfloat16."""
    exceeds_float32 = source == np.float64 or (source.kind in "iu" and source.itemsize > 2)
    return overrides.truncates(source, result) or (exceeds_float32 and result == ml_dtypes.bfloat16)


def _prepare_power(spec: Spec, loop: Loop) -> Plan:
    out, base, exponent = spec.operands
    own = spec._replace(options=(loop.outputs[0], True), operands=(out, base, exponent, None))
    plan = overrides.override_power(own)
    convert = converter(loop.outputs[0])
    scalars = [x._replace(encode=lambda value: convert(value).tobytes()) for x in plan.scalars]
    return plan._replace(scalars=tuple(scalars))


def _prepare_loop(spec: Spec, loop: Loop, outputs: dict[int, Layout], mask: Buffer | None) -> Plan:
    builder, result = Builder(spec), outputs[RESULT]
    layouts = [x if isinstance(x, Layout) else None for x in spec.operands[1:][: len(loop.inputs)]]
    inputs = [
        Buffer(slot, layout.broadcast_to(result.shape))
        if layout
        else builder.scalar(slot, converter(dtype))
        for slot, (layout, dtype) in enumerate(zip(layouts, loop.inputs), start=1)
    ]
    dtypes = tuple([x and x.dtype for x in layouts]), tuple([x.dtype for x in outputs.values()])
    if result.size:
        written = [Buffer(slot, layout) for slot, layout in outputs.items()]
        builder.map(expression_of(loop, *dtypes), written, inputs, mask)
    return overrides.optional(builder.finish(result, grows=len(outputs) == 1))


@elementwise
@overrides.leaving_errors
def prepare_ufunc(spec: Spec) -> Plan:
    ufunc, dtype, casting, _ = Options(*spec.options)
    casting = ufunc._default_casting if casting is None else casting
    out, inputs = spec.operands[RESULT], spec.operands[1 : 1 + ufunc.nin]
    outputs = {slot: spec.operands[slot] for slot in (RESULT, *range(1 + ufunc.nin, ufunc.nargs))}
    mask = spec.operands[ufunc.nargs] if spec.operands[ufunc.nargs :] else None
    arrays = [x for x in spec.operands if isinstance(x, Layout)]
    require(is_just_its_loop(ufunc) and (not mask or mask.dtype == bool))
    require(all(overrides.is_number(x.dtype) for x in arrays))

    loop, shape = loop_of(ufunc, inputs, dtype), shapes.broadcast([x.shape for x in arrays])
    outputs[RESULT] = out or contiguous(shape, loop.outputs[0])
    shapes.check_size(shape, outputs[RESULT].dtype)
    for layout in outputs.values():
        shapes.check_out(layout, shape)
    check_conversions(loop, inputs, [x.dtype for x in outputs.values()], casting)

    if ufunc is POWER and overrides.is_real_float(loop.outputs[0]) and not mask:
        return _prepare_power(spec, loop)
    if reason := loop.reason_to_leave([x for x in inputs if not isinstance(x, Layout)]):
        raise FallbackError(reason)
    admit_overlap(spec)
    copies = ufunc is COPY and out and isinstance(inputs[0], Layout) and dtype is None
    if copies and not needs_cupys_conversion(inputs[0].dtype, out.dtype):
        operands = out, inputs[0], mask
        plan = overrides.override_copy(spec._replace(options=(casting, "cupy"), operands=operands))
        return plan._replace(grows=True)
    stretched = mask and Buffer(ufunc.nargs, mask.broadcast_to(shape))
    return _prepare_loop(spec, loop, outputs, stretched)
