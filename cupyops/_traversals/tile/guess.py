"""Picks a fair tiling at once, for an array that may never be seen again."""

from collections.abc import Iterator
from itertools import accumulate
from operator import mul

from ..._core.layout import Layout, Shape
from ..policy import Policy, Target, TileShape
from .banks import Arrangement, arrange_by_rule
from .cuts import Cut, cuts_round, extent, near_axes, writing_axes
from .sizes import block_threads, mean_itemsize, mostly_data, range_sizes
from .tiling import Frame, Tiling


def _short_of(layout: Layout, axes: Shape, length: int) -> Shape:
    """The leading `axes` that together hold fewer than `length` bytes."""
    held = accumulate((layout.shape[axis] for axis in axes), mul, initial=layout.dtype.itemsize)
    return axes[: max(sum(size < length for size in held) - 1, 0)]


def _adequacy(cut: Cut, out: Layout, source: Layout, policy: Policy) -> float:
    """1 if the cut allows runs and rows of the wanted lengths, and less as they fall short."""
    run = extent(out, cut.in_run + (cut.along if cut.shared else cut.across))
    row = extent(out, cut.in_row + cut.along)
    run_share = min(run * source.dtype.itemsize / policy.guessed_run_bytes, 1)
    return run_share * min(row * out.dtype.itemsize / policy.guessed_row_bytes, 1)


def _likely_cuts(out: Layout, source: Layout, policy: Policy) -> Iterator[Cut]:
    """Best first. A core is held only where the input and the output both begin with short axes."""
    reading, writing = near_axes(source, 0), writing_axes(out)
    if not reading:
        return
    run = _short_of(source, reading, policy.guessed_run_bytes)
    row = _short_of(out, writing, policy.guessed_row_bytes)
    inadequate = {}
    for core in dict.fromkeys(((), row, run, run + row)):
        for cut in cuts_round(set(core), out, source, reading, writing, policy):
            if (adequacy := _adequacy(cut, out, source, policy)) == 1:
                yield cut
            else:
                inadequate[cut] = adequacy
    yield from sorted(inadequate, key=inadequate.__getitem__, reverse=True)


def guess_tiling(
    out: Layout, source: Layout, width: int, target: Target, shape: TileShape, limit: int
) -> tuple[Tiling, Arrangement] | None:
    """The first likely cut that fits in `limit` bytes of shared memory, at a middling size."""
    policy = target.policy
    for cut in _likely_cuts(out, source, policy):
        frame = Frame(out, source, cut, width, policy)
        for tile_bytes in policy.guessed_tile_bytes:
            elements = int(tile_bytes / mean_itemsize(out, source))
            tiling = Tiling(frame, *range_sizes(frame, elements, policy.guessed_row_bytes))
            if tiling.valid and tiling.shared_bytes <= limit and mostly_data(tiling):
                return tiling, arrange_by_rule(
                    tiling, block_threads(tiling, shape), limit - tiling.shared_bytes
                )
    return None
