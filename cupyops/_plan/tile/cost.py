"""The cost model: how much slower than a copy a tiling should be."""

from collections.abc import Iterable
from functools import reduce
from math import ceil
from operator import add, mul
from typing import Any

from ..._core.device import LINE, SECTOR, VECTOR, WARP, Device
from ..._core.layout import ceil_div, round_up
from ..policy import Effort, Overheads, Target
from .banks import Arrangement
from .order import reach
from .teams import Teams, repeats_entries
from .tiling import Frame, Tiling

_FIRST_LOAD_STORE = Overheads._fields.index("gathering")
_BURST = 2 * LINE  # DRAM does best with whole, aligned pieces of this size
_SHARPNESS = 3  # of the norm that stands in for a maximum


def _neighbour_is_far(tiling: Tiling, device: Device) -> bool:
    """Whether the input's next run lies so far along that no order of blocks brings it near."""
    frame, axis = tiling.frame, tiling.frame.next_in_memory
    if axis is None or axis not in frame.cut.along:
        return False
    tiles_between = frame.out.strides[axis] / (frame.out.strides[0] * tiling.row_length)
    return tiles_between > reach(tiling, device)


def _instructions(tiling: Tiling, teams: Teams, vectors: float, specialised: bool) -> float:
    """For a tile whose threads take so many `vectors`, less its rows' ends, by the machine code."""
    frame, width = tiling.frame, tiling.frame.width
    describing = 220 * round_up(tiling.runs, WARP) + 150 * round_up(tiling.rows, WARP)
    describing += 50 * tiling.period + 100 * teams.lanes * teams.abreast
    loading = 10 * tiling.runs * (16 + tiling.run_room / VECTOR)
    each: float
    if frame.transposed:
        each = 14 + frame.vector_bytes + 8 * (not specialised)
    elif not specialised:
        each = 26 + 3.25 * width
    elif repeats_entries(tiling, teams):
        each = 3 + 2 * width
    else:
        each = 4 + 8 * tiling.periodic + 3.25 * width
    storing = 18 * tiling.rows * teams.lanes + each * vectors
    transposing = 150 * tiling.words * tiling.spans * frame.transposed
    return describing * (0.45 if specialised else 1) + loading + storing + transposing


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


def _resident_tiles(tiling: Tiling, threads: int, device: Device) -> int:
    """On a multiprocessor at once, for a copy."""
    policy = tiling.frame.policy
    shape = policy.transposed_tile if tiling.frame.transposed else policy.copy_tile
    by_threads = shape.resident * shape.threads // threads
    return max(min(by_threads, device.shared_per_multiprocessor // (tiling.shared_bytes + 1024)), 1)


def overheads(tiling: Tiling, arrangement: Arrangement, target: Target) -> Overheads:
    """How much of each kind of waste an average tile has, for each byte that it moves."""
    frame, device, teams = tiling.frame, target.device, arrangement.teams
    out_size, specialised = frame.out.dtype.itemsize, target.effort is Effort.SPECIALISED
    across = frame.across_extent / tiling.across_tiles
    along = frame.along_extent / tiling.along_tiles
    fill = across * along / (tiling.across_size * tiling.along_size)
    rows, row_length = frame.core_rows * across, frame.core_positions * along
    runs = frame.core_runs * (1 if frame.cut.shared else along + tiling.halo)
    read_bytes = rows * row_length * frame.source.dtype.itemsize
    mean_bytes = (read_bytes + rows * row_length * out_size) / 2

    # Idle lanes cost as much as busy ones, unless their whole warp is idle.
    idle = min(teams.lanes * teams.turns - tiling.row_length / frame.width, WARP)
    vectors = rows * (row_length / frame.width + max(idle, 0))
    stores = vectors / WARP / mean_bytes
    reuses_entries = frame.transposed or (specialised and repeats_entries(tiling, teams))
    steps = ceil_div(tiling.rows, teams.abreast) * teams.turns  # that one thread takes in turn
    waves = 65536 / (_resident_tiles(tiling, arrangement.threads, device) * mean_bytes)
    tiles_each = frame.out.size / (rows * row_length) / device.multiprocessors

    row_ends_in_sectors = (frame.row_alignment < SECTOR) * SECTOR / out_size
    row_ends_in_sectors /= frame.core_positions * frame.along_extent
    borders_in_sectors = tiling.splits_sectors * SECTOR / (row_length * out_size)
    partial_lines = runs * (LINE - tiling.run_alignment) / read_bytes
    sides = 2 if tiling.splits_sectors else 2 / tiling.along_tiles
    end_elements = tiling.ragged * sides * rows * frame.width
    instructions = _instructions(tiling, teams, vectors, specialised) + 24 * end_elements
    return Overheads(
        runs=runs * LINE / read_bytes,
        partial_lines=partial_lines,
        lines_read_twice=partial_lines * _neighbour_is_far(tiling, device) / tiling.across_tiles,
        gaps=max(tiling.runs * tiling.run_bytes * fill / read_bytes - 1 - tiling.halo / along, 0),
        halo=tiling.halo / along,
        short_rows=max(LINE / (row_length * out_size) - 1, 0),
        split_sectors=row_ends_in_sectors * _shares_row_ends(frame) + borders_in_sectors,
        parted_sectors=row_ends_in_sectors + borders_in_sectors,
        unaligned_stores=(teams.lanes * frame.vector_bytes % SECTOR != 0) / frame.vector_bytes,
        uneven_borders=_uneven_borders(tiling)
        * _BURST
        / min(row_length * out_size, read_bytes / runs),
        blocks=4096 / mean_bytes,
        shared_memory=tiling.shared_bytes / 32768,
        padding=1 - fill,
        latency=waves,
        serial_steps=waves * steps / 8,
        imbalance=ceil(tiles_each) / tiles_each - 1,
        gathering=stores * arrangement.cycles,
        lookups=0 if reuses_entries else stores * frame.width,
        segments=stores * min(max(WARP / teams.lanes, 1), tiling.rows),
        transposing=frame.transposed * tiling.words * tiling.spans / mean_bytes,
        chunks=tiling.runs * tiling.run_room / VECTOR / mean_bytes,
        table_entries=tiling.period * tiling.table_copies / mean_bytes,
        row_ends=end_elements / mean_bytes,
        instructions=instructions / mean_bytes,
    )


def weighed(wastes: Iterable[Any], costs: Iterable[float]) -> Any:
    """Predicted time over a copy's, for Overheads of numbers or of arrays.

    The three parts of the GPU work at once, so the time is a little over the slowest one's.
    """
    terms = list(map(mul, wastes, costs))
    memory, load_store = terms[:_FIRST_LOAD_STORE], terms[_FIRST_LOAD_STORE:-1]
    # reduce, since sum would break ties by Python's version.
    times = reduce(add, memory, 1), reduce(add, load_store), terms[-1]
    return reduce(add, [time**_SHARPNESS for time in times]) ** (1 / _SHARPNESS)


def cost(tiling: Tiling, arrangement: Arrangement, target: Target) -> float:
    return float(weighed(overheads(tiling, arrangement, target), target.policy.overhead_costs))
