"""Picks a tiling by a cost model, without timing anything."""

from collections.abc import Iterator
from math import gcd, inf
from operator import mul

from . import tuning
from .banks import WARP, Arrangement, arrange
from .blocks import reach
from .cuts import cuts
from .layout import LINE, SECTOR, VECTOR, Device, Layout, ceil_div, round_up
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


def _sizes(frame: Frame, elements: int) -> Iterator[tuple[int, int]]:
    """Pairs of range sizes for a tile of about `elements`."""
    steps = elements / (frame.core_rows * frame.core_positions)
    along_bytes = frame.core_positions * frame.out.dtype.itemsize
    for row_bytes in tuning.ROW_BYTES if frame.cut.across else (0,):
        wanted = min(max(row_bytes / along_bytes, steps / frame.across_extent), steps)
        along = _even_size(frame.along_extent, wanted, along_bytes)
        yield _even_size(frame.across_extent, steps / along, frame.across_step), along


def candidates(
    out: Layout, source: Layout, width: int, device: Device, limit: int
) -> Iterator[Tiling]:
    """Tilings within `limit` bytes of shared memory, small enough to keep the device busy."""
    mean_itemsize = (out.dtype.itemsize + source.dtype.itemsize) / 2
    budgets = [int(size / mean_itemsize) for size in tuning.TILE_BYTES]
    largest = max(out.size // (tuning.MIN_TILES_EACH * device.multiprocessors), budgets[0])
    for cut in cuts(out, source, budgets[-1]):
        frame = Frame(out, source, cut, width)
        pairs = {pair for n in budgets if n <= largest for pair in _sizes(frame, n)}
        for pair in sorted(pairs):
            tiling = Tiling(frame, *pair)
            if tiling.valid and tiling.shared_bytes <= limit:
                yield tiling


def _neighbour_is_far(tiling: Tiling, device: Device) -> bool:
    """Whether the input's next run lies so far along that no order of blocks brings it near."""
    frame, axis = tiling.frame, tiling.frame.next_in_memory
    if axis is None or axis not in frame.cut.along:
        return False
    tiles_between = frame.out.strides[axis] / (frame.out.strides[0] * tiling.row_length)
    return tiles_between > reach(tiling, device)


def overheads(
    tiling: Tiling, device: Device, arrangement: Arrangement | None = None
) -> tuning.Overheads:
    """How much of each kind of waste an average tile has, for each byte that it moves."""
    frame, out_size = tiling.frame, tiling.frame.out.dtype.itemsize
    across = frame.across_extent / tiling.across_tiles
    along = frame.along_extent / tiling.along_tiles
    fill = across * along / (tiling.across_size * tiling.along_size)
    rows, row_length = frame.core_rows * across, frame.core_positions * along
    runs = frame.core_runs * (1 if frame.cut.shared else along + tiling.halo)
    read_bytes = rows * row_length * frame.source.dtype.itemsize
    mean_bytes = (read_bytes + rows * row_length * out_size) / 2

    # Counted in the machine code: a chunk's load, a vector's store, and the table entries.
    terms = len(frame.run_axes)
    instructions = (
        runs * (tiling.run_lanes * (42 + 8 * terms) + tiling.run_room / VECTOR * 10)
        + tiling.rows * along / tiling.along_size * max(tiling.slots) * (30 + 3.5 * frame.width)
        + tiling.period * (60 + 16 * terms)
        + tiling.rows * 70
        + tiling.ragged * min(2 / tiling.along_tiles, 1) * rows * frame.width * 60
    ) / mean_bytes
    cycles = arrangement.cycles if arrangement else 0
    busy = cycles / (WARP * frame.width * mean_bytes / (rows * row_length))
    whole_row_bytes = frame.core_positions * frame.along_extent * out_size
    partial_lines = runs * (LINE - tiling.run_alignment) / read_bytes
    return tuning.Overheads(
        runs=runs * LINE / read_bytes,
        partial_lines=partial_lines,
        lines_read_twice=partial_lines * _neighbour_is_far(tiling, device) / tiling.across_tiles,
        gaps=max(tiling.runs * tiling.run_bytes * fill / read_bytes - 1 - tiling.halo / along, 0),
        short_rows=max(LINE / (row_length * out_size) - 1, 0),
        partial_sectors=(frame.row_alignment < SECTOR) * SECTOR / whole_row_bytes,
        blocks=4096 / mean_bytes,
        shared_memory=tiling.shared_bytes / 32768,
        padding=1 - fill,
        instructions=instructions,
        instructions_past_limit=max(instructions - tuning.FREE_INSTRUCTIONS, 0),
        conflicts=busy,
        conflicts_past_limit=max(busy - tuning.FREE_SHARED_CYCLES, 0),
    )


def weighed(wastes: tuning.Overheads, weights: tuning.Overheads) -> float:
    """Predicted time beyond a copy's, as a fraction of it."""
    fitted = sum(map(mul, wastes, weights))
    # The fit favours fast tilings, and misses that a saturated load-store unit sets the time.
    return float(max(fitted, wastes.conflicts / tuning.SATURATING_SHARED_CYCLES - 1))


def cost(tiling: Tiling, device: Device, arrangement: Arrangement | None = None) -> float:
    """A tiling's weighed overheads. With no arrangement, a lower bound."""
    return weighed(overheads(tiling, device, arrangement), tuning.OVERHEAD_COSTS)


def _mostly_data(tiling: Tiling) -> bool:
    frame = tiling.frame
    covered = tiling.across_tiles * tiling.across_size * tiling.along_tiles * tiling.along_size
    return 2 * frame.across_extent * frame.along_extent >= covered


def best_tiling(
    out: Layout, source: Layout, width: int, device: Device, limit: int
) -> tuple[Tiling, Arrangement] | None:
    options = filter(_mostly_data, candidates(out, source, width, device, limit))
    ranked = sorted(
        ((cost(tiling, device), tiling) for tiling in options), key=lambda pair: pair[0]
    )
    best, lowest = None, inf
    # Counting conflicts is the slow part, so it goes on only while a candidate could clearly win.
    for at_least, tiling in ranked[: tuning.MAX_ARRANGED]:
        if at_least + tuning.COST_TOLERANCE >= lowest:
            break
        arrangement = arrange(tiling, limit - tiling.shared_bytes)
        if (total := cost(tiling, device, arrangement)) < lowest:
            best, lowest = (tiling, arrangement), total
    return best
