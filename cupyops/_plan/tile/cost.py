"""The cost model: how much slower than a copy a tiling should be."""

from math import fsum
from operator import mul

from ..._core.device import LINE, SECTOR, VECTOR, WARP, Device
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
