"""Plans common/bricks.cuh, for arrays that no one tile suits."""

from collections.abc import Sequence
from math import prod

from .._core.dtypes import anonymous
from .._core.layout import Layout, ceil_div, contiguous, memory_order, round_up
from . import operands
from .launch import Traversal
from .parameters import Field, IndexMap, SmallMap, Struct, cpp_type
from .policy import Target

# As in bricks.cuh.
_THREADS, _SEAMS, _FIELD_BITS = 256, 4, 8
_MAX_DIVIDED_EXTENT = 1 << (_FIELD_BITS - 1)


def _padded_bytes(elements: int, itemsize: int) -> int:
    """Follows Bricked::slot."""
    size = elements * itemsize
    return round_up(size + (size // 128 + size // 4096) * max(itemsize, 4), 16)


def _run_bytes(layout: Layout, order: Sequence[int], extents: Sequence[int]) -> tuple[int, int]:
    """What a brick holds of `layout` at a stretch, and the axis that would lengthen that, or -1."""
    held = layout.dtype.itemsize
    for axis in order:
        held *= extents[axis]
        if extents[axis] < layout.shape[axis]:
            return held, axis
    return held, -1


def _extents(layouts: Sequence[Layout], staged: Sequence[int], target: Target) -> list[int]:
    """Double whichever array's stretch is the shortest, until the brick is full."""
    shape, policy = layouts[0].shape, target.policy
    room = min(policy.brick_bytes, target.shared_limit)
    sizes = [layouts[index].dtype.itemsize for index in staged]
    growing = [(layouts[i], memory_order(layouts[i])) for i in (0, *staged)]
    extents = [1] * len(shape)
    while growing:
        runs = [_run_bytes(layout, order, extents) for layout, order in growing]
        shortest = min(range(len(runs)), key=lambda index: runs[index][0])
        axis, grown = runs[shortest][1], list(extents)
        grown[axis] = min(2 * extents[axis], shape[axis])
        divided = [n for n, whole in zip(grown, shape) if 1 < n < whole]
        if (
            axis >= 0
            and prod(grown) <= policy.max_brick_elements
            and sum(_padded_bytes(prod(grown), size) for size in sizes) <= room
            and len(divided) <= _SEAMS
            and max(divided, default=0) <= _MAX_DIVIDED_EXTENT
        ):
            extents = grown
        else:
            del growing[shortest]
    return extents


def _block_digits(layouts: Sequence[Layout], extents: Sequence[int]) -> list[tuple[int, int]]:
    """(axis, count) for the order of blocks, fastest first.

    Each array's next axis comes early, so the rest of a line is read while the cache still has it.
    """
    counts = [ceil_div(whole, n) for whole, n in zip(layouts[0].shape, extents)]
    nexts = [_run_bytes(layout, memory_order(layout), extents)[1] for layout in layouts]
    order = dict.fromkeys([*(axis for axis in nexts if axis >= 0), *range(len(counts))])
    return [(axis, counts[axis]) for axis in order]


def _bricked(layout: Layout, extents: Sequence[int], data_at: int) -> Struct:
    ranks = contiguous(tuple(extents), anonymous(1), range(len(extents))).strides
    order = dict.fromkeys([*memory_order(layout), *range(len(extents))])
    fields: dict[str, Field] = {
        "data_at": data_at,
        "corner_offset": IndexMap.of(layout),
        "offset": SmallMap((extents[axis], layout.strides[axis]) for axis in order),
        "rank": SmallMap((extents[axis], ranks[axis]) for axis in order),
    }
    return Struct(f"Bricked<{cpp_type(layout.dtype)}>", fields)


def bricks(
    layouts: Sequence[Layout], staged: Sequence[int], target: Target, unroll: int
) -> Traversal:
    """Walk simplified `layouts` by bricks, with the `staged` ones in shared memory."""
    out, extents = layouts[0], _extents(layouts, staged, target)
    digits = _block_digits([out, *(layouts[index] for index in staged)], extents)
    flat = contiguous(out.shape, anonymous(1), range(len(extents))).strides
    seams = [axis for axis, n in enumerate(extents) if out.shape[axis] % n]
    fields: dict[str, Field] = {
        "size": prod(extents),
        "block_flat": SmallMap((count, extents[axis] * flat[axis]) for axis, count in digits),
        "flat": SmallMap(zip(extents, flat)),
        "coordinates": SmallMap(
            (n, 1 << _FIELD_BITS * seams.index(axis) if axis in seams else 0)
            for axis, n in enumerate(extents)
        ),
    }
    for number, seam in enumerate([*seams, *[None] * (_SEAMS - len(seams))]):
        starts = SmallMap((count, extents[axis] * (axis == seam)) for axis, count in digits)
        fields[f"seams[{number}].last_start"] = (
            0 if seam is None else out.shape[seam] - extents[seam]
        )
        fields[f"seams[{number}].flat_step"] = 0 if seam is None else flat[seam]
        fields[f"seams[{number}].block_start"] = starts

    structs, used = [operands.target(out)], 0
    for index, layout in enumerate(layouts[1:], 1):
        if index in staged:
            structs.append(_bricked(layout, extents, used))
            used += _padded_bytes(prod(extents), layout.dtype.itemsize)
        else:
            structs.append(operands.source(layout, 1, 0, specialise=False))
    return Traversal(
        variant="bricks",
        walk=Struct(f"Bricks<{unroll}>", fields),
        operands=structs,
        layouts=layouts,
        vector_bytes=(max(a.dtype.itemsize for a in layouts[1:]), out.dtype.itemsize),
        grid=prod(count for _, count in digits),
        threads=_THREADS,
        shared_bytes=used,
    )
