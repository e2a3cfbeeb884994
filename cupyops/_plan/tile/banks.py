"""Chooses a tile's padding and its threads' arrangement by counting bank conflicts."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._core.device import LINE, SECTOR, VECTOR, WARP
from ..._core.layout import ceil_div, round_up
from ..parameters import IndexMap
from .tiling import TRANSPOSED_SPAN, Tiling

_BANK_BYTES = 4
_SAMPLED_WARPS = 2


class Arrangement(NamedTuple):
    lanes: int  # neighbouring threads that share a row
    pitch: int  # from one run to the next in shared memory
    group_padding: int  # added after each vector's worth of runs
    cycles: float = 0  # of the load-store unit, for a warp to gather and store a vector each


def data_bytes(tiling: Tiling, pitch: int, group_padding: int) -> int:
    return tiling.runs * pitch + (tiling.runs - 1) // tiling.frame.width * group_padding


def _slots(tiling: Tiling) -> int:
    """The vectors in most rows."""
    inner, last = tiling.slots
    return inner or last or 1


def _fewest_lanes(tiling: Tiling) -> int:
    frame = tiling.frame
    return ceil_div(frame.policy.min_store_bytes, frame.width * frame.out.dtype.itemsize)


def _padding_choices(tiling: Tiling) -> tuple[Sequence[int], Sequence[int]]:
    pads = range(0, LINE if tiling.runs > 1 else 1, VECTOR)
    # A table that repeats from run to run has no way to say the group_padding.
    return pads, (0,) if tiling.periodic and not tiling.frame.cut.shared else (0, VECTOR, SECTOR)


def _paddings(tiling: Tiling, spare_bytes: int) -> np.ndarray:
    """Rows of (pitch, group_padding) that fit."""
    return np.array(
        [
            (tiling.run_room + pad, group_padding)
            for pad, group_padding in product(*_padding_choices(tiling))
            if data_bytes(tiling, pad, group_padding) <= spare_bytes
        ]
    )


def _wavefronts(addresses: np.ndarray, itemsize: int) -> np.ndarray:
    """Shared-memory cycles for the reads of each (padding, lanes); the last axis is the threads."""
    word = max(itemsize, _BANK_BYTES)
    banks = LINE // word  # wide elements are served to part of the warp at a time
    words = np.sort((addresses // word).astype(np.int32).reshape(-1, banks))
    distinct = np.ones(words.shape, bool)
    distinct[:, 1:] = words[:, 1:] != words[:, :-1]
    cells = np.arange(len(words))[:, None] * banks + (words & banks - 1)
    loads = np.bincount(cells[distinct], minlength=words.size).reshape(-1, banks)
    return np.asarray(loads.max(axis=1).reshape(*addresses.shape[:2], -1).sum(axis=2))


def _read_cycles(tiling: Tiling, paddings: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """Follows Tile::store_vectors and Staged::read for a block's first threads."""
    frame, width, maps = tiling.frame, tiling.frame.width, tiling.source_maps()
    group, lane = np.divmod(np.arange(_SAMPLED_WARPS * WARP), lanes[:, None])
    turn, row = np.divmod(group, tiling.rows)
    row_starts = IndexMap.of(frame.out.take(frame.row_axes))(row)
    shift = (row_starts & tiling.sector_mask) // frame.out.dtype.itemsize
    first = (turn * lanes[:, None] + lane) * width + tiling.max_shift - shift
    position = (first[:, None] + np.arange(width)[:, None]) % tiling.positions
    run = maps.position_run(position)
    within = maps.run_offset(run) % SECTOR + maps.position_offset(position)
    within += maps.row_offset(row)[:, None]
    pitch, group_padding = paddings.T[:, :, None, None, None]
    addresses = within + run * pitch + run // width * group_padding
    return _wavefronts(addresses, frame.source.dtype.itemsize) / _SAMPLED_WARPS


def _arrange_transposed(tiling: Tiling) -> Arrangement:
    """Its reads do not conflict, so only the stores are left to choose."""
    slots, policy = _slots(tiling), tiling.frame.policy
    transposing = policy.transposing_cycles * tiling.spans * TRANSPOSED_SPAN / tiling.row_length
    segments = min(max(WARP / slots, 1), tiling.rows)
    return Arrangement(slots, tiling.run_room, 0, transposing + policy.segment_cycles * segments)


def fewest_cycles(tiling: Tiling) -> float:
    """What no arrangement can beat."""
    frame = tiling.frame
    if frame.transposed:
        return _arrange_transposed(tiling).cycles
    reads = frame.width * ceil_div(frame.source.dtype.itemsize, _BANK_BYTES)
    return reads + frame.policy.segment_cycles * min(max(WARP / _slots(tiling), 1), tiling.rows)


def arrange(tiling: Tiling, spare_bytes: int, lanes: int | None = None) -> Arrangement:
    """The cheapest arrangement that pads by at most `spare_bytes`."""
    frame, policy = tiling.frame, tiling.frame.policy
    if frame.transposed:
        return _arrange_transposed(tiling)
    slots, fewest = _slots(tiling), _fewest_lanes(tiling)
    choices = [lanes] if lanes else [slots, *(n for n in (32, 16, 8, 4) if fewest <= n < slots)]
    paddings, counts = _paddings(tiling, spare_bytes), np.array(choices)

    segments = np.clip(WARP / counts, 1, tiling.rows)
    idle = np.array([round_up(slots, n) for n in choices]) / slots
    cycles = (_read_cycles(tiling, paddings, counts) + policy.segment_cycles * segments) * idle
    pitch, group_padding = paddings.T
    growth = (pitch + group_padding / frame.width) / tiling.run_room
    splits_sectors = (pitch | group_padding) % SECTOR != 0
    penalty = policy.padding_cycles * growth + policy.split_sector_cycles * splits_sectors
    best, choice = divmod(int(np.argmin(cycles + penalty[:, None])), len(choices))
    return Arrangement(
        choices[choice], int(pitch[best]), int(group_padding[best]), cycles[best, choice]
    )


def arrange_by_rule(tiling: Tiling, spare_bytes: int) -> Arrangement:
    """Without counting: put neighbouring threads' runs an odd number of vectors apart."""
    frame, slots = tiling.frame, _slots(tiling)
    lanes = max(frame.policy.guessed_lanes, _fewest_lanes(tiling))
    if lanes > slots or lanes * tiling.rows < WARP:
        lanes = slots
    for pad, group_padding in product(*_padding_choices(tiling)):
        pitch = tiling.run_room + pad
        odd = (frame.width * pitch + group_padding) // VECTOR % 2
        if odd and data_bytes(tiling, pad, group_padding) <= spare_bytes:
            return Arrangement(lanes, pitch, group_padding)
    return Arrangement(lanes, tiling.run_room, 0)
