"""Picks a tiling by the cost model, without timing anything."""

from collections.abc import Iterable, Iterator
from itertools import product
from math import inf

from ..._core.layout import Layout
from ..accessors import vector_width
from ..policy import Policy, Target, TileShape
from .banks import Arrangement, arrangements, ideal_arrangement
from .cost import cost
from .cuts import Cut, cuts
from .sizes import block_threads, mean_itemsize, mostly_data, range_sizes
from .tiling import Frame, Tiling


def _frames(
    out: Layout, source: Layout, cut: Cut, width: int, policy: Policy, is_light: bool
) -> list[Frame]:
    frames = [Frame(out, source, cut, width, policy)]
    if is_light and width > policy.min_tile_width:
        frames.append(Frame(out, source, cut, width // 2, policy))
    if is_light and frames[0].can_transpose:
        frames.append(Frame(out, source, cut, vector_width([out, source]), policy, True))
    return frames


def _with_and_without_halo(frame: Frame, across: int, along: int) -> Iterator[Tiling]:
    yield (tiling := Tiling(frame, across, along))
    if tiling.halo > frame.policy.max_halo_share * along:
        yield Tiling(frame, across, along, with_halo=False)


def candidates(
    out: Layout, source: Layout, width: int, target: Target, limit: int, is_light: bool
) -> Iterator[Tiling]:
    """Tilings within `limit` bytes of shared memory, small enough to keep the device busy.

    If the work `is_light`, its vectors may have another width.
    """
    device, policy = target.device, target.policy
    budgets = [int(size / mean_itemsize(out, source)) for size in policy.tile_bytes]
    largest = max(out.size // (policy.min_tiles_each * device.multiprocessors), budgets[0])
    for cut in cuts(out, source, budgets[-1], policy):
        frames = _frames(out, source, cut, width, policy, is_light)
        pairs = {
            range_sizes(frames[0], elements, row_bytes)
            for elements in budgets
            if elements <= largest
            for row_bytes in (policy.row_bytes if cut.across else (0,))
        }
        for frame, pair in product(frames, sorted(pairs)):
            for tiling in _with_and_without_halo(frame, *pair):
                if tiling.valid and tiling.shared_bytes <= limit and mostly_data(tiling):
                    yield tiling


def ranked(
    tilings: Iterable[Tiling], shape: TileShape, target: Target
) -> list[tuple[float, Tiling, Arrangement]]:
    """Cheapest first, each with its cost and its arrangement if no banks conflicted."""
    ideals = ((x, ideal_arrangement(x, block_threads(x, shape))) for x in tilings)
    return sorted(((cost(*x, shape, target), *x) for x in ideals), key=lambda each: each[0])


def best_tiling(
    out: Layout,
    source: Layout,
    width: int,
    target: Target,
    shape: TileShape,
    limit: int,
    is_light: bool,
) -> tuple[Tiling, Arrangement] | None:
    policy = target.policy
    options = ranked(candidates(out, source, width, target, limit, is_light), shape, target)
    best, lowest = None, inf
    # Counting conflicts is the slow part, so it goes on only while a candidate could win.
    for hoped_for, tiling, ideal in options[: policy.max_arranged]:
        if hoped_for - policy.cost_margin >= lowest:
            break
        for arrangement in arrangements(tiling, ideal.threads, limit - tiling.shared_bytes):
            if (total := cost(tiling, arrangement, shape, target)) < lowest:
                best, lowest = (tiling, arrangement), total
    return best
