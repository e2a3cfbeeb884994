"""Picks a tiling by a cost model, without timing anything."""

from collections.abc import Iterator
from math import gcd

from . import tuning
from .cuts import cuts
from .layout import SECTOR, Device, Layout
from .tiling import Frame, Tiling, ceil_div


def _even_size(extent: int, wanted: float, step_bytes: int) -> int:
    """A range size near `wanted` that leaves no sliver, and ends on a round address if it can."""
    if extent <= 1.25 * wanted:
        return extent
    size = ceil_div(extent, max(round(extent / max(wanted, 1)), 2))
    for boundary in (4 * SECTOR, 2 * SECTOR, SECTOR):
        granule = boundary // gcd(boundary, step_bytes)
        rounded = ceil_div(size, granule) * granule
        if rounded <= 1.34 * size:
            return min(rounded, extent)
    return size


def _sizes(frame: Frame, elements: int) -> Iterator[tuple[int, int]]:
    """Pairs of range sizes for a tile of about `elements`."""
    steps = elements / (frame.core_rows * frame.core_positions)
    along_bytes = frame.core_positions * frame.out.dtype.itemsize
    for row_bytes in tuning.ROW_BYTES if frame.cut.across else (0,):
        wanted = min(max(row_bytes / along_bytes, steps / frame.across_extent), steps)
        along = _even_size(frame.along_extent, wanted, along_bytes)
        yield _even_size(frame.across_extent, steps / along, frame.across_step), along


def candidates(out: Layout, source: Layout, width: int, shared_limit: int) -> Iterator[Tiling]:
    mean_itemsize = (out.dtype.itemsize + source.dtype.itemsize) / 2
    budgets = [int(size / mean_itemsize) for size in tuning.TILE_BYTES]
    for cut in cuts(out, source, max(budgets)):
        frame = Frame(out, source, cut, width)
        for sizes in {sizes for elements in budgets for sizes in _sizes(frame, elements)}:
            tiling = Tiling(frame, *sizes)
            if tiling.valid and tiling.shared_bytes <= shared_limit:
                yield tiling


def cost(tiling: Tiling, device: Device) -> float:
    f = tiling.frame
    fill = (
        f.across_extent
        * f.along_extent
        / (tiling.across_tiles * tiling.across_size * tiling.along_tiles * tiling.along_size)
    )
    size = (
        tiling.rows
        * tiling.row_length
        * (f.out.dtype.itemsize + f.source.dtype.itemsize)
        / 2
        * fill
    )
    return (
        (8 + 16 * (tiling.run_alignment < 32)) / tiling.run_bytes
        + 12 / (tiling.row_length * f.out.dtype.itemsize)
        + 32 * (f.row_alignment < 32) / (f.core_positions * f.along_extent * f.out.dtype.itemsize)
        + 0.2 * tiling.halo / tiling.along_size
        + 300 / size
        + tiling.shared_bytes / 600000
        + 0.1 * (1 - fill)
        + 0.3 * tiling.period * f.out.dtype.itemsize / size
    )


def best_tiling(
    out: Layout, source: Layout, width: int, device: Device, shared_limit: int
) -> Tiling | None:
    options = candidates(out, source, width, shared_limit)
    return min(options, key=lambda tiling: cost(tiling, device), default=None)
