"""Chooses a tile's padding and its threads' arrangement by counting bank conflicts."""

from typing import NamedTuple

import numpy as np

from . import tuning
from .layout import VECTOR
from .parameters import IndexMap
from .tiling import Tiling, ceil_div

_WARP, _BANK_BYTES, _LINE = 32, 4, 128


class Arrangement(NamedTuple):
    lanes: int  # neighbouring threads that share a row
    pitch: int
    skew: int
    cycles: float  # of the load-store unit, for one warp to gather and store a vector each

    def data_bytes(self, runs: int, width: int) -> int:
        return runs * self.pitch + (runs - 1) // width * self.skew


class SourceMaps(NamedTuple):
    run_offset: IndexMap
    position_run: IndexMap
    position_offset: IndexMap
    row_offset: IndexMap


def _wavefronts(addresses: np.ndarray, itemsize: int) -> np.ndarray:
    """Shared-memory cycles for each candidate's reads; the last axis is the warp's lanes."""
    word = max(itemsize, _BANK_BYTES)
    banks = _LINE // word  # wide elements are served to part of the warp at a time
    words = np.sort((addresses // word).reshape(-1, banks))
    distinct = np.ones(words.shape, bool)
    distinct[:, 1:] = words[:, 1:] != words[:, :-1]
    cells = np.arange(len(words))[:, None] * banks + words % banks
    loads = np.bincount(cells[distinct], minlength=words.size).reshape(-1, banks)
    return np.asarray(loads.max(axis=1).reshape(*addresses.shape[:2], -1).sum(axis=2))


def arrange(
    tiling: Tiling, maps: SourceMaps, spare_bytes: int, lanes: int | None = None
) -> Arrangement:
    """The cheapest arrangement for a block's first two warps that pads by at most `spare_bytes`."""
    frame, slots = tiling.frame, max(tiling.slots, 1)
    width, vector = frame.width, frame.width * frame.out.dtype.itemsize
    narrow = [n for n in (32, 16, 8, 4) if n < slots and n * vector >= tuning.MIN_STORE_BYTES]
    choices = np.array([lanes] if lanes else [slots, *narrow])[:, None]
    paddings = np.array(
        [
            (pad, skew)
            for pad in range(0, _LINE if tiling.runs > 1 else 1, VECTOR)
            for skew in (0, VECTOR)
            if Arrangement(0, pad, skew, 0).data_bytes(tiling.runs, width) <= spare_bytes
        ]
    )
    pitches = tiling.chunks * VECTOR + paddings[:, 0]

    group, lane = np.divmod(np.arange(2 * _WARP), choices)
    turn, row = np.divmod(group, tiling.rows)
    row_starts = IndexMap.of(frame.out.take((*frame.cut.core_rows, *frame.cut.across)))(row)
    shift = (row_starts & tiling.sector_mask) // frame.out.dtype.itemsize
    first = (turn * choices + lane) * width + tiling.max_shift - shift
    position = (first[:, None] + np.arange(width)[:, None]) % tiling.positions
    run = maps.position_run(position)
    within = maps.run_offset(run) % VECTOR + maps.position_offset(position)
    within += maps.row_offset(row)[:, None]
    pitch, skew = pitches[:, None, None, None], paddings[:, 1, None, None, None]
    reads = _wavefronts(within + run * pitch + run // width * skew, frame.source.dtype.itemsize)

    counts = choices[:, 0]
    segments = np.where(tiling.rows > 1, np.maximum(_WARP / counts, 1), 1)
    idle = np.array([ceil_div(slots, n) * n for n in counts]) / slots
    cycles = (reads / 2 + tuning.SEGMENT_CYCLES * segments) * idle
    # Padding costs occupancy, so it has to save more than a rounding error.
    padded = (paddings[:, 0] + paddings[:, 1] / width)[:, None] / (tiling.chunks * VECTOR)
    best, choice = divmod(int(np.argmin(cycles + tuning.PADDING_CYCLES * padded)), len(counts))
    return Arrangement(
        int(counts[choice]), int(pitches[best]), int(paddings[best, 1]), float(cycles[best, choice])
    )
