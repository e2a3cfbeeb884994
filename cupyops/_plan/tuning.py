"""Every tuned number, with its reason. They were measured on an H100."""

from typing import NamedTuple


class StreamShape(NamedTuple):
    unroll: int  # vectors a thread
    threads: int
    blocks: int = 1  # to fit on a multiprocessor, which caps the registers


# With little to compute, DRAM does best when few addresses are in flight.
COPY_STREAM = StreamShape(1, 256, 8)
INTEGER_STREAM = StreamShape(2, 512)
# Floating-point powers need a few vectors to repay a block's copy of the tables.
POWER_STREAM = StreamShape(2, 128)
TABULATED_STREAM = StreamShape(2, 256)
# These three are bound by instructions as much as by memory. A tighter cap makes them spill.
HALF_AND_SCALAR_STREAM = StreamShape(4, 256, 4)
FLOAT32_STREAM = StreamShape(4, 128, 10)
CORRECT_STREAM = StreamShape(4, 128)
CHAIN_THREADS = 128


class TileShape(NamedTuple):
    thread_bytes: int
    blocks: int = 1  # of the largest size, to fit on a multiprocessor


# Fewer bytes a thread finish a tile sooner, until its set-up is most of the work.
COPY_TILE = TileShape(36, 4)
POWER_TILE = TileShape(64)
FLOAT32_TILE = TileShape(64, 4)

# ---- When to tile ----

MIN_TILED_BYTES = 32 << 10  # less stays in the L1 cache, and takes less time than its launch
# A kept innermost axis is copied directly once its rows are long enough for DRAM's pages, and for
# few warps to meet a row's end.
STREAMED_ROW_BYTES = 1024
MIN_TILE_ELEMENTS = 128
FOLDED_WORD_BYTES = (2, 4, 16)  # each is a kernel; 8 gains nothing over 4

# ---- Which tiles to consider ----

TILE_BYTES = (4 << 10, 8 << 10, 16 << 10, 22 << 10, 30 << 10)
ROW_BYTES = (128, 256, 512, 1024, 2048)
MAX_TILE_WIDTH = 8  # 16 bytes gathered one by one conflict in the banks more than they save
MAX_GAP = 0.5  # of a run, that may be read and thrown away to join it to the next
# A range stops taking axes here, since each costs a division and longer ones gain nothing.
LONG_RUN_BYTES = 4096
LONG_ROW_BYTES = 32 << 10
CHEAP_TABLE = 512  # entries that a period must save, since it rules out a skew
RESERVED_SHARED_BYTES = 9 << 10  # for the tables of a power
MIN_RESIDENT_TILES = 3  # so that some load while others store
MIN_TILES_EACH = 4  # for each multiprocessor, in a small array
PAIRED_CHUNKS = 32  # in a run, from which each thread loads two, to repay finding the run

# ---- The order of blocks ----

USABLE_L2 = 0.25  # each half of the cache keeps its own copy, and writes pass through it too
GROUP_OF_REACH = 0.25  # a margin, since blocks do not finish in order

# ---- Bank conflicts, in cycles of the load-store unit for one warp ----

MIN_STORE_BYTES = 64  # that neighbouring threads write together
SEGMENT_CYCLES = 4  # for each row that a store touches
PADDING_CYCLES = 8  # for doubling a tile's shared memory
SPLIT_SECTOR_CYCLES = 12  # for a padding that moves runs off their place in a sector

# ---- The cost model ----


class Overheads(NamedTuple):
    """Kinds of waste in a tiling. search.overheads measures them."""

    runs: float
    partial_lines: float
    lines_read_twice: float
    gaps: float
    short_rows: float
    partial_sectors: float
    blocks: float
    shared_memory: float
    padding: float
    instructions: float
    instructions_past_limit: float
    conflicts: float
    conflicts_past_limit: float


# What a multiprocessor can do for each byte moved without holding up the memory.
FREE_INSTRUCTIONS = 14
FREE_SHARED_CYCLES = 0.08
SATURATING_SHARED_CYCLES = 0.16  # every cycle that it has for a byte, at a copy's speed
MAX_ARRANGED = 8
COST_TOLERANCE = 0.004

# From `python -m tools.fit_costs`.
OVERHEAD_COSTS = Overheads(
    runs=0.0,
    partial_lines=0.011,
    lines_read_twice=1.6,
    gaps=0.02,
    short_rows=0.0,
    partial_sectors=0.032,
    blocks=0.031,
    shared_memory=0.024,
    padding=0.039,
    instructions=0.004,
    instructions_past_limit=0.048,
    conflicts=0.23,
    conflicts_past_limit=0.87,
)
