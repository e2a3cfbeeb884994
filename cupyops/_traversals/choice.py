"""Which inputs pass through shared memory, and whether in tiles or in boxes."""

from collections.abc import Sequence

import numpy as np

from .._core.device import LINE, SECTOR, WARP
from .._core.layout import Layout, memory_order, merged
from .._core.symbols import gcd
from . import accessors
from .blocks import Blocks
from .boxes.traversal import boxes
from .launch import Traversal
from .linear import linear
from .parameters import IndexMap
from .policy import Policy, Target
from .tile.traversal import tile
from .traffic import least_traffic, linear_traffic, wasted_reads

# Inputs in shared memory. With any more, a tile or a box would be too small to help.
MAX_TILED, MAX_BOXED = 3, 6


def disagrees(layout: Layout, policy: Policy) -> bool:
    """Whether walking a coalesced layout in the result's order would waste what it reads."""
    if layout.distinct_bytes < policy.min_tiled_bytes:
        return False
    run = layout.dtype.itemsize
    for axis, in_memory in enumerate(memory_order(layout)):
        if axis != in_memory and layout.strides[axis]:
            return run < policy.linear_row_bytes
        run *= layout.shape[axis]
    return False


def has_gaps(out: Layout, policy: Policy) -> bool:
    """Whether a coalesced layout breaks off so often that a tile's rows would be mostly ends."""
    rows, itemsize = merged(out), out.dtype.itemsize
    if rows.strides[0] != itemsize:
        return True
    if len(rows.shape) == 1:
        return False
    length = rows.shape[0]
    ragged = gcd(out.address, length * itemsize, *rows.strides[1:]) % SECTOR != 0
    shortest = policy.min_ragged_row_elements if ragged else 0
    return length < shortest or length * itemsize < policy.min_row_bytes


def gathers_from_cache(out: Layout, source: Layout, target: Target) -> bool:
    """Whether reading `source` straight from the L2 cache would beat a tile, by a sample block."""
    policy, width = target.policy, accessors.vector_width([out, source])
    indices = (out.size // 3 + np.arange(policy.copy_linear.threads * width)) % out.size
    offsets = IndexMap.of(source)(indices)
    waste = len(np.unique(offsets // SECTOR)) * SECTOR / (len(offsets) * source.dtype.itemsize)
    # A load takes the same element of each vector in a warp.
    loads = np.sort((offsets // LINE).reshape(-1, WARP, width), axis=1)
    lines_each = (1 + np.count_nonzero(np.diff(loads, axis=1), axis=1)).sum() / len(offsets)
    lines = lines_each * out.size / target.device.multiprocessors
    return bool(
        lines <= policy.max_gathered_lines and lines * waste**2 <= policy.max_wasteful_lines
    )


def _largest_and_its_like(layouts: Sequence[Layout], indices: Sequence[int]) -> list[int]:
    indices = sorted(indices, key=lambda index: -layouts[index].distinct_bytes)
    steps = [[s // layouts[i].dtype.itemsize for s in layouts[i].strides] for i in indices]
    return [index for index, own in zip(indices, steps) if own == steps[0]]


def to_stage(
    layouts: Sequence[Layout], inputs: Sequence[int], policy: Policy, masked: bool
) -> list[int]:
    """The inputs that disagree; or else the large ones, if the result's rows begin anywhere."""
    out = layouts[0]
    if disagreeing := [index for index in inputs if disagrees(layouts[index], policy)]:
        return disagreeing
    if masked or has_gaps(out, policy):
        return []
    if accessors.head_of(out, accessors.vector_width(layouts)) is not None:
        return []
    large = [index for index in inputs if layouts[index].distinct_bytes >= policy.min_tiled_bytes]
    return _largest_and_its_like(layouts, large)


def staging(
    layouts: Sequence[Layout],
    staged: Sequence[int],
    inputs: Sequence[int],
    widest: int,
    target: Target,
    blocks: Blocks,
    masked: bool,
) -> Traversal | None:
    """Tiles if one suits every `staged` input, else boxes or a gather; or None if none repays."""
    out, policy = layouts[0], target.policy
    if not staged or not target.may_tile(out):
        return None
    alike = _largest_and_its_like(layouts, staged)
    if not masked and len(alike) == len(staged) <= MAX_TILED and not has_gaps(out, policy):
        return tile(layouts, alike, target, blocks.tile)

    waste = {index: wasted_reads(layouts[index], policy) for index in staged}
    if not (staged := sorted(filter(waste.get, staged), key=lambda index: -waste[index])):
        return None
    if masked and layouts[-1].strides[0]:  # each element is a store of its own
        widest = 1
    # An input that agrees with the result comes by runs too, if its own loads would be narrow.
    staged += [
        index
        for index in inputs
        if index not in staged
        and layouts[index].distinct_bytes >= policy.min_tiled_bytes
        and widest * layouts[index].dtype.itemsize < policy.min_direct_load_bytes
    ]
    traversal = boxes(layouts, staged[:MAX_BOXED], widest, target, blocks.box)
    # A linear walk loses to wasted reads, and boxes to their short rows and their idle threads.
    boxed = policy.box_traffic * least_traffic(layouts, masked)
    if boxed + blocks.box.turn_bytes / traversal.filled <= linear_traffic(layouts, policy):
        return traversal
    return linear(layouts, 1, blocks.linear, policy, None)
