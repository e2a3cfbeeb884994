"""The extents of a box, and the order in which blocks take the boxes."""

from collections.abc import Sequence
from math import gcd, prod
from typing import TypeAlias

from ..._core.device import SECTOR, VECTOR
from ..._core.layout import Layout, ceil_div, memory_order, merged
from ..policy import BoxShape, Policy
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
    shape: BoxShape,
    policy: Policy,
) -> list[int]:
    """Double whichever array's stretch is the shortest, until the inputs fill `room` bytes.

    An axis doubles together with its `mirror` image.
    """
    row_starts = gcd(out.address, *merged(out).strides[1:], out.shape[0] * out.strides[0])
    row_weight = shape.rows * (policy.ragged_box_rows if row_starts % SECTOR else 1)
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
        max(width, rows.alignment) if axis in (0, mirror[0]) else 1
        for axis in range(len(out.shape))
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
    out: Layout, inputs: Sequence[Layout], extents: Sequence[int], shape: BoxShape
) -> list[Digit]:
    """The order of blocks, fastest first.

    Boxes that share an input's cache lines go in a group, and the groups go along the output's
    rows. Those go in bands, narrow enough that the L2 cache keeps the lines between two of them.
    """
    counts, steps = [ceil_div(whole, n) for whole, n in zip(out.shape, extents)], list(extents)
    digits: list[Digit] = []

    def take(axis: int, most: int) -> None:
        count = ceil_div(counts[axis], ceil_div(counts[axis], most))  # evenly
        digits.append((axis, count, steps[axis]))
        counts[axis], steps[axis] = ceil_div(counts[axis], count), steps[axis] * count

    stretches = {axis: held for held, axis in (stretch(layout, extents) for layout in inputs)}
    near = [axis for axis in divided_axes(out.shape, extents) if axis in stretches]
    for axis in near:
        take(axis, max(shape.group_bytes // stretches[axis], 1))
    along = max(stretch(out, extents)[1], 0)
    take(along, counts[along])
    if near[1:]:
        passed = prod(steps) * sum(layout.dtype.itemsize for layout in (out, *inputs))
        take(near[-1], max(shape.band_bytes // passed, 1))
    for axis in (*near, *range(len(counts))):
        take(axis, counts[axis])
    return [digit for digit in digits if digit[1] > 1]
