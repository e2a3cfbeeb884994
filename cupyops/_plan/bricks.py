"""Plans common/bricks.cuh, for arrays that no one tile suits."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import gcd, prod
from operator import mul
from typing import cast

from .._core.device import SECTOR, VECTOR
from .._core.dtypes import anonymous
from .._core.layout import Layout, ceil_div, contiguous, memory_order, merged, round_up
from . import operands
from .launch import Traversal
from .parameters import Field, IndexMap, SmallMap, Struct, cpp_type
from .policy import BrickShape, Policy, Target

# As in bricks.cuh.
_THREAD_BITS, _MAX_TURNS, _SEAMS = 8, 32, 4
_THREADS = 1 << _THREAD_BITS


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
    while (size := 2 * prod(extents)) <= _THREADS * _MAX_TURNS:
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
) -> list[tuple[int, int, int]]:
    """(axis, count, step along it) for the order of blocks, fastest first.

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


def _bit_sum(name: str, axes: Iterable[tuple[int, int]]) -> dict[str, Field]:
    """A BitSum's fields, from (extent, step) axes, innermost first."""
    steps = [step << bit for extent, step in axes for bit in range(extent.bit_length() - 1)]
    by_turn = [0]
    for step in steps[_THREAD_BITS:]:
        by_turn += [total + step for total in by_turn]
    by_turn += [0] * (_MAX_TURNS - len(by_turn))
    return {f"{name}.by_bit": tuple(steps[:_THREAD_BITS]), f"{name}.by_turn": tuple(by_turn)}


class _Brick:
    """A brick's axes: the array's, and a last one of extent 1 that fills out the smallest brick."""

    def __init__(self, shape: Sequence[int], extents: Sequence[int], seams: Sequence[int]) -> None:
        self.extents = [*extents, max(_THREADS // prod(extents), 1)]
        self.size, self.axes = prod(self.extents), range(len(self.extents))
        self.ranks = list(accumulate(self.extents, mul, initial=1))
        # An axis that can stick out has a field of bits, with one more for the carry.
        overhangs = [max(n - whole, 0) for n, whole in zip(self.extents, (*shape, 1))]
        self.units, unit = [0] * len(self.extents), 1
        for axis in self.axes:
            if overhangs[axis] or axis in seams:
                self.units[axis], unit = unit, unit * 2 * self.extents[axis]
        self.overhang = sum(map(mul, overhangs, self.units))
        self.top_bits = sum(map(mul, self.extents, self.units))

    def sums(self, order: Iterable[int], **steps: Sequence[int]) -> dict[str, Field]:
        """BitSums of the named steps along each axis, and of the coordinates."""
        order = list(dict.fromkeys([*order, *self.axes]))
        fields: dict[str, Field] = {}
        for name, along in (steps | {"coordinates": self.units}).items():
            axes = [(self.extents[axis], (*along, 0)[axis]) for axis in order]
            fields |= _bit_sum(name, axes)
        return fields

    def staged(self, layout: Layout, data_at: int) -> Struct:
        sums = self.sums(memory_order(layout), offset=layout.strides, slot=self.ranks)
        for name in ("slot.by_bit", "slot.by_turn"):
            ranks = cast(tuple[int, ...], sums[name])
            sums[name] = tuple(_slot(rank, layout.dtype.itemsize) for rank in ranks)
        fields = {"data_at": data_at, "corner_offset": IndexMap.of(layout), **sums}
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
    brick = _Brick(out.shape, extents, seams)
    turns = brick.size // _THREADS
    flat = contiguous(out.shape, anonymous(1), range(len(extents))).strides
    fields: dict[str, Field] = {
        "turns": turns,
        "overhang": brick.overhang,
        "top_bits": brick.top_bits,
        "block_flat": SmallMap((count, step * flat[axis]) for axis, count, step in digits),
        **brick.sums((), flat=flat),
    }
    for number, seam in enumerate([*seams, *[-1] * (_SEAMS - len(seams))]):
        starts = SmallMap((count, step * (axis == seam)) for axis, count, step in digits)
        fields[f"seams[{number}].last_whole_start"] = out.shape[seam] - extents[seam]
        fields[f"seams[{number}].brick_extent"] = extents[seam]
        fields[f"seams[{number}].field_unit"] = brick.units[seam] if seam in seams else 0
        fields[f"seams[{number}].block_start"] = starts

    structs, used = [operands.target(out)], 0
    for index, layout in enumerate(layouts[1:], 1):
        if index in staged:
            structs.append(brick.staged(layout, used))
            used += round_up(_slot(brick.size, layout.dtype.itemsize), VECTOR)
        else:
            structs.append(operands.source(layout, 1, 0, specialise=False))
    return Traversal(
        variant="bricks",
        walk=Struct(f"Bricks<{min(shape.unroll, turns)}, {shape.resident}>", fields),
        operands=structs,
        layouts=layouts,
        vector_bytes=(max(a.dtype.itemsize for a in layouts[1:]), out.dtype.itemsize),
        grid=prod(count for _, count, _ in digits),
        threads=_THREADS,
        shared_bytes=used,
    )
