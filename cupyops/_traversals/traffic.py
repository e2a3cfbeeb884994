"""The bytes that a linear walk moves for each element, since memory comes in whole sectors."""

from collections.abc import Sequence
from math import prod

from .._core.device import SECTOR
from .._core.layout import Layout, ceil_div, memory_order
from .policy import Policy


def _fetched(layout: Layout, elements: int, unit: int = SECTOR) -> float:
    """For each of so many neighbouring `elements` of the result, if they share what they fetch."""
    extents, room = [], elements
    for whole in layout.shape:
        extents.append(min(whole, room))
        room = ceil_div(room, whole)
    runs, run_bytes = 1, layout.dtype.itemsize
    for axis in memory_order(layout):
        stride = abs(layout.strides[axis])
        if stride - run_bytes < unit:
            run_bytes += (extents[axis] - 1) * stride
        else:
            runs *= extents[axis]
    return runs * (run_bytes + unit - layout.dtype.itemsize) / prod(extents)


def linear_traffic(layouts: Sequence[Layout], policy: Policy) -> float:
    """The mean of what the L2 cache serves and what DRAM does, for coalesced layouts."""
    arrays = [layout for layout in layouts if not layout.uniform]
    from_cache = sum(_fetched(x, policy.l1_reach) for x in arrays)
    from_memory = sum(_fetched(x, policy.l2_reach, 2 * SECTOR) for x in arrays)
    return (from_cache + from_memory) / 2


def least_traffic(layouts: Sequence[Layout], masked: bool) -> float:
    """In any order of walking. A sector that is partly written has to be read as well."""
    out, *_ = layouts
    written = _fetched(out, out.size)
    in_parts = masked or written > 1.05 * out.dtype.itemsize
    return sum(_fetched(x, out.size) for x in layouts if not x.uniform) + in_parts * written


def wasted_reads(layout: Layout, policy: Policy) -> float:
    """What shared memory could save of one input's traffic; 0 if that is slight."""
    bearable = (1 + policy.slight_waste) * _fetched(layout, layout.size)
    return max(_fetched(layout, policy.linear_reach) - bearable, 0)
