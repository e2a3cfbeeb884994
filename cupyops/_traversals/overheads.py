"""The kinds of waste in a tiling, and their costs, as `python -m tools.fit_costs` fits them."""

from typing import NamedTuple


class Overheads(NamedTuple):
    """By what limits the kernel. tile/cost.py measures them, for each byte that a tile moves."""

    # The memory.
    runs: float
    partial_lines: float
    lines_read_twice: float
    gaps: float
    halo: float
    split_chunks: float  # by a padding that moves runs off their place in a sector
    split_sectors: float  # between two blocks
    parted_sectors: float  # between any two rows
    row_ends: float
    unaligned_stores: float
    short_stores: float
    split_lines: float  # between two turns of a team
    split_bursts: float  # likewise
    uneven_borders: float
    blocks: float
    in_flight: float  # DRAM does best with few bytes under way
    few_blocks: float  # on a multiprocessor, which then all load or all store
    padding: float
    imbalance: float
    # The load-store unit.
    gathering: float
    lookups: float
    transposing: float
    chunks: float
    table_entries: float
    # The schedulers.
    describing: float
    tabulating: float
    threads: float
    teams: float
    vectors: float
    # Latency: the steps that one thread takes in turn, which only other blocks can hide.
    waves: float
    loading_steps: float
    tabulating_steps: float
    transposing_steps: float
    storing_steps: float
    row_steps: float


# The first field under each limit but the memory.
LIMITS = "gathering", "describing", "waves"

H100_COSTS = Overheads(
    runs=0.025,
    partial_lines=0.0089,
    lines_read_twice=0.6,
    gaps=0.06,
    halo=0.028,
    split_chunks=0.028,
    split_sectors=1.2,
    parted_sectors=0.51,
    row_ends=1.8,
    unaligned_stores=0.21,
    short_stores=0.043,
    split_lines=0.0053,
    split_bursts=0.012,
    uneven_borders=0.0047,
    blocks=0.024,
    in_flight=0.089,
    few_blocks=0,
    padding=0.071,
    imbalance=0,
    gathering=6.6,
    lookups=0.012,
    transposing=2.9,
    chunks=2.3,
    table_entries=0,
    describing=3.4,
    tabulating=3.6,
    threads=4.1,
    teams=2,
    vectors=0.85,
    waves=0.32,
    loading_steps=0.0067,
    tabulating_steps=0.027,
    transposing_steps=0.29,
    storing_steps=0.014,
    row_steps=0,
)
H200_COSTS = Overheads(
    runs=0.017,
    partial_lines=0.038,
    lines_read_twice=0.6,
    gaps=2.5,
    halo=0.033,
    split_chunks=0.033,
    split_sectors=0.94,
    parted_sectors=0.81,
    row_ends=1.9,
    unaligned_stores=0.23,
    short_stores=0.038,
    split_lines=0.02,
    split_bursts=0.013,
    uneven_borders=0.0055,
    blocks=0,
    in_flight=0.07,
    few_blocks=0.099,
    padding=0.055,
    imbalance=0,
    gathering=8.8,
    lookups=0,
    transposing=2.9,
    chunks=3.6,
    table_entries=0.31,
    describing=6.1,
    tabulating=4.5,
    threads=8.3,
    teams=2.1,
    vectors=2,
    waves=0.37,
    loading_steps=0.014,
    tabulating_steps=0.044,
    transposing_steps=0.55,
    storing_steps=0.014,
    row_steps=4e-05,
)
# DRAM has no part in a specialised copy, and its index arithmetic is folded into constants.
SPECIALISED_COSTS = Overheads(
    runs=0,
    partial_lines=0.13,
    lines_read_twice=0.3,
    gaps=0.3,
    halo=0.26,
    split_chunks=0.35,
    split_sectors=0.72,
    parted_sectors=0.53,
    row_ends=2.7,
    unaligned_stores=0.51,
    short_stores=0,
    split_lines=0.029,
    split_bursts=0,
    uneven_borders=0,
    blocks=0,
    in_flight=0.041,
    few_blocks=0,
    padding=0.23,
    imbalance=0.86,
    gathering=13,
    lookups=7,
    transposing=59,
    chunks=3.6,
    table_entries=2.3,
    describing=8.5,
    tabulating=0,
    threads=0,
    teams=1,
    vectors=1.1,
    waves=0.31,
    loading_steps=0.0076,
    tabulating_steps=0.0049,
    transposing_steps=0.031,
    storing_steps=0,
    row_steps=0.011,
)
# For any expression but a plain copy or a conversion.
ARITHMETIC_COSTS = Overheads(
    runs=0.029,
    partial_lines=0.03,
    lines_read_twice=1.1,
    gaps=0.3,
    halo=0.012,
    split_chunks=0.018,
    split_sectors=0.77,
    parted_sectors=0.24,
    row_ends=4.8,
    unaligned_stores=0.87,
    short_stores=0.2,
    split_lines=0,
    split_bursts=0.02,
    uneven_borders=0,
    blocks=0.097,
    in_flight=0.14,
    few_blocks=0.16,
    padding=0.36,
    imbalance=0.032,
    gathering=4.7,
    lookups=16,
    transposing=44,
    chunks=3.9,
    table_entries=0,
    describing=7.6,
    tabulating=3.1,
    threads=0,
    teams=0.39,
    vectors=2.6,
    waves=0.3,
    loading_steps=0.0064,
    tabulating_steps=0.002,
    transposing_steps=0.84,
    storing_steps=0.045,
    row_steps=0.0044,
)
