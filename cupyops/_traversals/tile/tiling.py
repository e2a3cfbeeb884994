"""A cut with sizes, and the geometry that follows from them."""

from math import gcd
from typing import NamedTuple

from ..._core.device import LINE, SECTOR, VECTOR
from ..._core.layout import Layout, ceil_div, memory_order, merged, round_up
from ..parameters import IndexMap, SmallMap
from ..policy import Policy
from .cuts import Cut, extent

ENTRY_BYTES = 16  # sizeof(TileRow) and sizeof(Run)
TRANSPOSED_SPAN = 16  # RegisterTransposed::span


class Frame:
    """What a cut fixes before its ranges have sizes."""

    def __init__(
        self,
        out: Layout,
        source: Layout,
        cut: Cut,
        width: int,
        policy: Policy,
        transposed: bool = False,
    ) -> None:
        self.out, self.source, self.cut, self.width = out, source, cut, width
        self.policy, self.transposed = policy, transposed
        self.vector_bytes = width * out.dtype.itemsize
        self.across_extent, self.along_extent = extent(out, cut.across), extent(out, cut.along)
        self.core_rows, self.core_runs = extent(out, cut.core_rows), extent(out, cut.core_runs)
        self.core_positions = extent(out, cut.in_row)
        self.across_step = source.strides[cut.across[0]] if cut.across else 0
        self.along_step = source.strides[cut.along[0]] if cut.shared else 0
        self.core_low, core_high = source.take(cut.in_run).bounds
        self.core_bytes = core_high - self.core_low
        self.row_axes = cut.core_rows + cut.across
        self.run_axes = cut.core_runs + (() if cut.shared else cut.along)

        in_row = cut.in_row + cut.along
        in_run = cut.in_run + (cut.along if cut.shared else cut.across)
        self.row_alignment = gcd(
            LINE, out.address, *(s for axis, s in enumerate(out.strides) if axis not in in_row)
        )
        self.run_alignment = gcd(
            LINE,
            source.address + self.core_low,
            min(self.across_step, 0),  # a backward run starts wherever its range ends
            min(self.along_step, 0),
            *(s for axis, s in enumerate(source.strides) if axis not in in_run),
        )
        # The axis that goes on through the input from where a whole run stops.
        self.next_in_memory = next((a for a in memory_order(source) if a not in in_run), None)
        # The steps along after which positions repeat their offsets; 0 if they never do.
        steps = [source.strides[axis] for axis in cut.along]
        cycle = SECTOR // gcd(SECTOR, *steps)
        self.cycle = 1 if cut.shared else cycle if cycle == 1 or len(steps) == 1 else 0

    @property
    def can_transpose(self) -> bool:
        """Whether neighbouring rows' narrow elements lie side by side, in runs that go forward."""
        itemsize, rows = self.source.dtype.itemsize, self.source.take(self.row_axes)
        if (
            itemsize > 2
            or self.out.strides[0] != self.out.dtype.itemsize
            or self.out.dtype.itemsize > 4 * itemsize
        ):
            return False
        if rows.size * itemsize < self.policy.min_transposed_bytes:
            return False
        return merged(rows).strides == (itemsize,) and not self.core_low and self.along_step >= 0


class SourceMaps(NamedTuple):
    """Staged's maps within a tile."""

    run_offset: IndexMap
    position_run: SmallMap
    position_offset: SmallMap
    row_offset: SmallMap


class Tiling:
    """One way to tile: everything that the cost model and the kernel's parameters derive from."""

    def __init__(
        self, frame: Frame, across_size: int, along_size: int, with_halo: bool = True
    ) -> None:
        self.frame, self.across_size, self.along_size = frame, across_size, along_size
        self.across_tiles = ceil_div(frame.across_extent, across_size)
        self.along_tiles = ceil_div(frame.along_extent, along_size)
        split, policy = self.along_tiles > 1, frame.policy

        # The output's side: rows whose borders may have to move back onto sectors.
        itemsize = frame.out.dtype.itemsize
        self.rows = frame.core_rows * across_size
        self.row_length = frame.core_positions * along_size
        # A step that is never taken counts as 0, which leaves a gcd as it is.
        border_step = self.row_length * itemsize if split else 0
        self.border_alignment = gcd(frame.row_alignment, border_step)
        shifted = self.border_alignment < SECTOR and frame.out.strides[0] == itemsize
        self.sector_mask = SECTOR - 1 if shifted else 0
        self.max_shift = (SECTOR - self.border_alignment) // itemsize if shifted else 0
        self.halo = ceil_div(self.max_shift, frame.core_positions) if split and with_halo else 0
        self.splits_sectors = split and shifted and not with_halo
        self.positions = frame.core_positions * (along_size + self.halo)
        whole_row = frame.core_positions * frame.along_extent
        self.ragged = (
            gcd(frame.row_alignment // itemsize, whole_row, self.row_length * self.splits_sectors)
            % frame.width
            != 0
        )

        # The input's side: runs, each in the whole sectors that cover it.
        window_step = gcd(along_size, self.halo) if split else 0  # divides every window's start
        self.runs = frame.core_runs * (1 if frame.cut.shared else along_size + self.halo)
        self.run_bytes = (
            frame.core_bytes
            + (across_size - 1) * abs(frame.across_step)
            + (along_size + self.halo - 1) * abs(frame.along_step)
        )
        self.run_alignment = gcd(
            frame.run_alignment,
            across_size * frame.across_step if self.across_tiles > 1 else 0,
            window_step * frame.along_step,
        )
        self.run_room = round_up(self.run_bytes + max(SECTOR - self.run_alignment, 0), SECTOR)

        # The table of positions: one period of it serves a long row.
        period = frame.core_positions * frame.cycle
        repeats = frame.cut.shared or 0 < period < self.positions - policy.cheap_table
        self.periodic = repeats and not frame.transposed
        self.period = period if self.periodic else self.positions
        group = min(frame.width, 4)
        phases = gcd(
            frame.row_alignment // itemsize,
            window_step * frame.core_positions,
            period if self.periodic else 0,
        )
        self.table_copies = 1 if phases % group == 0 else group
        self.table_pitch = round_up(2 * (self.period + frame.width), VECTOR)
        self.row_table_bytes = round_up(4 * self.rows, VECTOR)

        # If it is transposed: a thread for each word across the rows and each span along them.
        self.words = ceil_div(self.rows * frame.source.dtype.itemsize, 4)
        self.spans = ceil_div(self.positions, TRANSPOSED_SPAN)
        self.row_pitch = self.spans * TRANSPOSED_SPAN * frame.source.dtype.itemsize | VECTOR

    @property
    def valid(self) -> bool:
        """Whether a block has threads enough, and a shifted border stays within the next tile."""
        if (
            self.frame.transposed
            and self.words * self.spans > self.frame.policy.transposed_tile.threads
        ):
            return False
        return not self.halo or self.row_length > self.max_shift

    @property
    def slots(self) -> int:
        """The most vectors in a row, whether before the last tile along or in it."""
        frame = self.frame
        even = self.row_length * frame.out.dtype.itemsize % SECTOR == 0 and not self.splits_sectors
        inner = self.row_length + (0 if even else self.max_shift) if self.along_tiles > 1 else 0
        last = frame.along_extent * frame.core_positions - (self.along_tiles - 1) * self.row_length
        return max(max(inner, last + self.max_shift) // frame.width, 1)

    @property
    def transposed_bytes(self) -> int:
        """What a transposed tile's runs take, or the rows that replace them."""
        lines = 4 * self.words // self.frame.source.dtype.itemsize
        return max(self.runs * self.run_room, lines * self.row_pitch)

    @property
    def shared_bytes(self) -> int:
        """With one staged operand, and before any padding against bank conflicts."""
        entries = round_up(ENTRY_BYTES * (self.rows + self.runs) + 8 * self.rows, LINE)
        if self.frame.transposed:
            return entries + self.transposed_bytes + 2 * TRANSPOSED_SPAN * self.spans
        tables = self.table_copies * self.table_pitch + self.row_table_bytes
        return entries + self.runs * self.run_room + tables

    def source_maps(self) -> SourceMaps:
        frame, cut, source = self.frame, self.frame.cut, self.frame.source
        weights = {axis: extent(source, cut.core_runs[:i]) for i, axis in enumerate(cut.core_runs)}
        to_run = [(source.shape[axis], weights.get(axis, 0)) for axis in cut.in_row]
        in_run = [
            (source.shape[a], source.strides[a] if a in cut.in_run else 0) for a in cut.in_row
        ]
        rows = [(source.shape[axis], source.strides[axis]) for axis in cut.core_rows]
        steps = self.along_size + self.halo
        return SourceMaps(
            IndexMap.of(source.take(frame.run_axes)),
            SmallMap([*to_run, (steps, 0 if cut.shared else frame.core_runs)]),
            SmallMap([*in_run, (steps, frame.along_step)]),
            SmallMap([*rows, (self.across_size, frame.across_step)]),
        )
