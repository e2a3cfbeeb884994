"""Gives each node of a recipe the layout that CuPy would, and the operations that compute it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._accelerate import overrides
from ..._accelerate.cupy import reductions
from ..._accelerate.cupy.internals import cupy
from ..._accelerate.cupy.loops import loop_of, operation_of
from ..._accelerate.cupy.ufuncs import (
    COPY,
    POWER,
    check_conversions,
    converter,
    is_just_its_loop,
    needs_cupys_conversion,
)
from ..._accelerate.overrides import require
from ..._core.dtypes import DType, real_dtype
from ..._core.layout import Layout, contiguous, dense_like
from ..._core.rules import promotion, shapes
from ..._core.rules.elementwise import PowerOptions, resolve_power
from ..._core.views import host_view
from ..._graph.expression import Graph
from ..._schedule.builder import Builder
from ..._schedule.plan import Buffer, Scalar, Spec
from .recipe import Call, Given, Node, Options, Recipe, thawed

_ANY_ADDRESS = 1 << 62
_SPECIAL_POWERS = {2: cupy.square, 0.5: cupy.sqrt, -1: cupy.reciprocal}

Emit = Callable[..., int]  # from a Graph and its arguments' values there, to its own


class Number(NamedTuple):
    scalar: Scalar
    dtype: DType  # that the host converts it to


@dataclass(eq=False)
class Value:
    """An input, a view, a reduction, or else an element-wise operation."""

    layout: Layout  # that it would have if the group ran as written
    arguments: Sequence["Value | Number"] = ()
    slot: int | None = None
    view: Callable[[np.ndarray], np.ndarray] | None = None
    reduction: reductions.Resolved | None = None
    emit: Emit | None = None
    has_known_strides: bool = True

    @property
    def arrays(self) -> list["Value"]:
        return [x for x in self.arguments if isinstance(x, Value)]


def seen(buffer: Buffer, view: Callable[[np.ndarray], np.ndarray]) -> Buffer:
    """NumPy works the view out, on an array that is never read."""
    found = view(host_view(_ANY_ADDRESS, buffer.layout))
    require(found.size > 0, "an array is empty")
    layout = Layout(found.shape, found.strides, found.dtype)
    return buffer.seen_as(layout, found.__array_interface__["data"][0] - _ANY_ADDRESS)


def conversion(source: DType, result: DType) -> Emit:
    """As CuPy's astype and assignment."""
    require(overrides.is_number(result) and not promotion.loses_imaginary(source, result))
    if source == result:
        return lambda graph, x: x
    if needs_cupys_conversion(source, result):
        loop = loop_of(COPY, [contiguous((), source)], None)
        name = operation_of(loop, (source,), (result,))
        return lambda graph, x: graph.apply(name, loop.outputs[0], x)
    return lambda graph, x: graph.apply("convert_as_cupy", result, x)


class Values:
    """It raises wherever CuPy would, so that the group then runs as written."""

    def __init__(self, spec: Spec, builder: Builder) -> None:
        self._spec, self._options, self._builder = spec, Options(*spec.options), builder
        self._nodes: list[Any] = []  # a Value, or a scalar's slot

    def of(self, recipe: Recipe) -> list[Any]:
        for node in recipe.nodes:
            arguments = [self._nodes[number] for number in node.arguments]
            self._nodes.append(getattr(self, f"_{node.kind}")(node, *arguments))
        return self._nodes

    def _described(self, argument: Any) -> Any:
        return argument.layout if isinstance(argument, Value) else self._spec.operands[argument]

    def _converted(self, arguments: Sequence[Any], dtypes: Sequence[DType]) -> list[Value | Number]:
        return [
            x if isinstance(x, Value) else Number(self._builder.scalar(x, converter(dtype)), dtype)
            for x, dtype in zip(arguments, dtypes)
        ]

    def _input(self, node: Node) -> Value | int:
        layout = self._spec.operands[node.detail]
        if not isinstance(layout, Layout):
            return int(node.detail)
        require(overrides.is_number(layout.dtype), f"an array's dtype is {layout.dtype}")
        require(layout.size > 0, "an array is empty")
        require(layout.aligned, "an array is misaligned")
        return Value(layout, slot=node.detail)

    def _view(self, node: Node, source: Value) -> Value:
        method, given = node.detail
        given = thawed(self._options.given[given.number] if isinstance(given, Given) else given)

        def view(array: np.ndarray) -> np.ndarray:
            if method == "__getitem__":  # an ellipsis keeps NumPy from reading a lone element
                return array[given if Ellipsis in given else (*given, ...)]
            function = getattr(np, method) if method == "moveaxis" else getattr(np.ndarray, method)
            return function(array, *given)

        layout = seen(Buffer(0, source.layout), view).layout
        return Value(layout, [source], view=view, has_known_strides=source.has_known_strides)

    def _part(self, node: Node, source: Value) -> Value:
        layout, name = source.layout, node.detail
        if layout.dtype.kind != "c":  # CuPy gives the array itself, which no new result is
            require(name != "imag")
            return Value(layout, [source], emit=lambda graph, x: x, has_known_strides=False)
        if name == "conj":
            return self._ufunc(node._replace(detail=Call(cupy.conjugate)), source)
        return Value(
            layout._replace(dtype=real_dtype(layout.dtype)),
            [source],
            emit=lambda graph, x: graph.apply(name, layout.dtype, x),
            has_known_strides=source.has_known_strides,
        )

    def _convert(self, node: Node, source: Value) -> Value:
        (dtype, order, library), layout = node.detail, source.layout
        dtype = layout.dtype if dtype is None else dtype
        emit = conversion(layout.dtype, dtype)
        if library == "cupyops":
            require(not overrides.truncates(layout.dtype, dtype))
            emit = lambda graph, x: graph.convert(x, dtype)  # noqa: E731
        if order == "C" or len(layout.shape) < 2:
            return Value(contiguous(layout.shape, dtype), [source], emit=emit)
        # Where strides tie or an extent is 1, CuPy's order "K" has rules of its own.
        steps = {abs(stride) for stride in layout.strides if stride}
        known = (
            source.has_known_strides and len(steps) == len(layout.shape) and 1 not in layout.shape
        )
        result = dense_like(layout._replace(dtype=dtype))
        return Value(result, [source], emit=emit, has_known_strides=known)

    def _reduce(self, node: Node, source: Value) -> Value:
        require(source.has_known_strides)
        function, axes, dtype, ddof, keepdims = node.detail
        _, uses_cub, device, _ = self._options
        options = reductions.Options(function, axes, dtype, ddof, keepdims, uses_cub, device)
        resolved = reductions.resolve(options, source.layout)
        return Value(resolved.result, [source], reduction=resolved)

    def _power(self, node: Node, *arguments: Any) -> Value:
        base, exponent = map(self._described, arguments)
        resolved = resolve_power(None, base, exponent, None, PowerOptions())
        dtype = resolved.compute_dtype
        require(overrides.is_real_float(dtype), "cupyops.power's result is not real floating-point")
        known = all(x.has_known_strides for x in arguments if isinstance(x, Value))
        return Value(
            resolved.out,
            self._converted(arguments, [dtype] * 2),
            emit=lambda graph, x, y: graph.apply("power", dtype, x, y),
            has_known_strides=known,
        )

    def _ufunc(self, node: Node, *arguments: Any) -> Value:
        (ufunc, in_place, exponent), first, wanted = node.detail, arguments[0], None
        if exponent is not None:
            # A real square or reciprocal is a power, and has our bits as under accelerate().
            kind, is_int = first.layout.dtype.kind, type(exponent) is int
            if exponent == 0.5 or kind not in ("fV" if is_int else "f"):
                ufunc, arguments = _SPECIAL_POWERS[exponent], (first,)
                if kind not in ("ifc" if is_int else "fc"):
                    wanted = np.result_type(first.layout.dtype, exponent)
        require(ufunc.nout == 1 and is_just_its_loop(ufunc))
        described = [*map(self._described, arguments)]
        loop = loop_of(ufunc, described, wanted)
        (own,) = loop.outputs
        shape = shapes.broadcast([x.shape for x in described if isinstance(x, Layout)])
        result = first.layout if in_place else contiguous(shape, own)
        require(result.shape == shape and overrides.is_number(own))
        shapes.check_size(shape, result.dtype)
        check_conversions(loop, described, [result.dtype], ufunc._default_casting)

        emit: Emit
        if ufunc is POWER and overrides.is_real_float(own):

            def emit(graph: Graph, x: int, y: int) -> int:
                # The product has the power's bits, and needs none of its tables.
                call = ("multiply", own, x, x) if exponent == 2 else ("power", own, x, y)
                return graph.convert(graph.apply(*call), result.dtype)

        else:
            reason = loop.reason_to_leave([x for x in described if not isinstance(x, Layout)])
            require(not reason, f"{ufunc.__name__}: {reason}")
            arrays = tuple([x.dtype if isinstance(x, Layout) else None for x in described])
            name = operation_of(loop, arrays, (result.dtype,))
            emit = lambda graph, *values: graph.apply(name, own, *values)  # noqa: E731
        known = first.has_known_strides if in_place else True
        converted = self._converted(arguments, loop.inputs)
        return Value(result, converted, emit=emit, has_known_strides=known)
