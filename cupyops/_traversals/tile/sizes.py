"""Sizes for a cut's two ranges, and for its block."""

from math import gcd

from ..._core.device import LINE, SECTOR, WARP
from ..._core.layout import Layout, ceil_div, round_up
from ..policy import TileShape
from .tiling import Frame, Tiling


def _even_size(extent: int, wanted: float, step_bytes: int) -> int:
    """A range size near `wanted` that leaves no sliver, and ends on a round address if it can."""
    if extent <= 1.25 * wanted:
        return extent
    size = ceil_div(extent, max(round(extent / max(wanted, 1)), 2))
    for boundary in (LINE, LINE // 2, SECTOR):
        rounded = round_up(size, boundary // gcd(boundary, step_bytes))
        if rounded <= 1.34 * size:
            return min(rounded, extent)
    return size


def mean_itemsize(out: Layout, source: Layout) -> float:
    return (out.dtype.itemsize + source.dtype.itemsize) / 2


def range_sizes(frame: Frame, elements: int, row_bytes: int) -> tuple[int, int]:
    """Across and along, for a tile of about `elements` in rows of about `row_bytes`."""
    steps = elements / (frame.core_rows * frame.core_positions)
    along_bytes = frame.core_positions * frame.out.dtype.itemsize
    wanted = min(max(row_bytes / along_bytes, steps / frame.across_extent), steps)
    along = _even_size(frame.along_extent, wanted, along_bytes)
    return _even_size(frame.across_extent, steps / along, frame.across_step), along


def block_threads(tiling: Tiling, shape: TileShape) -> int:
    frame = tiling.frame
    if frame.transposed:
        return round_up(tiling.words * tiling.spans, WARP)
    tile_bytes = tiling.rows * tiling.row_length * mean_itemsize(frame.out, frame.source)
    return min(WARP * max(round(tile_bytes / (WARP * shape.thread_bytes)), 2), shape.threads)


def mostly_data(tiling: Tiling) -> bool:
    frame = tiling.frame
    covered = tiling.across_tiles * tiling.across_size * tiling.along_tiles * tiling.along_size
    return 2 * frame.across_extent * frame.along_extent >= covered
