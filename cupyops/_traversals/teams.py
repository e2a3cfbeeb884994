"""Plans traversals/teams.cuh: how a reduction's axes are walked, and by which threads."""

from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

from .._core.device import SECTOR, VECTOR, WARP, WORD
from .._core.layout import (
    Layout,
    Shape,
    ceil_div,
    coalesce,
    merged,
    power_of_two_over,
    power_of_two_within,
    round_up,
)
from .._core.symbols import gcd
from . import accessors
from .launch import Traversal
from .parameters import Divisor, Field, SmallDivisor, Struct
from .policy import Target, TeamShape

# The first pass's states take at most twice this share of its bytes, and all passes' a sixteenth.
_SCRATCH_SHARE = 1 / 40
_READS_TO_A_WRITE = 12  # in bytes; with fewer, how the results are stored matters
_MIN_UNROLL = 4  # so that short reductions share a kernel


class Axes(NamedTuple):
    """An array's axes in three lists, each outermost first."""

    outer: Shape
    reduced: Shape
    inner: Shape

    def arranged(self, layout: Layout, *, with_reduced: bool = True) -> Layout:
        order = self.outer + (self.reduced if with_reduced else ()) + self.inner
        return coalesce([layout.take(order)], keep_order=True)[0]

    def extents(self, shape: Shape) -> Shape:
        return tuple([prod(shape[axis] for axis in part) for part in self])


def axes_of(layout: Layout, result: Layout, in_order: bool, team: TeamShape) -> Axes:
    """They follow the layout through memory; but `in_order` keeps the reduced ones in C order.

    Once the reads are in long runs, the other axes follow the result, whose writes then meet in
    the L2 cache.
    """
    shape, strides, itemsize = layout.shape, layout.strides, layout.dtype.itemsize
    moving = [axis for axis in reversed(range(len(shape))) if shape[axis] > 1]
    moving.sort(key=lambda axis: abs(strides[axis]) or inf)
    reduced = [axis for axis in moving if result.shape[axis] == 1]
    inner, near, run = list[int](), list[int](), 1
    in_rows = False
    for axis in moving:
        is_long = run * itemsize >= team.run_bytes
        if axis in reduced:
            in_rows = in_rows or run * shape[axis] >= team.min_run_elements
        elif in_rows or (inner and is_long and not _continues(axis, inner[-1], layout, result)):
            in_rows = True
            near += [] if is_long else [axis]
        else:
            inner.append(axis)
        run *= shape[axis]
    far = [axis for axis in moving if axis not in (*reduced, *inner, *near)]
    outer = near + sorted(far, key=lambda axis: abs(result.strides[axis]))
    own = sorted(reduced) if in_order else reduced[::-1]
    return Axes(tuple(outer[::-1]), tuple(own), tuple(inner[::-1]))


def _continues(axis: int, previous: int, *layouts: Layout) -> bool:
    return all(x.strides[axis] == x.strides[previous] * x.shape[previous] for x in layouts)


class Work(NamedTuple):
    """One pass of a reduction."""

    outer: int
    length: int
    inner: int
    total: int  # the first pass's length
    layouts: Sequence[Layout]  # of its inputs, arranged, with the one to follow first
    result: Layout  # the widest of the last pass's, arranged
    state_bytes: int
    is_heavy: bool  # whether its arithmetic needs many registers
    is_costly: bool = False  # or takes longer than its loads
    operations: int = 0  # on each element
    is_busy: bool = False  # whether those are more than a few instructions

    @property
    def rows(self) -> Layout:
        return merged(self.layouts[0])

    @property
    def arrays(self) -> int:
        return sum(not layout.uniform for layout in self.layouts) or 1

    @property
    def itemsize(self) -> int:
        return self.layouts[0].dtype.itemsize

    @property
    def row_length(self) -> int:
        """Of the stretches of `inner` that are evenly spaced in every input."""
        return gcd(self.inner, *(merged(layout).shape[0] for layout in self.layouts))

    def is_bound_by_memory(self, team: TeamShape) -> bool:
        is_large = self.layouts[0].size * self.itemsize >= team.min_split_bytes
        return is_large and self.length == self.total

    @property
    def writes_much(self) -> bool:
        return self.length * self.itemsize < _READS_TO_A_WRITE * self.result.dtype.itemsize

    @property
    def transposes(self) -> bool:
        """Whether the results of neighbouring columns lie apart."""
        return self.inner > 1 and abs(self.result.strides[0]) != self.result.dtype.itemsize


def _vectors(work: Work, team: TeamShape) -> tuple[bool, int]:
    """Whether vectors lie along the reduced axes, and their width."""
    rows, itemsize, width = work.rows, work.itemsize, accessors.vector_width(work.layouts)
    if abs(rows.strides[0]) != itemsize:
        return False, 1
    if work.inner == 1:
        width = min(width, power_of_two_within(min(work.length // 4, rows.shape[0])))
        return (True, width) if width > 1 and work.length >= team.min_along_length else (False, 1)
    if work.length != work.total:
        return False, 1  # a later pass is short of threads, not of bandwidth
    width = min(width, power_of_two_within(team.thread_state_bytes // work.state_bytes))
    if work.writes_much and not work.transposes:
        width = min(width, max(VECTOR // work.result.dtype.itemsize, WORD // itemsize))
    offsets = [x // itemsize for x in (rows.address, *rows.strides[1:])]
    aligned = gcd(width, work.row_length, *offsets)
    # Results that are stored apart repay a wider vector, which leaves more of a warp to `outer`.
    most = VECTOR if work.transposes and work.writes_much else team.ragged_bytes
    ragged = min(width, most // itemsize, power_of_two_within(work.row_length))
    if aligned * itemsize >= WORD:
        return False, aligned
    return False, ragged if ragged * itemsize >= WORD else aligned


def _batch(steps: int, width: int, work: Work, team: TeamShape) -> tuple[int, int]:
    """The vectors that a thread loads at once for a result, and how many results it could take."""
    batch_bytes = team.batch_bytes // power_of_two_over(ceil_div(work.arrays, team.batched_arrays))
    batch_bytes = min(batch_bytes, team.costly_batch_bytes) if work.is_costly else batch_bytes
    by_bytes = batch_bytes // (width * work.itemsize)
    by_state = power_of_two_within(4 * team.batch_bytes // work.state_bytes)
    most = max(min(by_bytes, by_state, team.unroll if width == 1 else team.vector_unroll), 1)
    unroll = min(max(power_of_two_over(steps), _MIN_UNROLL), most)
    return unroll, min(most // unroll, team.rounds)


def _lanes(batches: int, columns: int, vector_bytes: int, work: Work, target: Target) -> int:
    """Enough to read whole lines, and then more for as long as each has a few batches."""
    team = target.policy.team
    if not work.is_bound_by_memory(team):  # only the wait for each batch counts
        fewest_columns = min(columns, ceil_div(SECTOR, vector_bytes))
        most = power_of_two_within(team.threads // fewest_columns)
        room = power_of_two_within(team.latency_threads // (columns * work.outer))
        return min(power_of_two_over(batches), most, room)
    together = team.costly_contiguous_bytes if work.is_costly else team.contiguous_bytes
    filling = power_of_two_within(together // (vector_bytes * columns))
    turns = team.busy_turns if work.is_busy and work.inner == 1 else team.min_turns
    lanes = min(filling, power_of_two_over(batches))
    lanes = max(lanes, power_of_two_within(batches // turns))
    wave = target.device.multiprocessors * team.resident * team.threads
    if lanes * columns * work.outer < wave:  # or the GPU would be filled by a split, and a launch
        lanes = max(lanes, power_of_two_over(ceil_div(batches, team.min_turns)))
    # Where the reduced axes break into short runs, a block needs the teams that lie between.
    run = work.rows.shape[0]
    interleaves = work.inner == 1 and run < work.length
    groups = min(ceil_div(team.run_bytes, run * work.itemsize), work.outer) if interleaves else 1
    return min(lanes, power_of_two_within(team.threads // (groups * min(columns, WARP))))


def _turns_in_split(
    turns: int, turn_bytes: int, blocks: int, wave: int, work: Work, team: TeamShape
) -> int:
    """A first pass splits to fill the GPU, and any to bound the error of a thread's running sum.

    `turn_bytes` are for one result, and `blocks` for one split. A `wave` runs at once.
    """
    splits = ceil_div(turns, team.max_turns)
    if work.is_bound_by_memory(team):
        waves = ceil_div(blocks * splits, wave)
        # A last wave that is nearly empty would take as long as a full one.
        while waves < team.enough_waves and waves * wave % blocks > team.idle_share * waves * wave:
            waves += 1
        if waves < team.enough_waves or blocks < wave:
            splits = max(splits, waves * wave // blocks)
    least = ceil_div(int(work.state_bytes / _SCRATCH_SHARE), turn_bytes)
    most = max(ceil_div(turns, splits), least, team.min_turns)
    return ceil_div(turns, ceil_div(turns, most))


class Grid(NamedTuple):
    groups: int
    lanes: int
    columns: int
    splits: int
    first_blocks: int
    blocks: int
    columns_first: bool


def fields_of(
    work: Work, grid: Grid, head: int, steps_in_split: int, row_vectors: int
) -> dict[str, Field]:
    return {
        "outer": work.outer,
        "length": work.length,
        "inner": work.inner,
        "count": work.total,
        "head": head,
        "steps_in_split": steps_in_split,
        "splits": grid.splits,
        "columns_first": int(grid.columns_first),
        "blocks": grid.blocks,
        "first_blocks": grid.first_blocks,
        "by_splits": Divisor(grid.splits),
        "by_first_blocks": Divisor(grid.first_blocks),
        "groups": grid.groups,
        "lane_bits": grid.lanes.bit_length() - 1,
        "columns": SmallDivisor(grid.columns),
        "row_length": work.row_length,
        "row_vectors": row_vectors,
        "by_row_vectors": Divisor(row_vectors),
    }


class Teams(NamedTuple):
    traversal: Traversal
    head: int | None  # elements before the first aligned vector, if every row has as many
    results: int  # of a team
    splits: int
    row_length: int  # if vectors lie along the reduced axes; or 0


def teams(work: Work, target: Target) -> Teams:
    (outer, length, inner), team = work[:3], target.policy.team
    along, width = _vectors(work, team)
    vector_bytes = width * work.itemsize
    results, steps = (1, length // width) if along else (width, length)
    unroll, rounds = _batch(steps, width, work, team)
    rounds = 1 if along else rounds
    row_vectors = ceil_div(work.row_length, results)
    across = inner // work.row_length * row_vectors
    lanes = _lanes(ceil_div(steps, unroll), across, vector_bytes, work, target)
    most_columns = team.threads // lanes
    if work.transposes and work.writes_much:  # a warp then writes runs, along `outer`
        narrow = min(team.transposing_bytes // vector_bytes, WARP // 4)
        most_columns = min(most_columns, max(narrow, ceil_div(most_columns, outer)))
    column_blocks = ceil_div(across, most_columns)
    columns = ceil_div(across, column_blocks)
    groups = min(team.threads // (lanes * columns), outer)
    group_blocks = ceil_div(outer, groups)

    head = (accessors.head_of(work.layouts[0], width) or 0) if along else 0
    gathers = along and not all(accessors.has_aligned_vectors(x, width, head) for x in work.layouts)
    resident = team.heavy_resident if work.is_heavy or gathers else team.resident
    if work.arrays > team.batched_arrays or work.operations > team.few_operations:
        resident = team.crowded_resident
    wave = target.device.multiprocessors * resident
    turns = ceil_div(steps, turn_steps := lanes * unroll)
    turn_bytes = turn_steps * vector_bytes // results
    turns_in_split = _turns_in_split(
        turns, turn_bytes, column_blocks * group_blocks, wave, work, team
    )
    splits = ceil_div(turns, turns_in_split)
    columns_first = splits > 1 or not work.transposes or work.writes_much
    first_blocks = column_blocks if columns_first else group_blocks
    blocks = column_blocks * group_blocks * splits
    grid = Grid(groups, lanes, columns, splits, first_blocks, blocks, columns_first)
    fields = fields_of(work, grid, head, turns_in_split * turn_steps, row_vectors)
    shape = f"{str(along).lower()}, {width}, {unroll}, {rounds}, {team.threads}, {resident}"
    threads, shares = round_up(groups * lanes * columns, WARP), lanes > (WARP if along else 1)
    traversal = Traversal(
        "along" if along else "across",
        Struct(f"Teams<{shape}>", fields),
        width,
        {},
        work.layouts,
        (vector_bytes, 0),
        ceil_div(blocks, rounds),
        threads,
        shared_bytes=threads * round_up(results * work.state_bytes, WORD) if shares else 0,
        headers=("traversals/teams.cuh",),
    )
    shared_head = None if work.row_length % results else head
    return Teams(traversal, shared_head, results, splits, length if along else 0)
