"""When `out` and an input get in each other's way."""

import numpy as np

from .._plan.layout import Layout

_EFFORT = 10_000  # candidate solutions; past them, copying is quicker than knowing


def in_step(out: Layout, source: Layout) -> bool:
    """Whether, from one address, each element of `out` would lie exactly on its own input."""
    strides = [layout.broadcast_to(out.shape).strides for layout in (out, source)]
    return out.dtype.itemsize == source.dtype.itemsize and strides[0] == strides[1]


def clobbers(out: np.ndarray, source: np.ndarray) -> bool:
    """Whether writing `out` element by element could change `source` before it is read.

    Only addresses are looked at, so the arrays may stand for GPU memory.
    """
    written, read = (Layout(a.shape, a.strides, a.dtype) for a in (out, source))
    if out.ctypes.data == source.ctypes.data and in_step(written, read):
        return False
    try:
        return np.shares_memory(out, source, _EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def danger_zone(out: Layout, source: Layout) -> range:
    """The distances from `source` to `out` at which their bytes interleave: a quick first test."""
    if not out.size:
        return range(0)
    return range(source.bounds[0] - out.bounds[1] + 1, source.bounds[1] - out.bounds[0])
