"""The cost model: how much slower than a copy a tiling should be."""

from math import fsum
from operator import mul

from ..._core.device import LINE, SECTOR, VECTOR, WARP, Device
from ..._core.layout import round_up
from ..policy import Overheads, Policy
from .banks import Arrangement
from .order import reach
from .tiling import Tiling


def _neighbour_is_far(tiling: Tiling, device: Device) -> bool:
    """Whether the input's next run lies so far along that no order of blocks brings it near."""
    frame, axis = tiling.frame, tiling.frame.next_in_memory
    if axis is None or axis not in frame.cut.along:
        return False
    tiles_between = frame.out.strides[axis] / (frame.out.strides[0] * tiling.row_length)
    return tiles_between > reach(tiling, device)


def _instructions(tiling: Tiling, rows: float, along: float) -> float:
    """For an average tile, of so many `rows` and steps `along`; counted in the machine code."""
    frame = tiling.frame
    describing = 220 * round_up(max(tiling.rows, tiling.runs), WARP) + 60 * tiling.rows
    loading = tiling.runs * (40 + 10 * len(frame.run_axes) + 20 * tiling.run_room / VECTOR)
    vectors = tiling.rows * max(tiling.slots)
    filled = along / tiling.along_size
    if frame.turned:
        storing = 150 * tiling.words * tiling.spans + vectors * (16 + 36 * filled)
    else:
        storing = vectors * (16 + (14 + 3.5 * frame.width) * filled)
    ends = tiling.ragged * min(2 / tiling.along_tiles, 1) * rows * frame.width * 70
    return describing + loading + 50 * tiling.period + storing + ends


def overheads(tiling: Tiling, device: Device, arrangement: Arrangement | None = None) -> Overheads:
    """How much of each kind of waste an average tile has, for each byte that it moves."""
    frame, out_size = tiling.frame, tiling.frame.out.dtype.itemsize
    policy = frame.policy
    across = frame.across_extent / tiling.across_tiles
    along = frame.along_extent / tiling.along_tiles
    fill = across * along / (tiling.across_size * tiling.along_size)
    rows, row_length = frame.core_rows * across, frame.core_positions * along
    runs = frame.core_runs * (1 if frame.cut.shared else along + tiling.halo)
    read_bytes = rows * row_length * frame.source.dtype.itemsize
    mean_bytes = (read_bytes + rows * row_length * out_size) / 2

    instructions = _instructions(tiling, rows, along) / mean_bytes
    cycles = arrangement.cycles if arrangement else 0
    busy = cycles / (WARP * frame.width * mean_bytes / (rows * row_length))
    whole_row_bytes = frame.core_positions * frame.along_extent * out_size
    partial_lines = runs * (LINE - tiling.run_alignment) / read_bytes
    return Overheads(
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
        instructions_past_limit=max(instructions - policy.free_instructions, 0),
        conflicts=busy,
        conflicts_past_limit=max(busy - policy.free_shared_cycles, 0),
    )


def weighed(wastes: Overheads, policy: Policy) -> float:
    """Predicted time beyond a copy's, as a fraction of it."""
    fitted = fsum(map(mul, wastes, policy.overhead_costs))  # sum breaks ties by Python's version
    # The fit favours fast tilings, and misses that a saturated load-store unit sets the time.
    return float(max(fitted, wastes.conflicts / policy.saturating_shared_cycles - 1))


def cost(tiling: Tiling, device: Device, arrangement: Arrangement | None = None) -> float:
    """A tiling's weighed overheads. With no arrangement, a lower bound."""
    return weighed(overheads(tiling, device, arrangement), tiling.frame.policy)
