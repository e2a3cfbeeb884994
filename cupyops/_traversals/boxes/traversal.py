"""Fills in the parameters of traversals/boxes.cuh."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import NamedTuple

from ..._core.device import SECTOR, VECTOR
from ..._core.layout import Layout
from ..._core.limits import check_limit
from .. import accessors
from ..launch import Traversal
from ..parameters import Field, SmallMap, Struct
from ..policy import BoxShape, Policy, Target
from .bits import MAX_DIVIDED_AXES, THREADS, Box, Rows, bit_steps, flat_strides
from .shape import Digit, block_digits, box_extents, divided_axes
from .staged import LOCATED_BYTES, SLOTS_BYTES, Placed

_SIDES_BYTES = 32  # at the start of shared memory


class Pairing(NamedTuple):
    """For one staged input that is permuted by `mirror`."""

    mirror: Sequence[int]
    in_place: bool
    twin: int | None  # the index of a layout that is the same memory, as it lies


def mirror_of(out: Layout, source: Layout) -> list[int] | None:
    """The permutation of two coalesced layouts, if both are dense and it is its own inverse."""
    steps = [stride * source.dtype.itemsize for stride in flat_strides(out.shape)]
    if not accessors.is_dense(out) or sorted(source.strides) != steps:
        return None
    mirror = [steps.index(stride) for stride in source.strides]
    fits = all(
        mirror[image] == axis and out.shape[image] == out.shape[axis]
        for axis, image in enumerate(mirror)
    )
    return mirror if fits else None


def _rows(out: Layout, widest: int, in_place: bool, policy: Policy) -> Rows:
    width = widest
    while width > 1 and (out.shape[0] % width or accessors.head_of(out, width) != 0):
        width //= 2
    if not accessors.is_dense(out) or out.shape[0] < policy.min_ragged_vectors * widest:
        return Rows(width)
    alignment = min(SECTOR // out.dtype.itemsize, 2 * widest)
    if widest == 1 or (out.shape[0] % alignment == 0 and accessors.head_of(out, alignment) == 0):
        return Rows(widest)
    if in_place and width == widest:
        return Rows(widest)
    if in_place:
        return Rows(widest, max(min(alignment, policy.max_residue), widest))
    return Rows(widest, alignment, alignment)


def _divided(
    box: Box, shape: Sequence[int], mirror: Sequence[int], digits: Sequence[Digit]
) -> dict[str, Field]:
    axes = divided_axes(shape, box.extents)
    check_limit(len(axes), MAX_DIVIDED_AXES, "axes that boxes divide")
    fields: dict[str, Field] = {}
    for number in range(MAX_DIVIDED_AXES):
        axis, used = (axes[number], 1) if number < len(axes) else (0, 0)
        own: dict[str, Field] = {
            "extent": used * shape[axis],
            "own.last_whole_start": used * (shape[axis] - box.held[axis]),
            "own.unit": used * box.units[axis],
            "mirrored.last_whole_start": used * (shape[axis] - box.held[mirror[axis]]),
            "mirrored.unit": used * box.units[mirror[axis]],
            "block_start": SmallMap((n, used * step * (a == axis)) for a, n, step in digits),
        }
        fields |= {f"divided[{number}].{name}": value for name, value in own.items()}
    return fields


def boxes(
    layouts: Sequence[Layout],
    staged: Sequence[int],
    widest: int,
    target: Target,
    shape: BoxShape,
    pairing: Pairing | None = None,
) -> Traversal:
    """Walk coalesced `layouts` by boxes, in vectors of at most `widest` elements."""
    out, inputs, policy = layouts[0], [layouts[index] for index in staged], target.policy
    mirror, sides = (pairing.mirror, 2) if pairing else (range(len(out.shape)), 1)
    rows = _rows(out, widest, bool(pairing and pairing.in_place), policy)
    width, limit = rows.width, target.box_limit()
    if rows.halo and not pairing:
        shape = shape._replace(
            shared_bytes=policy.halo_box_bytes,
            place_bytes=VECTOR,
            group_bytes=shape.group_bytes // 2,
        )
    twin, room = pairing.twin if pairing else None, min(shape.shared_bytes, limit)
    while True:
        extents = box_extents(out, inputs, mirror, rows, room // sides, shape, policy)
        box = Box(out.shape, extents, rows if extents[0] < out.shape[0] else rows._replace(halo=0))
        placed = [Placed(layout, box, mirror, shape.place_bytes, policy) for layout in inputs]
        sizes = [LOCATED_BYTES + SLOTS_BYTES + sides * own.bytes for own in placed]
        *starts, needed = accumulate([_SIDES_BYTES + SLOTS_BYTES * bool(twin), *sizes])
        if needed <= limit or not room:  # else the padding has taken it over
            break
        room = room * 3 // 4
    check_limit(needed, limit, "bytes of shared memory")

    alignment = rows.alignment or width
    head = accessors.head_of(out, alignment) or 0
    structs = {0: accessors.direct(out)}
    for index, own, start in zip(staged, placed, starts):
        structs[index] = own.accessor(head % width, start)
    if twin:
        structs[twin] = placed[0].twin(layouts[twin], mirror, head % width, starts[0], _SIDES_BYTES)

    digits, flat = block_digits(out, inputs, extents, shape), flat_strides(out.shape)
    grid = prod(count for _, count, _ in digits)
    fields: dict[str, Field] = {
        "turns": box.turns,
        "overhang": box.overhang,
        "top_bits": box.top_bits,
        "row_lanes": extents[0] // width,
        "halo": box.rows.halo,
        "head": head,
        "lead_mask": alignment - 1,
        "block_flat": SmallMap((n, step * flat[axis]) for axis, n, step in digits),
        "mirror_flat": SmallMap((n, step * flat[mirror[axis]]) for axis, n, step in digits),
        **bit_steps("flat", box.by_bit(box.linear(flat))),
        **bit_steps("coordinates", box.coordinates()),
        **_divided(box, out.shape, mirror, digits),
    }
    vector_bytes = max(width * max(layout.dtype.itemsize for layout in layouts), 4)
    unroll = max(min(shape.elements // width, shape.thread_bytes // vector_bytes, box.turns), 1)
    resident = (
        shape.resident if vector_bytes == 4 else min(shape.resident, policy.max_vector_box_resident)
    )
    flags = f"{rows.ragged}, {bool(pairing)}".lower()
    return Traversal(
        variant="pairs" if pairing else "bricks",
        walk=Struct(f"Boxes<{width}, {unroll}, {resident}, {flags}>", fields),
        width=width,
        accessors=structs,
        layouts=layouts,
        vector_bytes=(VECTOR, width * out.dtype.itemsize),
        grid=grid,
        threads=THREADS,
        shared_bytes=needed,
        headers=("traversals/boxes.cuh",),
        requested_shared_bytes=limit,
        filled=out.size / (grid * prod(extents)),
    )
