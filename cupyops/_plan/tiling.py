"""A cut with sizes, and the geometry that follows from them."""

from math import gcd

from .cuts import Cut, extent
from .layout import SECTOR, VECTOR, Layout


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


class Frame:
    """What a cut fixes before its ranges have sizes."""

    def __init__(self, out: Layout, source: Layout, cut: Cut, width: int) -> None:
        self.out, self.source, self.cut, self.width = out, source, cut, width
        self.across_extent, self.along_extent = extent(out, cut.across), extent(out, cut.along)
        self.core_rows, self.core_runs = extent(out, cut.core_rows), extent(out, cut.core_runs)
        self.core_positions = extent(out, cut.in_row)
        self.across_step = source.strides[cut.across[0]] if cut.across else 0
        self.along_step = source.strides[cut.along[0]] if cut.shared else 0
        self.core_low, core_high = source.take(cut.in_run).bounds
        self.core_bytes = core_high - self.core_low

        axes = range(len(out.shape))
        in_row, in_run = (*cut.in_row, *cut.along), (*cut.in_run, *cut.across)
        in_run += cut.along if cut.shared else ()
        self.row_alignment = gcd(
            SECTOR, out.address, *(out.strides[axis] for axis in axes if axis not in in_row)
        )
        self.run_alignment = gcd(
            4 * SECTOR,
            source.address + self.core_low,
            min(self.across_step, 0),  # a backward run starts wherever its range ends
            min(self.along_step, 0),
            *(source.strides[axis] for axis in axes if axis not in in_run),
        )


class Tiling:
    """One way to tile: everything that the cost model and the kernel's parameters derive from."""

    def __init__(self, frame: Frame, across_size: int, along_size: int, shift: bool = True) -> None:
        self.frame, self.across_size, self.along_size = frame, across_size, along_size
        self.across_tiles = ceil_div(frame.across_extent, across_size)
        self.along_tiles = ceil_div(frame.along_extent, along_size)
        self.rows = frame.core_rows * across_size
        self.row_length = frame.core_positions * along_size
        split = self.along_tiles > 1

        itemsize = frame.out.dtype.itemsize
        vector = frame.width * itemsize
        border = gcd(frame.row_alignment, self.row_length * itemsize * split)
        granule = SECTOR if shift else vector
        self.border = border
        self.shifted = border < granule and frame.out.strides[0] == itemsize
        self.sector_mask = granule - 1 if self.shifted else 0
        self.max_shift = (granule - border) // itemsize if self.shifted else 0
        self.halo = ceil_div(self.max_shift, frame.core_positions) if split else 0
        row_bytes = frame.core_positions * frame.along_extent * itemsize
        self.ragged = frame.width > 1 and gcd(frame.row_alignment, row_bytes) < vector
        self.positions = frame.core_positions * (along_size + self.halo)

        self.runs = frame.core_runs * (1 if frame.cut.shared else along_size + self.halo)
        self.run_bytes = (
            frame.core_bytes
            + (across_size - 1) * abs(frame.across_step)
            + (along_size + self.halo - 1) * abs(frame.along_step)
        )
        self.run_alignment = gcd(
            frame.run_alignment,
            across_size * frame.across_step * (self.across_tiles > 1),
            gcd(along_size, self.halo) * frame.along_step * split,
        )
        self.chunks = ceil_div(self.run_bytes + max(VECTOR - self.run_alignment, 0), VECTOR)

        # A shared range repeats the same offsets at each step, so one step's table serves.
        self.period = frame.core_positions if frame.cut.shared else self.positions
        group = min(frame.width, 4)
        starts = gcd(
            frame.row_alignment // itemsize,
            gcd(along_size, self.halo) * frame.core_positions * split,
        )
        repeats = self.period if frame.cut.shared else 0
        self.table_copies = 1 if gcd(starts, repeats) % group == 0 else group
        self.table_pitch = ceil_div(2 * (self.period + frame.width), VECTOR) * VECTOR

    @property
    def valid(self) -> bool:
        """Whether a shifted border stays within the neighbouring tile."""
        return self.along_tiles == 1 or self.row_length > self.max_shift

    @property
    def slots(self) -> int:
        """Vectors in a row of any tile but the last along."""
        itemsize = self.frame.out.dtype.itemsize
        even = self.along_tiles > 1 and self.row_length * itemsize % (self.sector_mask + 1) == 0
        return (self.row_length + (0 if even else self.max_shift)) // self.frame.width

    @property
    def staged_bytes(self) -> int:
        """Shared memory for the source and its tables, before any padding against conflicts."""
        tables = self.table_copies * self.table_pitch + ceil_div(4 * self.rows, VECTOR) * VECTOR
        return self.runs * self.chunks * VECTOR + tables

    @property
    def shared_bytes(self) -> int:
        return VECTOR * self.rows + self.staged_bytes
