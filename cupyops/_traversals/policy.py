"""Every tuned number, with its reason; and which set of them a GPU gets."""

from enum import IntEnum
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from .._core.device import H100, H200, SMALL_BYTES, WORD, Device
from .._core.layout import Layout, Shape, ceil_div, power_of_two_over
from .overheads import ARITHMETIC_COSTS, H100_COSTS, H200_COSTS, SPECIALISED_COSTS, Overheads


class LinearShape(NamedTuple):
    unroll: int  # vectors a thread
    threads: int
    resident: int = 1  # blocks to fit on a multiprocessor, which caps the registers
    # The most bytes that a thread moves at once, if it goes by elements. With more in flight, the
    # caches would lose sectors before their other elements were wanted.
    thread_traffic: int = 64


class TileShape(NamedTuple):
    thread_bytes: int
    resident: int = 1  # blocks of the largest size to fit on a multiprocessor
    # Such a functor has no tables in shared memory, and has the registers to turn a tile.
    light: bool = False

    @property
    def threads(self) -> int:
        """Tile::max_threads."""
        return 512


class BoxShape(NamedTuple):
    elements: int  # that a thread takes at once
    resident: int
    turn_bytes: float  # the traffic that is as costly as a thread's taking one, or idling for one
    shared_bytes: int = 46 << 10  # for its inputs
    rows: float = 1  # times as long as the runs
    group_bytes: int = 256  # of an input, that neighbouring blocks read at about one time
    band_bytes: int = 16 << 20  # that pass between two blocks that share lines
    place_bytes: int = 32  # a run keeps its place within so many, in shared memory
    thread_bytes: int = 32  # of one array, that a thread takes at once; more would spill

    @property
    def threads(self) -> int:
        """Boxes::max_threads."""
        return 256


class TeamShape(NamedTuple):
    """For reductions."""

    threads: int = 256
    resident: int = 4
    heavy_resident: int = 3  # where the registers of more would spill
    # A thread loads a batch at once: so many bytes, unless that is too many elements or vectors.
    batch_bytes: int = 64
    batched_arrays: int = 2  # with more, each has a smaller batch, and a thread more registers
    few_operations: int = 32  # with more, their values too need the registers, or would spill
    crowded_resident: int = 2
    costly_batch_bytes: int = 32  # where instructions set the time, and idle places would waste it
    unroll: int = 16
    vector_unroll: int = 8
    rounds: int = 4  # the most results a thread takes at once, where each is shorter than a batch
    thread_state_bytes: int = 64  # for the results that one vector lies across
    ragged_bytes: int = 8  # in a vector of narrow elements, where rows begin anywhere
    min_along_length: int = 17  # a shorter reduction is left to one thread
    min_run_elements: int = 8  # and so is a shorter run of a longer one
    contiguous_bytes: int = 64  # that neighbouring threads should read together
    run_bytes: int = 256  # that a block should
    transposing_bytes: int = 32  # that it makes do with, so as to write in runs too
    min_turns: int = 4  # batches a thread, to repay combining its state with the others
    # Where instructions set the time, so does each thread's set-up, and so teams are smaller.
    busy_turns: int = 16
    costly_contiguous_bytes: int = 32
    max_turns: int = 64  # which bounds the error of its running sum
    min_split_bytes: int = 1 << 20  # under this, a second launch costs more than it saves
    latency_threads: int = 1 << 16  # that a short pass spreads over, at most
    enough_waves: int = 4  # of blocks, after which it matters little how full the last is
    idle_share: float = 0.1


class SweepShape(NamedTuple):
    """For a reduction that is broadcast back along its rows."""

    min_threads: int = 128  # a small block has few rows to wait for at each barrier
    threads: int = 256
    max_threads: int = 512  # for a longer row; more would be alone on a multiprocessor
    resident: int = 2  # blocks of `threads`
    lead_bytes: int = 2 << 20  # how far ahead it prefetches
    unroll: int = 4  # vectors a thread, in a batch
    batch_elements: int = 16  # or more vectors, if they are too narrow to have so many
    held_bytes: int = 192  # of all its inputs, that a thread has registers for
    held_elements: int = 32  # of each
    max_row_bytes: int = 192 << 10  # which must stay in the L1 cache
    # A block with a multiprocessor to itself holds several batches in each thread.
    max_batches: int = 6
    lone_held_bytes: int = 384
    long_threads: int = 1024  # for a row that is too long even for that


class MarchShape(NamedTuple):
    """For stencils."""

    threads: int = 512
    resident: int = 1
    lead_bytes: int = 2 << 20  # how far ahead it prefetches
    max_lead_bytes: int = 6 << 20  # further ahead, the L2 cache would lose it again
    thread_bytes: int = 192  # of all its inputs, that a thread loads at once
    max_steps: int = 8
    min_length: int = 16  # of the axis to march along, or the last stretch would waste too much
    min_views: int = 4
    min_load_bytes: int = 4  # narrower elements are better read as the words that cover them


class UntunedShape(NamedTuple):
    """For a library's small calls."""

    max_bytes: int = SMALL_BYTES
    threads: int = 512  # with more, a long function's registers would spill
    usual_turns: int = 4  # elements that a lane adds up, each after a wait for the last
    max_length: int = 8192  # of a reduction, which one block must finish within a launch's time
    blocks: int = 1  # that can wait for one another

    def lanes(self, length: int) -> int:
        return min(power_of_two_over(ceil_div(length, self.usual_turns)), self.threads)

    def takes(self, shape: Shape, itemsize: int) -> bool:
        """An element that is narrower than a word takes as long as one."""
        return prod(shape) * max(itemsize, WORD) < self.max_bytes


class LoopShape(NamedTuple):
    """For a loop that runs as one kernel."""

    max_bytes: int = 16 << 20  # of an array; a step on more repays its own tuned launch
    max_length: int = 1 << 15  # of a reduction, which is left to one block
    threads: int = 1024
    min_threads: int = 256  # in each block of a grid
    usual_turns: int = 2  # as an UntunedShape has
    block_work: int = 1024  # threads' worth in a step, up to which one block does it all
    tape_words: int = 1024  # in each launch's parameters
    # Rough costs in microseconds: of a step; and in a turn of all threads, of each array and each
    # instruction.
    step_time: float = 1.5
    array_time: float = 0.18
    instruction_time: float = 0.01
    tuned_time: float = 12  # that the host takes to launch a tuned kernel in a step's place
    # The most that may go into a launch, since a display's watchdog ends one after two seconds;
    # into a piece of the loop; and into the stream before the host waits for it.
    launch_time: float = 4000
    piece_time: float = 50_000
    mark_time: float = 10_000


class Policy(NamedTuple):
    """The defaults were measured on an H100."""

    # ---- The shape of a block ----

    # blocks.py sorts an expression by its cost. A copy computes nothing, and a light one little.
    # A heavy one needs tables or many instructions; if it fits few registers, it is lean.
    lean_registers: int = 48
    few_arrays: int = 5  # with more, a thread takes one vector of each, with no register cap
    # With little to compute, DRAM does best when few addresses are in flight.
    copy_linear: LinearShape = LinearShape(1, 256, 8)
    light_linear: LinearShape = LinearShape(2, 256)
    crowded_linear: LinearShape = LinearShape(1, 256)
    tableless_linear: LinearShape = LinearShape(2, 512)
    # From so many instructions, small blocks keep more warps resident, which such code needs.
    long_instructions: int = 30
    long_linear: LinearShape = LinearShape(2, 128)
    heavy_linear: LinearShape = LinearShape(2, 128)  # a few vectors repay the copy of the tables
    # For those that instructions bind as much as memory does. Their cost caps their registers.
    capped_linear: LinearShape = LinearShape(4, 128)
    capped_narrow_linear: LinearShape = LinearShape(4, 256)
    register_share: float = 1  # of the blocks that such a cap would fit
    fold_threads: int = 128
    team: TeamShape = TeamShape()
    reduces_forwards: bool = True  # through memory, whichever way an array's strides run
    sweep: SweepShape = SweepShape()
    march: MarchShape = MarchShape()
    untuned: UntunedShape = UntunedShape()
    loop: LoopShape = LoopShape()
    # Fewer bytes a thread finish a tile sooner, until its set-up is most of the work.
    copy_tile: TileShape = TileShape(32, 4, light=True)
    transposed_tile: TileShape = TileShape(64, 3)  # its threads hold the whole tile in registers
    light_tile: TileShape = TileShape(80, 3, light=True)
    lean_tile: TileShape = TileShape(64, 4)
    heavy_tile: TileShape = TileShape(64)
    copy_box: BoxShape = BoxShape(4, 8, 1.8, 16 << 10, rows=8, group_bytes=0, place_bytes=16)
    light_box: BoxShape = BoxShape(8, 4, 2.4)
    lean_box: BoxShape = BoxShape(4, 4, 4.2)
    heavy_box: BoxShape = BoxShape(2, 2, 7.2)
    paired_box: BoxShape = BoxShape(32, 4, 1.8, 74 << 10, group_bytes=0)
    # A thread with narrowed vectors takes more of them, to keep as many bytes in flight.
    max_narrowed_unroll: int = 8
    max_gapped_unroll: int = 4
    thread_traffic_with_tables: int = 96  # since each block must copy them
    # Each element of a masked vector may be a store of its own, and the L2 cache takes only so
    # many to one sector. A costly expression needs some width, to share its branches.
    cheap_masked_width: int = 1
    masked_width: int = 4

    # ---- Boxes ----

    ragged_box_rows: float = 2  # times as long again, if they end inside sectors
    max_residue: int = (
        16  # elements of a row, up to which it repays to keep vectors to whole sectors
    )
    halo_box_bytes: int = 56 << 10  # of shared memory, since a halo costs a small box most
    max_vector_box_resident: int = 5  # with more, a thread has registers only for single words
    min_ragged_vectors: int = 4  # in a row; with fewer, they narrow until they are aligned
    min_padded_run_bytes: int = 32  # a shorter run goes on along the result's rows, unpadded
    max_box_padding: float = 0.25  # that one axis may add, against bank conflicts
    min_direct_load_bytes: int = 8  # narrower loads keep too little in flight

    # ---- When to tile ----

    min_tiled_bytes: int = 32 << 10  # less stays in the L1 cache, and is quicker than its launch
    # A kept innermost axis is copied directly once its rows are long enough for DRAM's pages, and
    # for few warps to meet a row's end.
    linear_row_bytes: int = 1024
    # Where a tile will not do, a linear walk has this many elements' lines in the L1 cache, and
    # loses nothing by reading this share more than it must.
    linear_reach: int = 1024
    slight_waste: float = 0.35
    min_tile_elements: int = 128
    # So many neighbouring elements of a linear walk share what each cache has fetched.
    l1_reach: int = 256
    l2_reach: int = 1 << 17
    box_traffic: float = 1.25  # times the least, with which boxes draw level with a linear walk
    # An `out` of shorter rows is stored element by element; the second is for rows that end inside
    # sectors.
    min_row_bytes: int = 64
    min_ragged_row_elements: int = 48
    folded_word_bytes: tuple[int, ...] = (2, 4, 16)  # each is a kernel; 8 gains nothing over 4

    # ---- Joins ----

    # In longer rows the pieces share few sectors, and a copy of each has less to work out.
    max_joined_row_bytes: int = 64 << 10
    joined_linear: LinearShape = LinearShape(2, 128)
    # From so many bytes of a result, each part of it gets a launch with only its own piece's work.
    min_parted_bytes: int = 16 << 20

    # ---- A first plan, and when to search for a better ----

    min_guessed_bytes: int = 4 << 20  # less is gathered sooner than a tile is planned
    guessed_tile_bytes: tuple[int, ...] = (16 << 10, 4 << 10)  # the first that fits
    guessed_run_bytes: int = 128
    guessed_row_bytes: int = 256
    # A search takes as long as hundreds of small calls, so it waits for both of these.
    calls_before_search: int = 8  # 0 searches at once
    bytes_before_search: int = 128 << 20  # of results

    # ---- In place ----

    # The bound on the workspace is the larger of these two. An array within it is simply copied.
    in_place_bytes: int = 256 << 20
    in_place_share: float = 1 / 16
    # Of that workspace: the shift; the padding of an axis; the largest parcel.
    shift_share: float = 1 / 2
    padding_share: float = 1 / 16
    parcel_share: float = 1 / 32
    min_marker_spacing: int = 32
    exchange_linear: LinearShape = LinearShape(4, 256)

    # ---- Specialised copies ----

    # Under graph capture, a copy is specialised if it takes this share of the L2 cache or less.
    # A larger one runs too long for its set-up to matter.
    specialised_l2: float = 0.75
    # All its blocks run at once, so the time is that of one: it gains from more, lighter threads.
    specialised_tile: TileShape = TileShape(28, 4, light=True)
    # Under so many bytes, there is room for more threads still.
    sparse_bytes: int = 4 << 20
    sparse_tile: TileShape = TileShape(20, 4, light=True)
    specialised_tile_bytes: tuple[int, ...] = (
        4 << 10,
        6 << 10,
        8 << 10,
        12 << 10,
        16 << 10,
        24 << 10,
    )
    # It does without shared memory if a multiprocessor's loads then touch so few cache lines; and
    # so few times the square of how often a block reads each sector over.
    max_gathered_lines: int = 8000
    max_wasteful_lines: int = 10000

    # ---- Which tiles a search considers ----

    tile_bytes: tuple[int, ...] = (4 << 10, 8 << 10, 16 << 10, 22 << 10, 30 << 10, 38 << 10)
    narrowing_tile_bytes: tuple[int, ...] = (
        4 << 10,
        12 << 10,
    )  # for arithmetic to a narrower dtype
    row_bytes: tuple[int, ...] = (128, 256, 512, 1024, 2048)
    # 16 bytes gathered one by one conflict in the banks more than they save.
    max_tile_width: int = 8
    # Narrower vectors conflict less in the banks, and leave fewer elements at a row's ends.
    min_tile_width: int = 4
    max_halo_share: float = 0.15  # of a tile, over which one with no halo is considered too
    loading_lanes: int = 16  # the fewest that share a run which has so many chunks
    max_gap: float = 0.5  # of a run, that may be read and thrown away to join it to the next
    # A range stops taking axes here, since each costs a division and longer ones gain nothing.
    long_run_bytes: int = 4096
    long_row_bytes: int = 32 << 10
    cheap_table: int = 512  # entries that a period must save, since it rules out padding by groups
    reserved_shared_bytes: int = 9 << 10  # for the tables of a power
    min_resident_tiles: int = 3  # so that some load while others store
    min_tiles_each: int = 4  # for each multiprocessor, in a small array
    min_transposed_bytes: int = 32  # across the rows, under which too many of a word's are idle

    # ---- The order of tiles ----

    # Each half of the cache keeps its own copy, and writes pass through it too.
    usable_l2: float = 0.25
    group_of_reach: float = 0.25  # a margin, since blocks do not finish in order

    # ---- Bank conflicts, in cycles of the load-store unit for one warp ----

    min_store_bytes: int = 64  # that neighbouring threads write together
    padding_cycles: int = 8  # for doubling a tile's shared memory
    split_sector_cycles: int = 12  # for a padding that moves runs off their place in a sector

    # ---- The cost model ----

    max_arranged: int = 8
    cost_margin: float = 0.005  # by which a tiling's lanes may beat those that it was ranked with
    overhead_costs: Overheads = H100_COSTS
    arithmetic_costs: Overheads = ARITHMETIC_COSTS

    def for_specialising(self, source: Layout) -> "Policy":
        """For a copy that stays in the cache, where the costs say how evenly tiles share it out."""
        is_sparse = source.nbytes < self.sparse_bytes
        return self._replace(
            copy_tile=self.sparse_tile if is_sparse else self.specialised_tile,
            tile_bytes=self.specialised_tile_bytes,
            min_tiles_each=1,
            overhead_costs=SPECIALISED_COSTS,
        )

    def for_arithmetic(self, out: Layout, source: Layout) -> "Policy":
        narrows = out.dtype.itemsize < source.dtype.itemsize
        tile_bytes = self.narrowing_tile_bytes if narrows else self.tile_bytes
        return self._replace(tile_bytes=tile_bytes, overhead_costs=self.arithmetic_costs)

    def first_calls(self, result_bytes: int) -> int:
        """How many calls run their first plan, before the next one searches."""
        return max(self.calls_before_search, ceil_div(self.bytes_before_search, result_bytes))


# By the GPU that each was measured on. With faster memory, instructions and latency cost more.
POLICIES = {
    H100: Policy(),
    H200: Policy(
        copy_tile=TileShape(58, 4, light=True),
        capped_linear=LinearShape(4, 256),
        overhead_costs=H200_COSTS,
    ),
}


@lru_cache(maxsize=32)
def _within(policy: Policy, threads: int) -> Policy:
    """ptxas ignores a cap on registers that asks for more threads than a multiprocessor holds."""
    shapes = {n: x for n, x in policy._asdict().items() if hasattr(x, "resident")}
    capped: dict[str, Any] = {
        name: shape._replace(resident=min(shape.resident, threads // shape.threads))
        for name, shape in shapes.items()
    }
    return policy._replace(**capped)


@lru_cache(maxsize=32)
def _with_spare_registers(policy: Policy) -> Policy:
    """The tightest caps hold only for sm_90 under NVRTC 13. Elsewhere those kernels would spill."""
    share = 0.75
    tight = {name: getattr(policy, name) for name in ("copy_linear", "copy_box", "lean_tile")}
    roomier = {n: x._replace(resident=int(x.resident * share)) for n, x in tight.items()}
    team = policy.team._replace(crowded_resident=int(policy.team.crowded_resident * share))
    return policy._replace(**roomier, team=team, register_share=share)


@lru_cache(maxsize=32)
def _nearest(device: Device) -> Device:
    rate = device.bandwidth / device.multiprocessors
    return min(POLICIES, key=lambda known: abs(known.bandwidth / known.multiprocessors - rate))


def policy_for(device: Device) -> Policy:
    """That of the GPU whose multiprocessors have as long for each byte, fitted to this one's."""
    nearest = _nearest(device)
    policy = POLICIES[nearest]
    if device.architecture != nearest.architecture or device.nvrtc < nearest.nvrtc:
        policy = _with_spare_registers(policy)
    threads = device.threads_per_multiprocessor
    return policy if threads == nearest.threads_per_multiprocessor else _within(policy, threads)


class Effort(IntEnum):
    """How hard to plan."""

    UNTUNED = -1  # element-wise work runs untuned, while its own kernel compiles
    HEURISTIC = 0  # a tile is guessed, or done without
    COST_MODEL = 1  # tiles are searched
    SPECIALISED = 2  # and the plan may be compiled into its kernel


class Target(NamedTuple):
    """What to plan for."""

    device: Device
    policy: Policy
    effort: Effort
    may_be_untuned: bool = False  # as a library's calls may, but no call by name

    def shared_limit(self, shape: TileShape | None = None) -> int:
        """The shared memory that a block may have for its inputs."""
        device, policy = self.device, self.policy
        share = device.shared_per_multiprocessor // policy.min_resident_tiles
        reserved = 0 if shape and shape.light else policy.reserved_shared_bytes
        return min(device.shared_per_block - reserved, share)

    def box_limit(self) -> int:
        """The same for boxes, which may ask for more than a block has by default."""
        return self.device.shared_on_request - self.policy.reserved_shared_bytes

    def may_tile(self, out: Layout) -> bool:
        large = out.nbytes >= self.policy.min_guessed_bytes
        return large or self.effort is not Effort.HEURISTIC

    @classmethod
    def of(cls, device: Device, effort: Effort = Effort.COST_MODEL) -> "Target":
        policy = policy_for(device)
        least = Effort.HEURISTIC if policy.calls_before_search else Effort.COST_MODEL
        return cls(device, policy, effort if effort is Effort.UNTUNED else max(effort, least))
