"""The order in which blocks take tiles."""

from math import prod

from ..._core.device import LINE, Device
from ..._core.layout import ceil_div
from ..parameters import SmallMap
from .cuts import extent
from .tiling import Tiling

ACROSS, ALONG = -1, -2  # the two ranges, among the axes that tiles are counted on


def reach(tiling: Tiling, device: Device) -> float:
    """How many tiles can pass between two reads of a line before the L2 cache has lost it."""
    frame = tiling.frame
    moved = (
        tiling.runs * tiling.run_room + tiling.rows * tiling.row_length * frame.out.dtype.itemsize
    )
    return device.l2_bytes * frame.policy.usable_l2 / moved


class TileOrder:
    """Tiles in the output's order, which DRAM likes best, unless that would read lines twice."""

    def __init__(self, tiling: Tiling, device: Device) -> None:
        frame, out, cut = tiling.frame, tiling.frame.out, tiling.frame.cut
        held = {*cut.core, *cut.across, *cut.along}
        counts = {axis: n for axis, n in enumerate(out.shape) if axis not in held}
        rank = {axis: axis for axis in counts} | {ALONG: -1, ACROSS: 0}
        for index, axis in enumerate(cut.across):
            if extent(out, cut.across[:index]) <= tiling.across_size:
                rank[ACROSS] = axis
        counts |= {ACROSS: tiling.across_tiles, ALONG: tiling.along_tiles}
        order = sorted(counts, key=rank.__getitem__)
        # (axis, count, step along it), fastest first
        self._digits = [(axis, counts[axis], 1) for axis in order]

        # Runs that end inside a line share it with the next tile in the input's order.
        neighbour = ACROSS if tiling.across_tiles > 1 else frame.next_in_memory
        if neighbour not in counts or tiling.run_alignment == LINE or cut.shared:
            return
        limit = reach(tiling, device)
        if prod(counts[axis] for axis in order[: order.index(neighbour)]) > limit:
            groups = ceil_div(tiling.along_tiles, max(int(limit * frame.policy.group_of_reach), 1))
            size = ceil_div(tiling.along_tiles, groups)
            rest = [digit for digit in self._digits if digit[0] not in (ALONG, neighbour)]
            self._digits = [
                (ALONG, size, 1),
                (neighbour, counts[neighbour], 1),
                (ALONG, groups, size),
                *rest,
            ]

    @property
    def count(self) -> int:
        return prod(count for _, count, _ in self._digits)

    def map(self, strides: dict[int, int]) -> SmallMap:
        """From a block's number to an offset, given a tile's stride on each axis."""
        return SmallMap((count, step * strides.get(axis, 0)) for axis, count, step in self._digits)
