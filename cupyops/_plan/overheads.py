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
    uneven_borders: float
    blocks: float
    in_flight: float  # DRAM does best with few bytes under way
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
    runs=0.011,
    partial_lines=0.02,
    lines_read_twice=0.5,
    gaps=0.3,
    halo=0.019,
    split_chunks=0.029,
    split_sectors=1.1,
    parted_sectors=0.78,
    row_ends=1.4,
    unaligned_stores=0.19,
    short_stores=0.031,
    split_lines=0.016,
    uneven_borders=0.00026,
    blocks=0.018,
    in_flight=0.074,
    padding=0.038,
    imbalance=0,
    gathering=6,
    lookups=0,
    transposing=3.7,
    chunks=2.4,
    table_entries=0,
    describing=2.8,
    tabulating=3.4,
    threads=7.8,
    teams=1.6,
    vectors=0.89,
    waves=0.24,
    loading_steps=0.0089,
    tabulating_steps=0.03,
    transposing_steps=0.3,
    storing_steps=0.012,
    row_steps=0.0044,
)
H200_COSTS = Overheads(
    runs=0.011,
    partial_lines=0.02,
    lines_read_twice=0.5,
    gaps=0.3,
    halo=0.019,
    split_chunks=0.029,
    split_sectors=1.1,
    parted_sectors=0.78,
    row_ends=1.4,
    unaligned_stores=0.19,
    short_stores=0.031,
    split_lines=0.016,
    uneven_borders=0.00026,
    blocks=0.018,
    in_flight=0.074,
    padding=0.038,
    imbalance=0,
    gathering=8.1,
    lookups=0,
    transposing=5,
    chunks=3.2,
    table_entries=0,
    describing=3.8,
    tabulating=4.6,
    threads=11,
    teams=2.2,
    vectors=1.2,
    waves=0.32,
    loading_steps=0.012,
    tabulating_steps=0.041,
    transposing_steps=0.41,
    storing_steps=0.016,
    row_steps=0.0059,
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
    uneven_borders=0,
    blocks=0,
    in_flight=0.041,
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
