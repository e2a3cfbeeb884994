"""Chooses a tile's padding and its threads' arrangement by counting bank conflicts."""

from itertools import product
from math import gcd
from typing import NamedTuple

import numpy as np

from ..._core.device import LINE, SECTOR, VECTOR, WARP, WORD
from ..._core.layout import ceil_div
from ..parameters import IndexMap
from .teams import RowTeams, storing_lanes, storing_teams
from .tiling import Tiling

_SAMPLED_WARPS = 4


class Spacing(NamedTuple):
    """Of the runs in shared memory."""

    pitch: int  # from one to the next
    group: int = 1  # a power of two
    group_padding: int = 0  # added after each group

    def start(self, run: int) -> int:
        return run * self.pitch + run // self.group * self.group_padding

    def data_bytes(self, runs: int) -> int:
        return self.start(runs - 1) + self.pitch

    def padding_bytes(self, tiling: Tiling) -> int:
        return self.data_bytes(tiling.runs) - tiling.runs * tiling.run_room


class Arrangement(NamedTuple):
    threads: int
    teams: RowTeams  # for the rows
    spacing: Spacing
    cycles: float = 0  # of shared memory, for a warp to gather a vector each


def _spacings(tiling: Tiling, spare_bytes: int) -> list[Spacing]:
    """Those that fit."""
    frame, room = tiling.frame, tiling.run_room
    if tiling.runs == 1:
        return [Spacing(room)]
    # Runs this far apart begin at the same place in a sector, and so compete for the same banks.
    alike = SECTOR // gcd(SECTOR, frame.source.strides[frame.run_axes[0]])
    # A table that repeats from run to run can say only a padding that repeats with it.
    repeating = frame.cycle * frame.core_runs if tiling.periodic and not frame.cut.shared else 0
    groups = [n for n in {frame.width, alike} if 1 < n < tiling.runs and repeating % n == 0]
    paddings = [(1, 0), *product(sorted(groups), (VECTOR, SECTOR))]
    spacings = [Spacing(room + pad, *each) for pad in range(0, LINE, VECTOR) for each in paddings]
    return [x for x in spacings if x.padding_bytes(tiling) <= spare_bytes]


def _wavefronts(addresses: np.ndarray, itemsize: int) -> np.ndarray:
    """Shared-memory cycles for the reads of each (padding, lanes); the last axis is the threads."""
    word = max(itemsize, WORD)
    banks = LINE // word  # wide elements are served to part of the warp at a time
    words = np.sort((addresses // word).astype(np.int32).reshape(-1, banks))
    distinct = np.ones(words.shape, bool)
    distinct[:, 1:] = words[:, 1:] != words[:, :-1]
    cells = np.arange(len(words))[:, None] * banks + (words & banks - 1)
    loads = np.bincount(cells[distinct], minlength=words.size).reshape(-1, banks)
    return np.asarray(loads.max(axis=1).reshape(*addresses.shape[:2], -1).sum(axis=2))


def _read_cycles(tiling: Tiling, spacings: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """Follows Tile::store_vectors and Staged::read for a block's first threads."""
    frame, width, maps = tiling.frame, tiling.frame.width, tiling.source_maps()
    team, lane = np.divmod(np.arange(_SAMPLED_WARPS * WARP), lanes[:, None])
    turn, row = np.divmod(team, tiling.rows)
    row_starts = IndexMap.of(frame.out.take(frame.row_axes))(row)
    shift = (row_starts & tiling.sector_mask) // frame.out.dtype.itemsize
    first = (turn * lanes[:, None] + lane) * width + tiling.max_shift - shift
    position = (first[:, None] + np.arange(width)[:, None]) % tiling.positions
    run = maps.position_run(position)
    within = maps.run_offset(run) % SECTOR + maps.position_offset(position)
    within += maps.row_offset(row)[:, None]
    pitch, group, group_padding = spacings.T[:, :, None, None, None]
    addresses = within + run * pitch + run // group * group_padding
    return _wavefronts(addresses, frame.source.dtype.itemsize) / _SAMPLED_WARPS


def ideal_arrangement(tiling: Tiling, threads: int) -> Arrangement:
    """With no conflicts, and so nothing to count."""
    frame = tiling.frame
    reads = frame.width * ceil_div(frame.source.dtype.itemsize, WORD)
    teams = storing_teams(tiling, storing_lanes(tiling, threads)[0], threads)
    return Arrangement(threads, teams, Spacing(tiling.run_room), 0 if frame.transposed else reads)


def arrangements(
    tiling: Tiling, threads: int, spare_bytes: int, lanes: int | None = None
) -> list[Arrangement]:
    """For each choice of lanes, the cheapest that pads by at most `spare_bytes`."""
    frame, policy = tiling.frame, tiling.frame.policy
    choices = [lanes] if lanes else storing_lanes(tiling, threads)
    teams = [storing_teams(tiling, lanes, threads) for lanes in choices]
    if frame.transposed:  # its reads do not conflict
        return [Arrangement(threads, each, Spacing(tiling.run_room)) for each in teams]
    spacings = _spacings(tiling, spare_bytes)
    table = np.array(spacings)
    cycles = _read_cycles(tiling, table, np.array(choices))
    pitch, group, group_padding = table.T
    growth = (pitch + group_padding / group) / tiling.run_room
    splits_sectors = (pitch | group_padding) % SECTOR != 0
    penalty = policy.padding_cycles * growth + policy.split_sector_cycles * splits_sectors
    penalty *= frame.width * frame.source.dtype.itemsize / VECTOR
    return [
        Arrangement(threads, each, spacings[best], cycles[best, choice])
        for choice, (each, best) in enumerate(zip(teams, np.argmin(cycles.T + penalty, axis=1)))
    ]


def arrange_by_rule(tiling: Tiling, threads: int, spare_bytes: int) -> Arrangement:
    """Without counting: put neighbouring threads' runs an odd number of vectors apart."""
    ideal = ideal_arrangement(tiling, threads)
    spacings = _spacings(tiling, spare_bytes)
    odd = (x for x in spacings if x.start(tiling.frame.width) // VECTOR % 2)
    return ideal._replace(spacing=next(odd, ideal.spacing))
