"""Transposes, and the other copies."""

from functools import partial

from ..._core.dtypes import DType
from ..._core.layout import Layout
from ..._core.rules import copying, overlap, promotion, shapes
from ..builder import Builder
from ..in_place import permute_in_place
from ..plan import RESULT, Buffer, Plan, Spec

SOURCE, MASK = 1, 2


def _copy_into(result: Layout, source: Layout, spec: Spec) -> Plan:
    promotion.check_storable(source.dtype)
    builder = Builder(spec)
    builder.copy(Buffer(RESULT, result), Buffer(SOURCE, source))
    loses_imaginary = promotion.loses_imaginary(source.dtype, result.dtype)
    return builder.finish(result, loses_imaginary=loses_imaginary)


def _new_copy(spec: Spec, source: Layout, order: str, dtype: DType | None) -> Plan:
    result = shapes.copy_layout(source, order, source.dtype if dtype is None else dtype)
    return _copy_into(result, source, spec)


def prepare_transpose(spec: Spec) -> Plan:
    (out, source), (axes, dtype) = spec.operands, spec.options
    result, view = copying.resolve_transpose(out, source, axes, dtype)
    if result.dtype == view.dtype and overlap.reorders(result, view, spec.distances.get(SOURCE)):
        promotion.check_storable(view.dtype)
        if permute_in_place(builder := Builder(spec), result, view):
            return builder.finish(result)
    return _copy_into(result, view, spec)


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


def prepare_copyto(spec: Spec, library: str = "numpy") -> Plan:
    (out, source, mask), (casting,) = spec.operands, spec.options
    kind = source.dtype if isinstance(source, Layout) else source
    copying.check_casting(kind, out.dtype, casting)
    promotion.check_storable(out.dtype)
    shapes.check_out(out, out.shape)
    if mask:
        promotion.check_mask(mask.dtype)
        mask = Buffer(MASK, copying.stretched(mask, out.shape))
    builder = Builder(spec)
    if isinstance(source, Layout):
        stretched = Buffer(SOURCE, copying.stretched(source, out.shape))
        builder.copy(Buffer(RESULT, out), stretched, mask, library=library)
    else:
        scalar = builder.scalar(SOURCE, partial(copying.as_element, dtype=out.dtype))
        builder.fill(Buffer(RESULT, out), scalar, mask)
    return builder.finish(out, loses_imaginary=promotion.loses_imaginary(kind, out.dtype))
