"""Transposes and copies of CuPy arrays."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from .._cuda import memory
from .._cuda.memory import Description, describe
from .._cuda.runtime import Array, device_facts, launcher, runtime
from .._plan.copy import plan_copy
from .._plan.layout import Layout, Shape
from .._rules import dtypes
from .._rules.overlap import danger_zone
from .._rules.transpose import resolve, stretched

PLANS_KEPT = 2048

_plan_masked_copy = lru_cache(maxsize=PLANS_KEPT)(plan_copy)


class _Prepared(NamedTuple):
    device: int
    result: Layout
    allocate: Callable[[], Array]
    launch: Callable[..., None] | None  # None if a conversion meets misaligned elements
    danger: range


@lru_cache(maxsize=PLANS_KEPT)
def _prepare(
    source: Description, axes: Shape | None, out: Description | None, dtype: Any
) -> _Prepared:
    device = memory.common_device({array[4] for array in (source, out) if array})
    result, view = resolve(Layout(*source[:4]), axes, Layout(*out[:4]) if out else None, dtype)
    dtypes.check_conversion(view.dtype, result.dtype)
    launch = None
    if view.dtype == result.dtype or (view.aligned and result.aligned):
        launch = launcher(plan_copy(result, view, device_facts(device))._launch, device)
    return _Prepared(
        device,
        result,
        memory.allocator(result),
        launch,
        danger_zone(result, view),
    )


def transpose(a: Array, axes: Shape | None, out: Array = None, dtype: Any = None) -> Array:
    device, result, allocate, launch, danger = _prepare(
        describe(a), axes, None if out is None else describe(out), dtype
    )
    if device != runtime().current_device():
        with runtime().on_device(device):
            return transpose(a, axes, out, dtype)
    if launch is None:
        converted = transpose(duplicate(a), axes, None, dtype)
        return converted if out is None else assign(out, converted)
    if dtype is not None:
        dtypes.warn_if_imaginary_lost(a.dtype, result.dtype)
    if out is None:
        out = allocate()
    elif out.data.ptr - a.data.ptr in danger and memory.clobbers(out, a.transpose(axes)):
        return assign(out, transpose(a, axes, None, dtype))
    launch(out, a, None)
    return out


def assign(out: Array, source: Array) -> Array:
    """Copy and convert `source` into an `out` of the same shape."""
    return transpose(source, tuple(range(source.ndim)), out, out.dtype)


def duplicate(source: Array, dtype: Any = None) -> Array:
    """A C-contiguous copy."""
    return transpose(source, tuple(range(source.ndim)), None, dtype)


def copyto(out: Array, source: Array, mask: Array = None) -> None:
    """Broadcast and convert `source` into `out`, wherever `mask` is true."""
    device = memory.common_device({a.data.device_id for a in (out, source, mask) if a is not None})
    target = memory.layout_of(out)
    if mask is not None:
        dtypes.check_mask(mask.dtype)

    def spread(array: Array) -> Array:
        return memory.empty(stretched(memory.layout_of(array), target), array.data)

    if mask is None:
        assign(out, spread(source))
    elif not target.aligned:
        aligned = duplicate(out)
        copyto(aligned, source, mask)
        assign(out, aligned)
    else:
        dtypes.check_conversion(source.dtype, out.dtype)
        source, mask = (
            spread(duplicate(a))
            if memory.clobbers(out, spread(a)) or not memory.layout_of(a).aligned
            else spread(a)
            for a in (source, mask)
        )
        layouts = memory.layout_of(source), memory.layout_of(mask)
        plan = _plan_masked_copy(target, layouts[0], device_facts(device), layouts[1])
        dtypes.warn_if_imaginary_lost(source.dtype, out.dtype)
        launcher(plan._launch, device)(out, source, mask)
