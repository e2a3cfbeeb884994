"""Picks a tiling by the cost model, without timing anything."""

from collections.abc import Iterator
from itertools import product
from math import inf

from ..._core.layout import Layout
from ..accessors import vector_width
from ..policy import Target
from .banks import Arrangement, arrange
from .cost import cost
from .cuts import cuts
from .sizes import mean_itemsize, mostly_data, range_sizes
from .tiling import Frame, Tiling


def candidates(
    out: Layout, source: Layout, width: int, target: Target, limit: int, may_transpose: bool
) -> Iterator[Tiling]:
    """Tilings within `limit` bytes of shared memory, small enough to keep the device busy."""
    device, policy = target.device, target.policy
    budgets = [int(size / mean_itemsize(out, source)) for size in policy.tile_bytes]
    largest = max(out.size // (policy.min_tiles_each * device.multiprocessors), budgets[0])
    for cut in cuts(out, source, budgets[-1], policy):
        frame = Frame(out, source, cut, width, policy)
        pairs = {
            range_sizes(frame, elements, row_bytes)
            for elements in budgets
            if elements <= largest
            for row_bytes in (policy.row_bytes if cut.across else (0,))
        }
        frames = [frame]
        if may_transpose and frame.can_transpose:
            frames.append(Frame(out, source, cut, vector_width([out, source]), policy, True))
        for frame, pair in product(frames, sorted(pairs)):
            tiling = Tiling(frame, *pair)
            if tiling.valid and tiling.shared_bytes <= limit:
                yield tiling


def best_tiling(
    out: Layout, source: Layout, width: int, target: Target, limit: int, may_transpose: bool
) -> tuple[Tiling, Arrangement] | None:
    device, policy = target.device, target.policy
    options = filter(mostly_data, candidates(out, source, width, target, limit, may_transpose))
    ranked = sorted(
        ((cost(tiling, device), tiling) for tiling in options), key=lambda pair: pair[0]
    )
    best, lowest = None, inf
    # Counting conflicts is the slow part, so it goes on only while a candidate could clearly win.
    for at_least, tiling in ranked[: policy.max_arranged]:
        if at_least + policy.cost_tolerance >= lowest:
            break
        arrangement = arrange(tiling, limit - tiling.shared_bytes)
        if (total := cost(tiling, device, arrangement)) < lowest:
            best, lowest = (tiling, arrangement), total
    return best
