"""The extents of a box, and the order in which blocks take the boxes."""

from collections.abc import Sequence
from math import gcd, prod
from typing import TypeAlias

from ..._core.device import SECTOR, VECTOR
from ..._core.layout import Layout, ceil_div, memory_order, merged
from ..policy import Policy
from .bits import MAX_DIVIDED_AXES, MAX_TURNS, THREADS, Rows
from .staged import Runs, with_halo

Digit: TypeAlias = tuple[int, int, int]  # of a block's number: an axis, a count, a step along it


def stretch(layout: Layout, extents: Sequence[int]) -> tuple[int, int]:
    """The bytes of `layout` that a box holds together, and the axis that would add more or -1."""
    held = layout.dtype.itemsize
    for axis in memory_order(layout):
        held *= min(extents[axis], layout.shape[axis])
        if extents[axis] < layout.shape[axis]:
            return held, axis
    return held, -1


def divided_axes(shape: Sequence[int], extents: Sequence[int]) -> list[int]:
    return [axis for axis, extent in enumerate(extents) if 1 < extent < shape[axis]]


def box_extents(
    out: Layout,
    inputs: Sequence[Layout],
    mirror: Sequence[int],
    rows: Rows,
    room: int,
    policy: Policy,
) -> list[int]:
    """Double whichever array's stretch is the shortest, until the inputs fill `room` bytes.

    An axis doubles together with its `mirror` image.
    """
    row_starts = gcd(out.address, *merged(out).strides[1:], out.shape[0] * out.strides[0])
    row_weight = policy.ragged_box_rows if row_starts % SECTOR else policy.box_rows
    width, most = rows.width, THREADS * MAX_TURNS

    def fits(extents: Sequence[int]) -> bool:
        runs = [Runs(layout, with_halo(extents, mirror, rows.halo), policy) for layout in inputs]
        return (
            prod(extents) <= most * width
            and all(own.count <= most // 2 for own in runs)
            and extents[0] <= THREADS * width
            and len(divided_axes(out.shape, extents)) <= MAX_DIVIDED_AXES
            and sum(own.count * (own.bytes + VECTOR) for own in runs) <= room
        )

    extents = [
        max(width, rows.halo) if axis in (0, mirror[0]) else 1 for axis in range(len(out.shape))
    ]
    while True:
        held, axis = stretch(out, extents)
        stretches = [(held / row_weight, axis), *(stretch(a, extents) for a in inputs)]
        for _, axis in sorted(pair for pair in stretches if pair[1] >= 0):
            grown = [
                n * 2 if other in (axis, mirror[axis]) else n for other, n in enumerate(extents)
            ]
            if fits(grown):
                extents = grown
                break
        else:
            return extents


def block_digits(
    out: Layout, inputs: Sequence[Layout], extents: Sequence[int], policy: Policy
) -> list[Digit]:
    """The order of blocks, fastest first.

    Boxes that share an input's cache lines go in a group; the groups go in the output's order.
    """
    counts = [ceil_div(whole, n) for whole, n in zip(out.shape, extents)]
    groups = {
        axis: min(ceil_div(policy.box_group_bytes, held), counts[axis])
        for held, axis in (stretch(layout, extents) for layout in inputs)
        if axis in divided_axes(out.shape, extents)
    }
    digits = [(axis, size, extents[axis]) for axis, size in groups.items()]
    for axis in dict.fromkeys([max(stretch(out, extents)[1], 0), *groups, *range(len(counts))]):
        size = groups.get(axis, 1)
        digits.append((axis, ceil_div(counts[axis], size), size * extents[axis]))
    return digits
