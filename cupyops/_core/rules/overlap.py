"""When `out` and an input get in each other's way."""

import numpy as np

from ..layout import Layout, coalesce
from ..views import host_view

_EFFORT = 10_000  # candidate solutions; past them, copying is quicker than knowing
_ANY_ADDRESS = 1 << 62
# In place of a distance, for a plan that must be safe at any. No offset brings it within memory.
ANYWHERE = 1 << 80


def may_overlap_itself(layout: Layout) -> bool:
    """False if each axis steps over all that the shorter ones span, as in any slice."""
    span = layout.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, layout.strides), layout.shape)):
        if extent > 1 and stride < span:
            return True
        span += (extent - 1) * stride
    return False


def in_step(out: Layout, source: Layout) -> bool:
    """Whether, from one address, each element of `out` would lie on its own input and no other."""
    own, other = (layout.broadcast_to(out.shape).strides for layout in (out, source))
    alike = out.dtype.itemsize == source.dtype.itemsize and own == other
    return alike and source.is_plain and not may_overlap_itself(out)


def clobbers(out: Layout, source: Layout, distance: int) -> bool:
    """Whether writing `out`, `distance` bytes past `source`, could change it before it is read."""
    if abs(distance) > _ANY_ADDRESS:
        return out.size > 0
    low, high = danger_zone(out, source)
    if not (out.size and low <= distance <= high) or (distance == 0 and in_step(out, source)):
        return False
    if not source.is_plain:
        return True
    written, read = host_view(_ANY_ADDRESS + distance, out), host_view(_ANY_ADDRESS, source)
    try:
        return np.shares_memory(written, read, _EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def reorders(out: Layout, source: Layout, distance: int | None) -> bool:
    """Whether the two, of one shape, fill the same bytes in different orders."""
    if distance != 0 or out.dtype.itemsize != source.dtype.itemsize or in_step(out, source):
        return False
    dense = (coalesce([layout])[0].strides == (out.dtype.itemsize,) for layout in (out, source))
    return source.is_plain and all(dense)


def danger_zone(out: Layout, source: Layout) -> tuple[int, int]:
    """The least and most distance from `source` to `out` at which their bytes interleave."""
    (out_low, out_high), (low, high) = out.bounds, source.bounds
    return low - out_high + 1, high - out_low - 1
