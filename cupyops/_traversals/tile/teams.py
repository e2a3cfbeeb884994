"""How a block's threads share out a tile's runs, and then its rows."""

from math import lcm
from typing import NamedTuple

from ..._core.device import SECTOR, VECTOR, WARP
from ..._core.layout import ceil_div, round_up
from .tiling import Tiling


class RowTeams(NamedTuple):
    lanes: int  # neighbouring threads that take one run or row at a time
    abreast: int  # teams in the block
    turns: int  # vectors of it, for each lane


def teams_of(lanes: int, vectors: int, lines: int, threads: int) -> RowTeams:
    """For so many runs or rows, of so many vectors each."""
    return RowTeams(lanes, min(threads // lanes, lines), ceil_div(vectors, lanes))


def _even_lanes(wanted: int, vectors: int, unit: int, threads: int) -> int:
    """About as many as wanted, in whole units, with few idle in the last turn."""
    most = min(max(wanted // unit, 1) * unit, threads)
    turns = ceil_div(vectors, most)
    return vectors if turns == 1 else min(round_up(ceil_div(vectors, turns), unit), most)


def loading_teams(tiling: Tiling, threads: int) -> RowTeams:
    chunks, fewest = tiling.run_room // VECTOR, tiling.frame.policy.loading_lanes
    wanted = max(threads // tiling.runs, fewest)
    lanes = _even_lanes(wanted, chunks, SECTOR // VECTOR, threads)
    return teams_of(lanes, chunks, tiling.runs, threads)


def storing_teams(tiling: Tiling, lanes: int, threads: int) -> RowTeams:
    return teams_of(lanes, tiling.slots, tiling.rows, threads)


def repeats_entries(tiling: Tiling, teams: RowTeams) -> bool:
    """Whether each turn covers whole periods of the table of positions."""
    stride = teams.lanes * tiling.frame.width
    if not tiling.periodic or teams.turns < 3 or stride < tiling.max_shift:
        return False
    return stride % tiling.period == 0 and tiling.positions >= tiling.period + tiling.frame.width


def storing_lanes(tiling: Tiling, threads: int) -> list[int]:
    """The choices."""
    frame, vectors = tiling.frame, tiling.slots
    sector = SECTOR // frame.vector_bytes
    fewest = max(threads // tiling.rows, ceil_div(frame.policy.min_store_bytes, frame.vector_bytes))
    parts = [lanes for lanes in (4, 8, 16, WARP, 2 * WARP) if fewest <= lanes <= threads]
    choices = [_even_lanes(lanes, vectors, sector, threads) for lanes in (fewest, *parts)]
    choices += [lanes for lanes in parts if lanes < vectors]
    if tiling.periodic:
        for unit in (sector, 1):
            repeat = lcm(tiling.period, unit * frame.width) // frame.width
            lanes = max(max(fewest, WARP) // repeat, 1) * repeat
            if fewest / 2 < lanes <= threads and 3 * lanes <= vectors:
                choices.append(lanes)
    return list(dict.fromkeys(choices))
