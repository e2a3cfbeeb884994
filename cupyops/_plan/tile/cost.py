"""The cost model: how much slower than a copy a tiling should be."""

from collections.abc import Iterable
from functools import reduce
from operator import add, mul
from typing import Any

from ..._core.device import LINE, SECTOR, VECTOR, WARP, Device
from ..._core.layout import round_up
from ..policy import Overheads
from .banks import Arrangement, fewest_cycles
from .order import reach
from .sizes import block_threads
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


def _instructions(tiling: Tiling, along: float) -> float:
    """For an average tile of so many steps `along`, less its rows' ends, by the machine code."""
    frame = tiling.frame
    describing = 220 * round_up(max(tiling.rows, tiling.runs), WARP) + 60 * tiling.rows
    loading = tiling.runs * (40 + 10 * len(frame.run_axes) + 20 * tiling.run_room / VECTOR)
    vectors = tiling.rows * max(tiling.slots)
    filled = along / tiling.along_size
    if frame.transposed:
        storing = 150 * tiling.words * tiling.spans + vectors * (16 + 36 * filled)
    else:
        storing = vectors * (16 + (14 + 3.5 * frame.width) * filled)
    return describing + loading + 50 * tiling.period + storing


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


def _resident_tiles(tiling: Tiling, device: Device) -> int:
    """On a multiprocessor at once, for a copy."""
    policy = tiling.frame.policy
    shape = policy.transposed_tile if tiling.frame.transposed else policy.copy_tile
    by_threads = shape.resident * shape.threads // block_threads(tiling, shape)
    return max(min(by_threads, device.shared_per_multiprocessor // (tiling.shared_bytes + 1024)), 1)


def overheads(tiling: Tiling, device: Device, arrangement: Arrangement | None = None) -> Overheads:
    """How much of each kind of waste an average tile has, for each byte that it moves."""
    frame, out_size = tiling.frame, tiling.frame.out.dtype.itemsize
    across = frame.across_extent / tiling.across_tiles
    along = frame.along_extent / tiling.along_tiles
    fill = across * along / (tiling.across_size * tiling.along_size)
    rows, row_length = frame.core_rows * across, frame.core_positions * along
    runs = frame.core_runs * (1 if frame.cut.shared else along + tiling.halo)
    read_bytes = rows * row_length * frame.source.dtype.itemsize
    mean_bytes = (read_bytes + rows * row_length * out_size) / 2

    cycles = arrangement.cycles if arrangement else fewest_cycles(tiling)
    busy = cycles / (WARP * frame.width * mean_bytes / (rows * row_length))
    whole_row_bytes = frame.core_positions * frame.along_extent * out_size
    partial_lines = runs * (LINE - tiling.run_alignment) / read_bytes
    end_elements = tiling.ragged * min(2 / tiling.along_tiles, 1) * rows * frame.width
    return Overheads(
        runs=runs * LINE / read_bytes,
        partial_lines=partial_lines,
        lines_read_twice=partial_lines * _neighbour_is_far(tiling, device) / tiling.across_tiles,
        gaps=max(tiling.runs * tiling.run_bytes * fill / read_bytes - 1 - tiling.halo / along, 0),
        short_rows=max(LINE / (row_length * out_size) - 1, 0),
        split_sectors=_shares_row_ends(frame) * SECTOR / whole_row_bytes,
        uneven_borders=_uneven_borders(tiling)
        * _BURST
        / min(row_length * out_size, read_bytes / runs),
        blocks=4096 / mean_bytes,
        shared_memory=tiling.shared_bytes / 32768,
        padding=1 - fill,
        latency=65536 / (_resident_tiles(tiling, device) * mean_bytes),
        gathering=0 if frame.transposed else busy,
        transposing=busy if frame.transposed else 0,
        chunks=tiling.runs * tiling.run_room / VECTOR / mean_bytes,
        table_entries=tiling.period * tiling.table_copies / mean_bytes,
        row_ends=end_elements / mean_bytes,
        instructions=(_instructions(tiling, along) + 70 * end_elements) / mean_bytes,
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


def cost(tiling: Tiling, device: Device, arrangement: Arrangement | None = None) -> float:
    """A tiling's weighed overheads. With no arrangement, a lower bound."""
    return float(
        weighed(overheads(tiling, device, arrangement), tiling.frame.policy.overhead_costs)
    )
