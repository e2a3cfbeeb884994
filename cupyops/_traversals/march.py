"""Plans traversals/march.cuh, for a stencil's shifted views."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

from .._core.dtypes import cpp_type
from .._core.layout import Layout, Shape, ceil_div, merged, power_of_two_within
from .._core.symbols import gcd
from . import accessors
from .choice import disagrees
from .launch import Traversal
from .parameters import Divisor, Field, IndexMap, Struct
from .policy import Policy


def shifted_views(layouts: Sequence[Layout], inputs: Sequence[int], policy: Policy) -> list[int]:
    """The arrays laid out alike, with gaps or segments, if enough of them are inputs to repay."""
    if len(inputs) < policy.march.min_views:
        return []
    alike = defaultdict[tuple[Shape, int], list[int]](list)
    for index, layout in enumerate(layouts):
        if layout.strides[0] == layout.dtype.itemsize and not layout.looked_up:
            alike[layout.strides, layout.dtype.itemsize].append(index)
    # The axes of a layout with segments never merge, so a rolled array counts as one with gaps.
    kinds = [own for own in alike.values() if any(len(merged(layouts[i]).shape) > 1 for i in own)]
    views = max(kinds, key=len, default=[])
    if sum(index in inputs for index in views) < policy.march.min_views:
        return []
    model = layouts[views[0]]
    wide = model.dtype.itemsize * _width(layouts, views) >= policy.march.min_load_bytes
    in_order = not any(disagrees(layouts[index], policy) for index in inputs)
    return views if wide and in_order and all(model.strides) else []


def _width(layouts: Sequence[Layout], views: Sequence[int]) -> int:
    width = gcd(accessors.vector_width(layouts), layouts[0].shape[0])
    plain = [layouts[index] for index in (0, *views) if layouts[index].is_plain]
    while not all(accessors.has_aligned_vectors(layout, width, 0) for layout in plain):
        if (width := width // 2) <= 1:
            return 1
    return width


def march(
    layouts: Sequence[Layout], views: Sequence[int], prefetched: int | None, policy: Policy
) -> Traversal:
    """The coalesced `layouts` begin with the result. `prefetched` is an operand's number."""
    out, model, shape = layouts[0], layouts[views[0]], policy.march
    width, extents = _width(layouts, views), out.shape
    # The further out the axis, the less likely that a block would read its neighbours anyway.
    long = [axis for axis in range(1, len(extents)) if extents[axis] >= shape.min_length]
    axis = max(long, default=1)
    length, inner = extents[axis], prod(extents[:axis])
    step_bytes = width * sum(x.dtype.itemsize for x in layouts[1:] if not x.uniform)
    steps = (
        min(power_of_two_within(shape.thread_bytes // step_bytes), shape.max_steps) if long else 1
    )
    stretches = ceil_div(length, steps)
    walkers = out.size // length * stretches // width
    stretch_bytes = steps * inner * model.dtype.itemsize
    lead = steps * ceil_div(shape.lead_bytes, stretch_bytes)
    is_near = 0 < lead * stretch_bytes <= steps * shape.max_lead_bytes
    plain = [index for index in views if layouts[index].is_plain]
    fields: dict[str, Field] = {
        "walkers": walkers,
        "length": length,
        "inner": inner,
        "stretches": stretches,
        "by_inner": Divisor(inner),
        "by_stretches": Divisor(stretches),
        "lead": lead if is_near and prefetched is not None else length,
        "step": model.strides[axis],
        "offsets": IndexMap.of(model),
    }
    own = {index: Struct(f"Shifted<{cpp_type(layouts[index].dtype)}>") for index in plain}
    constants = f"{width}, {steps}, {prefetched or 0}, {shape.threads}, {shape.resident}"
    return Traversal(
        "march",
        Struct(f"March<{constants}>", fields),
        width,
        {0: accessors.direct(out)} | own,
        layouts,
        (width * model.dtype.itemsize, width * out.dtype.itemsize),
        ceil_div(walkers, shape.threads),
        shape.threads,
        headers=("traversals/march.cuh",),
    )
