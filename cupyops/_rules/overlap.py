"""When `out` and an input get in each other's way."""

import numpy as np

from .._plan.layout import Layout

_EFFORT = 10_000  # candidate solutions; past them, copying is quicker than knowing


def clobbers(out: np.ndarray, source: np.ndarray) -> bool:
    """Whether writing `out` element by element could change `source` before it is read.

    Only addresses are looked at, so the arrays may stand for GPU memory.
    """
    written, read = (
        (
            a.ctypes.data,
            a.itemsize,
            Layout(a.shape, a.strides, a.dtype).broadcast_to(out.shape).strides,
        )
        for a in (out, source)
    )
    if written == read:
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
