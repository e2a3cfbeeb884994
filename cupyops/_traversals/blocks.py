"""The shape of a block, from what an expression costs and how wide its operands are."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.layout import Layout
from .._graph.primitives import Cost
from .policy import BoxShape, LinearShape, Target, TileShape

_REGISTERS = 1 << 16  # of a multiprocessor


class Blocks(NamedTuple):
    linear: LinearShape
    tile: TileShape
    box: BoxShape
    masked_width: int  # the most elements to a vector, under a mask that varies along it


def blocks_for(cost: Cost, arrays: Sequence[Layout], tabulated: bool, target: Target) -> Blocks:
    """`arrays` are the operands that vary, other than the mask."""
    policy, device = target.policy, target.device
    masked_width = policy.cheap_masked_width if cost.cheap else policy.masked_width
    if len(arrays) > policy.few_arrays:
        tile, box = policy.heavy_tile, policy.heavy_box._replace(elements=1, resident=1)
        return Blocks(policy.crowded_linear, tile, box, masked_width)
    if not cost.instructions and len(arrays) <= 2 and all(x.is_plain for x in arrays):
        return Blocks(policy.copy_linear, policy.copy_tile, policy.copy_box, masked_width)
    if cost.cheap:
        return Blocks(policy.light_linear, policy.light_tile, policy.light_box, masked_width)

    linear = policy.heavy_linear if cost.tables else policy.tableless_linear
    if tabulated:
        linear = policy.light_linear
    elif cost.instructions >= policy.long_instructions and not cost.tables:
        linear = policy.long_linear
    elif cost.registers:
        narrow = max(layout.dtype.itemsize for layout in arrays) <= 2
        linear = policy.capped_narrow_linear if narrow else policy.capped_linear
        resident = int(_REGISTERS // (cost.registers * linear.threads) * policy.register_share)
        most = device.threads_per_multiprocessor // linear.threads
        linear = linear._replace(resident=max(min(resident, most), 1))
    if cost.tables:
        linear = linear._replace(thread_traffic=policy.thread_traffic_with_tables)
    if 0 < cost.registers <= policy.lean_registers:
        return Blocks(linear, policy.lean_tile, policy.lean_box, masked_width)
    return Blocks(linear, policy.heavy_tile, policy.heavy_box, masked_width)
