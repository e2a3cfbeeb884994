"""The rules of CuPy's ufuncs and conversions."""

from typing import Any

import ml_dtypes
import numpy as np

from ..._core.dtypes import DType
from ..._core.layout import Layout, contiguous
from ..._core.rules import promotion, shapes
from ..._core.rules.elementwise import PowerOptions, resolve_power
from ..._graph import formulas
from ..._graph.expression import apply, apply_many, convert
from ..._graph.node import Node
from ..._graph.table import SPECIAL_POWERS
from ..refusals import is_number, is_real_float, require, truncates
from .internals import cupy
from .loops import Loop, borrowed_from, loop_of
from .values import Application, Number, Value, described


def is_just_its_loop(ufunc: Any) -> bool:
    """Whether CuPy runs no code before the loop, and does not hand the call to cuTENSOR."""
    chosen = cupy._core._accelerator
    uses_cutensor = chosen.ACCELERATOR_CUTENSOR in chosen.get_elementwise_accelerators()
    return not (ufunc._loop_prep or (uses_cutensor and ufunc._cutensor_op is not None))


def _check_conversions(loop: Loop, kinds: list[Any], stored: list[DType], casting: Any) -> None:
    allowed = all(np.can_cast(own, x, casting) for own, x in zip(loop.outputs, stored))
    pairs = zip([*kinds, *loop.outputs], [*loop.inputs, *stored])
    require(allowed and not any(promotion.loses_imaginary(*pair) for pair in pairs))


def conversion(value: Node, dtype: DType) -> Node:
    """As CuPy's astype and assignment."""
    source = value.dtype
    require(is_number(dtype) and not promotion.loses_imaginary(source, dtype))
    # Its integers overflow their own way, and only some versions round twice to bfloat16.
    exceeds_float32 = source == np.float64 or (source.kind in "iu" and source.itemsize > 2)
    if truncates(source, dtype) or (exceeds_float32 and dtype == ml_dtypes.bfloat16):
        loop = loop_of(cupy._core.elementwise_copy, [source], None)
        return apply(borrowed_from(loop, (source,), (dtype,)), dtype, value)
    return formulas.conversion(value, dtype, "cupy")


def _nodes(call: Application, ufunc: Any, loop: Loop, stored: list[DType]) -> tuple[Node, ...]:
    dtype, context, inputs = call.options[1], call.context, call.inputs
    if ufunc is cupy.power and is_real_float(own := loop.outputs[0]):
        require(is_real_float(stored[0]))
        context.has_library_bits = False
        base, exponent = context.nodes(inputs, [own, own])
        return (convert(formulas.power(base, exponent, own), stored[0]),)
    if ufunc is cupy._core.elementwise_copy and isinstance(inputs[0], Value) and dtype is None:
        return (conversion(inputs[0].node, stored[0]),)
    # A power does no work on its exponent alone, so a scalar there gives the compiler no choice.
    worked_on = inputs[:1] if ufunc is cupy.power else inputs
    reason = loop.reason_to_leave([x.kind for x in worked_on if isinstance(x, Number)])
    require(not reason, reason)
    arrays = tuple([x.layout.dtype if isinstance(x, Value) else None for x in inputs])
    primitive = loop.operator(arrays, stored) or borrowed_from(loop, arrays, tuple(stored))
    return apply_many(primitive, loop.inputs[0], *context.nodes(inputs, loop.inputs))


def ufunc(call: Application) -> Value | tuple[Value, ...]:
    (function, dtype, casting), outs = call.options, call.outs or [None]
    function = getattr(cupy, function) if type(function) is str else function
    require(is_just_its_loop(function) and len(outs) == function.nout)
    kinds = [x.layout.dtype if isinstance(x, Value) else x.kind for x in call.inputs]
    loop = loop_of(function, kinds, dtype)
    shape = shapes.broadcast([x.layout.shape for x in (*call.inputs, *outs) if type(x) is Value])
    layouts = [x.layout if x else contiguous(shape, own) for x, own in zip(outs, loop.outputs)]
    stored = [layout.dtype for layout in layouts]
    for layout in layouts:
        require(is_number(layout.dtype))
        shapes.check_size(shape, layout.dtype)
        shapes.check_out(layout, shape)
    _check_conversions(
        loop, kinds, stored, function._default_casting if casting is None else casting
    )
    known = [not x or x.has_known_strides for x in outs]
    results = tuple(map(Value, _nodes(call, function, loop, stored), layouts, known))
    return results if function.nout > 1 else results[0]


def applied(call: Application, function: Any, *inputs: Value | Number) -> Value:
    """A ufunc or its name, as a part of that call."""
    value = ufunc(call._replace(options=(function, None, None), inputs=inputs, outs=()))
    assert isinstance(value, Value)
    return value


def clip_on_one_side(call: Application) -> Value:
    """An infinity stands for the other side, as it does in CuPy only for floats."""
    require(call.inputs[0].layout.dtype.kind == "f")
    return applied(call, cupy._core._routines_math.clip, *call.inputs)


def special_power(call: Application) -> Any:
    """The options are the exponent's type and its value."""
    (kind, exponent), dtype = call.options, call.inputs[0].layout.dtype
    keeps_its_dtype = dtype.kind in ("ifc" if kind is int else "fc")
    wanted = None if keeps_its_dtype else np.result_type(dtype, exponent)
    return ufunc(call._replace(options=(SPECIAL_POWERS[kind][exponent], wanted, None)))


def own_power(call: Application) -> Value:
    base, exponent = map(described, call.inputs)
    resolved = resolve_power(None, base, exponent, None, PowerOptions())
    dtype, call.context.has_library_bits = resolved.compute_dtype, False
    require(is_real_float(dtype), "cupyops.power's result is not real floating-point")
    x, y = call.context.nodes(call.inputs, [dtype, dtype])
    known = all(own.has_known_strides for own in call.inputs if isinstance(own, Value))
    return Value(formulas.power(x, y, dtype), resolved.out, known)


def conj(call: Application) -> Any:
    layout: Layout = call.inputs[0].layout
    if layout.dtype.kind != "c":  # CuPy gives the array itself, which no new result is
        return call.inputs[0]._replace(has_known_strides=False)
    return ufunc(call._replace(options=("conjugate", None, None)))
