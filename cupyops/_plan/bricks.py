"""Plans common/bricks.cuh, for arrays that no one tile suits."""

from collections.abc import Sequence
from math import gcd, prod

from .._core.device import SECTOR, VECTOR
from .._core.layout import Layout, ceil_div, memory_order, merged, round_up
from . import operands
from .bits import MAX_NUMBERS, THREADS, Box, Digit, bit_steps, flat_strides
from .launch import Traversal
from .parameters import Field, IndexMap, SmallMap, Struct, cpp_type
from .policy import BrickShape, Policy, Target

_SEAMS = 4  # Bricks::seam_count


def _slot(rank: int, itemsize: int) -> int:
    """Follows Bricked::slot_of."""
    at = rank * itemsize
    return at + (at // 128 + at // 4096) * max(itemsize, 4)


def _stretch(layout: Layout, extents: Sequence[int]) -> tuple[int, int]:
    """The bytes of `layout` that a brick holds together, and the axis that would add more or -1."""
    held = layout.dtype.itemsize
    for axis in memory_order(layout):
        held *= min(extents[axis], layout.shape[axis])
        if extents[axis] < layout.shape[axis]:
            return held, axis
    return held, -1


def _extents(out: Layout, inputs: Sequence[Layout], target: Target) -> list[int]:
    """Double whichever array's stretch is the shortest, until the brick is full."""
    room = min(target.policy.brick_bytes, target.shared_limit())
    on_sectors = (
        gcd(out.address, *merged(out).strides[1:], out.shape[0] * out.strides[0]) % SECTOR == 0
    )
    row_weight = 1 if on_sectors else target.policy.ragged_brick_rows
    extents = [1] * len(out.shape)
    while (size := 2 * prod(extents)) <= MAX_NUMBERS:
        held, axis = _stretch(out, extents)
        stretches = [(held / row_weight, axis), *(_stretch(a, extents) for a in inputs)]
        unfinished = [stretch for stretch in stretches if stretch[1] >= 0]
        if not unfinished or sum(_slot(size, a.dtype.itemsize) for a in inputs) > room:
            break
        extents[min(unfinished)[1]] *= 2
    return extents


def sectors_wasted(layout: Layout, out: Layout, policy: Policy) -> float:
    """How many times over a linear walk of `out` would read `layout`."""
    extents, room = [], policy.linear_reach
    for whole in out.shape:
        extents.append(max(min(whole, room), 1))
        room //= whole
    held, axis = _stretch(layout, extents)
    return 1 if axis < 0 else max(policy.useful_stretch_bytes / held, 1)


def bricks_repay(
    layouts: Sequence[Layout], staged: Sequence[int], target: Target, shape: BrickShape
) -> bool:
    """Whether a linear walk would lose more to wasted reads, than bricks to their idle threads."""
    out, policy = layouts[0], target.policy
    inputs = [layouts[index] for index in staged]
    extents = _extents(out, inputs, target)
    turns_each = prod(round_up(whole, n) for whole, n in zip(out.shape, extents)) / out.size
    needed = sum(layout.dtype.itemsize for layout in layouts)
    wasted = sum(a.dtype.itemsize * (sectors_wasted(a, out, policy) - 1) for a in inputs)
    return shape.turn_bytes * turns_each < max(needed, shape.turn_bytes) + wasted


def _block_digits(
    out: Layout, inputs: Sequence[Layout], extents: Sequence[int], policy: Policy
) -> list[Digit]:
    """The order of blocks, fastest first.

    Bricks that share an input's cache lines go in a group; the groups go in the output's order.
    """
    counts = [ceil_div(whole, n) for whole, n in zip(out.shape, extents)]
    stretches = [_stretch(layout, extents) for layout in inputs]
    groups = {
        axis: min(ceil_div(policy.brick_group_bytes, held), counts[axis])
        for held, axis in stretches
        if axis >= 0
    }
    digits = [(axis, size, extents[axis]) for axis, size in groups.items()]
    for axis in dict.fromkeys([max(_stretch(out, extents)[1], 0), *groups, *range(len(counts))]):
        size = groups.get(axis, 1)
        digits.append((axis, ceil_div(counts[axis], size), size * extents[axis]))
    return digits


def _bricked(box: Box, layout: Layout, data_at: int) -> Struct:
    order, itemsize = memory_order(layout), layout.dtype.itemsize
    slots = [_slot(rank, itemsize) for rank in box.by_bit(box.ranks, order)]
    fields = {
        "data_at": data_at,
        "corner_offset": IndexMap.of(layout),
        **bit_steps("offset", box.by_bit(layout.strides, order)),
        **bit_steps("slot", slots),
        **bit_steps("coordinates", box.by_bit(box.units, order)),
    }
    return Struct(f"Bricked<{cpp_type(layout.dtype)}>", fields)


def bricks(
    layouts: Sequence[Layout], staged: Sequence[int], target: Target, shape: BrickShape
) -> Traversal:
    """Walk simplified `layouts` by bricks, with the `staged` ones in shared memory."""
    out, inputs = layouts[0], [layouts[index] for index in staged]
    extents = _extents(out, inputs, target)
    digits = _block_digits(out, inputs, extents, target.policy)
    covered = {axis: count * step for axis, count, step in digits}
    seams = [axis for axis, n in enumerate(extents) if n < out.shape[axis] < covered[axis]]
    box, flat = Box(out.shape, extents, seams), flat_strides(out.shape)
    fields: dict[str, Field] = {
        "turns": box.turns,
        "overhang": box.overhang,
        "top_bits": box.top_bits,
        "block_flat": SmallMap((count, step * flat[axis]) for axis, count, step in digits),
        **bit_steps("flat", box.by_bit(flat)),
        **bit_steps("coordinates", box.by_bit(box.units)),
        **box.seam_fields(digits, _SEAMS),
    }
    structs, used = [operands.target(out)], 0
    for index, layout in enumerate(layouts[1:], 1):
        if index in staged:
            structs.append(_bricked(box, layout, used))
            used += round_up(_slot(box.size, layout.dtype.itemsize), VECTOR)
        else:
            structs.append(operands.source(layout, 1, 0, specialise=False))
    widest = max(layout.dtype.itemsize for layout in layouts)
    unroll = min(shape.unroll, box.turns, target.policy.brick_thread_bytes // widest)
    return Traversal(
        variant="bricks",
        walk=Struct(f"Bricks<{unroll}, {shape.resident}>", fields),
        operands=structs,
        layouts=layouts,
        vector_bytes=(max(a.dtype.itemsize for a in layouts[1:]), out.dtype.itemsize),
        grid=prod(count for _, count, _ in digits),
        threads=THREADS,
        shared_bytes=used,
    )
