"""Transposes, and the other copies."""

from ..._core.dtypes import DType
from ..._core.layout import Layout, Shape
from ..._core.rules import copying, overlap, promotion, shapes
from ..._graph import formulas, typed
from ..._graph.node import Node
from ..._graph.views import indexed, permuted
from ..builder import Builder
from ..in_place import permute_in_place
from ..passes import plan_graph
from ..plan import RESULT, Plan, Spec
from .operands import leaf, scalars_among

SOURCE, MASK = 1, 2


def _copy_into(
    result: Layout, source: Node, spec: Spec, mask: Node | None = None, library: str = "numpy"
) -> Plan:
    promotion.check_storable(source.dtype)
    promotion.check_conversion(source.dtype, result.dtype)
    value = formulas.conversion(source, result.dtype, library)
    store = typed.store(typed.array(RESULT, result.dtype), value, mask)
    given = spec.operands[SOURCE]
    loses = promotion.loses_imaginary(
        given.dtype if isinstance(given, Layout) else given, result.dtype
    )
    return plan_graph([store], spec, {RESULT: result}, scalars_among(source), loses_imaginary=loses)


def _new_copy(spec: Spec, source: Layout, order: str, dtype: DType | None) -> Plan:
    result = shapes.copy_layout(source, order, source.dtype if dtype is None else dtype)
    return _copy_into(result, typed.array(SOURCE, source.dtype), spec)


def prepare_transpose(spec: Spec) -> Plan:
    (out, source), (axes, dtype) = spec.operands, spec.options
    result, view = copying.resolve_transpose(out, source, axes, dtype)
    distance = spec.distances.get((RESULT, SOURCE))
    if result.dtype == view.dtype and overlap.reorders(result, view, distance):
        promotion.check_storable(view.dtype)
        if permute_in_place(builder := Builder(spec), result, view):
            return builder.finish(result)
    order = permuted(shapes.permutation(axes, source.shape))
    return _copy_into(result, typed.view(typed.array(SOURCE, source.dtype), order), spec)


def prepare_copy(spec: Spec) -> Plan:
    """``source.astype(dtype, order)``."""
    order, dtype = spec.options
    return _new_copy(spec, spec.operands[SOURCE], order, dtype)


def prepare_contiguous(spec: Spec) -> Plan:
    """ascontiguousarray and asfortranarray, which copy only if they have to."""
    source, (order, dtype) = spec.operands[SOURCE], spec.options
    source = source if source.shape else source.broadcast_to((1,))
    if shapes.is_contiguous(source, order) and (dtype is None or dtype == source.dtype):
        return Plan(source, returns_input=True)
    return _new_copy(spec, source, order, dtype)


def _stretched(spec: Spec, slot: int, shape: Shape) -> Node:
    """An array of copyto's, less any spare leading axes."""
    layout = spec.operands[slot]
    copying.stretched(layout, shape)
    array, spare = typed.array(slot, layout.dtype), len(layout.shape) - len(shape)
    return typed.view(array, indexed(len(layout.shape), (0,) * spare)) if spare > 0 else array


def prepare_copyto(spec: Spec, library: str = "numpy") -> Plan:
    (out, source, mask), (casting,) = spec.operands, spec.options
    copying.check_casting(
        source.dtype if isinstance(source, Layout) else source, out.dtype, casting
    )
    promotion.check_storable(out.dtype)
    shapes.check_out(out, out.shape)
    if mask:
        promotion.check_mask(mask.dtype)
        mask = _stretched(spec, MASK, out.shape)
    if isinstance(source, Layout):
        return _copy_into(out, _stretched(spec, SOURCE, out.shape), spec, mask, library)
    return _copy_into(out, leaf(spec, SOURCE, out.dtype, copying.as_element), spec, mask)
