"""The cost model: how much slower than a copy a tiling should be."""

from collections.abc import Iterable
from functools import reduce
from itertools import pairwise
from math import ceil, prod
from operator import add, mul
from typing import Any

from ..._core.device import LINE, SECTOR, WARP, Device
from ..._core.layout import ceil_div, round_up
from ..overheads import LIMITS, Overheads
from ..policy import Effort, Target, TileShape
from .banks import Arrangement
from .order import reach
from .teams import loading_teams, repeats_entries
from .tiling import TRANSPOSED_SPAN, Frame, Tiling

SHARPNESS = 4  # of the norm that stands in for a maximum
_LIMIT_FIELDS = list(pairwise([0, *map(Overheads._fields.index, LIMITS), None]))
_BURST = 2 * LINE  # DRAM does best with whole, aligned pieces of this size
_TERM = 0.25  # what a term of an index map, or an element of a vector, adds to a step


def _neighbour_is_far(tiling: Tiling, device: Device) -> bool:
    """Whether the input's next run comes so many blocks later that the cache has lost its line."""
    frame, cut, axis = tiling.frame, tiling.frame.cut, tiling.frame.next_in_memory
    tiles_between: float = 0
    if axis is None:
        return False
    if axis in cut.along:
        tiles_between = frame.out.strides[axis] / (frame.out.strides[0] * tiling.row_length)
    elif cut.shared and tiling.along_tiles == 1:
        held = cut.core + cut.along
        tiles_between = prod(n for a, n in enumerate(frame.out.shape[:axis]) if a not in held)
    return tiles_between > reach(tiling, device)


def _shares_row_ends(frame: Frame) -> bool:
    """Whether rows end inside sectors whose other part belongs to another block."""
    cut = frame.cut
    following = len(cut.in_row + cut.along)  # the output's next axis
    return frame.row_alignment < SECTOR and following not in (*cut.core_rows, *cut.across[:1])


def _uneven_borders(tiling: Tiling) -> int:
    """On how many sides, of two, tiles part a well-aligned array in the middle of a burst."""
    frame = tiling.frame
    row_bytes = tiling.row_length * frame.out.dtype.itemsize
    run_splits = tiling.along_tiles if frame.cut.shared else tiling.across_tiles
    sides = (
        (frame.row_alignment, tiling.along_tiles, row_bytes),
        (frame.run_alignment, run_splits, tiling.run_bytes),
    )
    return sum(
        alignment >= LINE // 2 and splits > 1 and length % _BURST != 0 and _BURST % length != 0
        for alignment, splits, length in sides
    )


def _resident_tiles(
    tiling: Tiling, arrangement: Arrangement, shape: TileShape, device: Device
) -> int:
    """On a multiprocessor at once. With no cap on its registers, a kernel takes about 64."""
    shape = tiling.frame.policy.transposed_tile if tiling.frame.transposed else shape
    padding = arrangement.spacing.padding_bytes(tiling)
    by_memory = device.shared_per_multiprocessor // (tiling.shared_bytes + padding + 1024)
    return max(min(max(shape.resident, 2) * shape.threads // arrangement.threads, by_memory), 1)


def overheads(
    tiling: Tiling, arrangement: Arrangement, shape: TileShape, target: Target
) -> Overheads:
    """How much of each kind of waste an average tile has, for each byte that it moves."""
    frame, device, (threads, teams, spacing, cycles) = tiling.frame, target.device, arrangement
    out_size, specialised = frame.out.dtype.itemsize, target.effort is Effort.SPECIALISED
    across = frame.across_extent / tiling.across_tiles
    along = frame.along_extent / tiling.along_tiles
    fill = across * along / (tiling.across_size * tiling.along_size)
    rows, row_length = frame.core_rows * across, frame.core_positions * along
    runs = frame.core_runs * (1 if frame.cut.shared else along + tiling.halo)
    read_bytes, row_bytes = rows * row_length * frame.source.dtype.itemsize, row_length * out_size
    mean_bytes = (read_bytes + rows * row_bytes) / 2

    loaders = loading_teams(tiling, threads)
    partial_lines = runs * (LINE - tiling.run_alignment) / read_bytes
    entries = tiling.spans * TRANSPOSED_SPAN if frame.transposed else tiling.period
    entry_steps = 1 + _TERM * len(frame.cut.in_row)
    row_steps = 1 + 2 * _TERM * (len(frame.out.shape) - len(frame.cut.in_row))

    # Idle lanes cost as much as busy ones, unless their whole warp is idle.
    idle = min(teams.lanes * teams.turns - tiling.row_length / frame.width, WARP)
    stores = rows * (row_length / frame.width + max(idle, 0)) / WARP / mean_bytes
    reuses_entries = frame.transposed or (specialised and repeats_entries(tiling, teams))
    team_bytes, rounds = teams.lanes * frame.vector_bytes, ceil_div(tiling.rows, teams.abreast)
    vector_steps = 1 if frame.transposed else 1 + _TERM * frame.width

    row_ends_in_sectors = (frame.row_alignment < SECTOR) * SECTOR / out_size
    row_ends_in_sectors /= frame.core_positions * frame.along_extent
    borders_in_sectors = tiling.splits_sectors * SECTOR / row_bytes
    ragged_sides = tiling.ragged * (2 if tiling.splits_sectors else 2 / tiling.along_tiles)

    resident = _resident_tiles(tiling, arrangement, shape, device)
    tiles_each = frame.out.size / (rows * row_length) / device.multiprocessors
    waves = 65536 * ceil(tiles_each / resident) / (tiles_each * mean_bytes)
    return Overheads(
        runs=runs * LINE / read_bytes,
        partial_lines=partial_lines,
        lines_read_twice=partial_lines * _neighbour_is_far(tiling, device) / tiling.across_tiles,
        gaps=max(tiling.runs * tiling.run_bytes * fill / read_bytes - 1 - tiling.halo / along, 0),
        halo=tiling.halo / along,
        split_chunks=(spacing.pitch | spacing.group_padding) % SECTOR != 0,
        split_sectors=row_ends_in_sectors * _shares_row_ends(frame) + borders_in_sectors,
        parted_sectors=row_ends_in_sectors + borders_in_sectors,
        row_ends=ragged_sides * rows * frame.width / mean_bytes,
        unaligned_stores=(team_bytes % SECTOR != 0) / frame.vector_bytes,
        short_stores=SECTOR / min(team_bytes, row_bytes, WARP * frame.vector_bytes),
        split_lines=teams.turns > 1 and team_bytes % LINE != 0,
        split_bursts=teams.turns > 1 and team_bytes % _BURST != 0,
        uneven_borders=_uneven_borders(tiling) * _BURST / min(row_bytes, read_bytes / runs),
        blocks=4096 / mean_bytes,
        in_flight=resident * mean_bytes / 131072,
        few_blocks=1 / resident,
        padding=1 - fill,
        imbalance=ceil(tiles_each) / tiles_each - 1,
        gathering=stores * cycles,
        lookups=0 if reuses_entries else stores * frame.width,
        transposing=frame.transposed * tiling.words * tiling.spans / mean_bytes,
        chunks=tiling.runs * loaders.lanes * loaders.turns / mean_bytes,
        table_entries=entries / mean_bytes,
        describing=(round_up(tiling.runs, WARP) + round_up(tiling.rows, WARP) * row_steps)
        / mean_bytes,
        tabulating=entries * entry_steps / mean_bytes,
        threads=threads / mean_bytes,
        teams=(tiling.rows * teams.lanes + tiling.runs * loaders.lanes / 2) / mean_bytes,
        vectors=stores * WARP * (not frame.transposed),
        waves=waves,
        loading_steps=waves * ceil_div(tiling.runs, loaders.abreast) * (1 + loaders.turns),
        tabulating_steps=waves * ceil_div(entries, threads) * entry_steps,
        transposing_steps=waves * frame.transposed,
        storing_steps=waves * rounds * teams.turns * vector_steps,
        row_steps=waves * (rounds + ragged_sides * ceil_div(tiling.rows * frame.width, threads)),
    )


def limits(wastes: Iterable[Any], costs: Iterable[float]) -> list[Any]:
    """The time that each limit alone would give, over a copy's; for numbers or for arrays."""
    terms = list(map(mul, wastes, costs))
    terms[0] = terms[0] + 1  # the memory's own work
    # reduce, since sum would break ties by Python's version.
    return [reduce(add, terms[first:end]) for first, end in _LIMIT_FIELDS]


def together(times: Iterable[Any]) -> Any:
    """The limits apply at once, so the time is a little over the longest of theirs."""
    return reduce(add, [time**SHARPNESS for time in times]) ** (1 / SHARPNESS)


def cost(tiling: Tiling, arrangement: Arrangement, shape: TileShape, target: Target) -> float:
    wastes = overheads(tiling, arrangement, shape, target)
    return float(together(limits(wastes, target.policy.overhead_costs)))
