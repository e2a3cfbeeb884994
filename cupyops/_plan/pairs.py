"""Plans common/pairs.cuh, for a permutation that is its own inverse and keeps the shape."""

from collections.abc import Sequence
from functools import reduce
from math import gcd, prod
from operator import xor

from .._core.device import LINE, WARP
from .._core.layout import Layout, ceil_div
from . import operands
from .bits import MAX_NUMBERS, THREADS, Box, bit_steps, flat_strides
from .launch import Traversal
from .parameters import Field, SmallMap, Struct, cpp_type
from .policy import Target

_SEAMS, _MAX_WIDTH = 2, 16  # as in pairs.cuh


def mirror_of(out: Layout, source: Layout) -> list[int] | None:
    """The permutation of two simplified layouts, if both are dense and it has that form."""
    steps = [stride * source.dtype.itemsize for stride in flat_strides(out.shape)]
    if not operands.is_dense(out) or sorted(source.strides) != steps:
        return None
    mirror = [steps.index(stride) for stride in source.strides]
    fits = all(
        mirror[twin] == axis and out.shape[twin] == out.shape[axis]
        for axis, twin in enumerate(mirror)
    )
    return mirror if fits else None


def _extents(shape: Sequence[int], mirror: Sequence[int], most: int) -> list[int]:
    """Double the innermost axis that is not yet whole, and its mirror image, to `most` in all."""
    extents = [1] * len(shape)
    for axis, whole in enumerate(shape):
        while extents[axis] < whole:
            grown = list(extents)
            grown[axis] = grown[mirror[axis]] = 2 * extents[axis]
            if prod(grown) > most:
                return extents
            extents = grown
    return extents


def _swizzled(slots: Sequence[int], read_together: Sequence[int], lowest: int) -> dict[int, int]:
    """Each bit of an address, with those that it flips so that one read's bits reach the banks.

    Bits under `lowest` stay, to keep each vector together.
    """
    free = [bit for bit in slots if lowest <= bit < LINE and bit not in read_together]
    flips = dict(zip([bit for bit in read_together if bit >= LINE], free))
    return {0: 0} | {bit: bit ^ flips.get(bit, 0) for bit in slots}


def pairs(
    layouts: Sequence[Layout], mirror: Sequence[int], unmirrored: int | None, target: Target
) -> Traversal:
    """Walk simplified `layouts`, of which the second is permuted by `mirror`.

    The one at the index `unmirrored` is the same array as it lies.
    """
    (out, source), shape, policy = layouts[:2], layouts[0].shape, target.policy
    itemsize = source.dtype.itemsize
    starts = (layout.address // layout.dtype.itemsize for layout in (out, source))
    width = gcd(operands.vector_width(layouts), shape[0], *starts)
    room = min(policy.pair_bytes, target.shared_limit()) // 2
    extents = _extents(shape, mirror, min(room // itemsize, MAX_NUMBERS * width))
    width = min(width, extents[0])

    seams = [axis for axis, n in enumerate(extents) if n < shape[axis] and shape[axis] % n]
    box, flat = Box(shape, extents, seams, width), flat_strides(shape)
    digits = [(axis, ceil_div(shape[axis], n), n) for axis, n in enumerate(extents)]
    vector_bits = width.bit_length() - 1  # the lowest of an element's number
    walk: dict[str, Field] = {
        "turns": box.turns,
        "overhang": box.overhang,
        "top_bits": box.top_bits,
        "mirror_units": (*(box.units[mirror[axis]] for axis in seams), 0, 0)[:_SEAMS],
        "block_flat": SmallMap((count, step * flat[axis]) for axis, count, step in digits),
        "mirror_flat": SmallMap((n, step * flat[mirror[axis]]) for axis, n, step in digits),
        **bit_steps("flat", box.by_bit(flat)[vector_bits:]),
        **bit_steps("coordinates", box.by_bit(box.units)[vector_bits:]),
        **box.seam_fields(digits, _SEAMS),
    }

    own = box.by_bit([rank * itemsize for rank in box.ranks[:-1]])
    mirrored = box.by_bit([box.ranks[twin] * itemsize for twin in mirror])
    lanes = min(WARP, LINE // itemsize)  # that are served together
    together = mirrored[vector_bits:][: lanes.bit_length() - 1]
    swizzled = _swizzled(own, together, max(width * itemsize, 4))
    own, mirrored = ([swizzled[bit] for bit in bits] for bits in (own, mirrored))
    by_element = [
        reduce(xor, (mirrored[bit] for bit in range(vector_bits) if element >> bit & 1), 0)
        for element in range(_MAX_WIDTH)
    ]
    side_bytes = max(prod(extents) * itemsize, LINE)
    as_it_lies = {"side_bytes": side_bytes, **bit_steps("own.steps", own[vector_bits:], xor)}
    permuted = bit_steps("mirror.steps", mirrored[vector_bits:], xor)
    name = cpp_type(source.dtype)
    structs = [
        operands.target(out),
        Struct(f"Mirrored<{name}>", {**as_it_lies, **permuted, "by_element": tuple(by_element)}),
        *(
            Struct(f"Unmirrored<{name}>", as_it_lies)
            if index == unmirrored
            else operands.source(layout, width, 0, specialise=False)
            for index, layout in enumerate(layouts[2:], 2)
        ),
    ]
    unroll = min(policy.pair_brick.unroll // max(width * itemsize // 2, 1), box.turns)
    return Traversal(
        variant="pairs",
        walk=Struct(f"Pairs<{width}, {unroll}, {policy.pair_brick.resident}>", walk),
        operands=structs,
        layouts=layouts,
        vector_bytes=(width * itemsize, width * out.dtype.itemsize),
        grid=prod(count for _, count, _ in digits),
        threads=THREADS,
        shared_bytes=2 * side_bytes,
    )
