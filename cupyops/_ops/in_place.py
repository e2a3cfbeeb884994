"""A transpose whose result takes the very bytes of its input."""

from functools import cache

from .._core.dtypes import anonymous, owned_spans
from .._core.layout import Layout, contiguous
from .._plan.copy_kernel import plan_copy, plan_fill, plan_swap
from .._plan.shuffle import Move, Shuffle, workspace_bound
from .builder import Builder
from .call import RESULT, Buffer


def _bytes(count: int) -> Layout:
    return contiguous((count,), anonymous(1))


def _shuffle(builder: Builder, out: Buffer, shuffle: Shuffle) -> None:
    overflow = builder.temporary(_bytes(shuffle.overflow_bytes))
    plan = cache(lambda written, read: plan_copy(written, read, None, builder.target))

    def places(move: Move) -> tuple[Buffer, Buffer]:
        memory = overflow if move.in_workspace else out
        unpacked = out.seen_as(move.unpacked, move.array_offset)
        return unpacked, memory.seen_as(move.packed, move.packed_offset)

    if shuffle.padded:
        # Padding moves with its parcel, and a sanitizer objects to reading what was never written.
        launch = plan_fill(overflow.layout, None, builder.target)
        builder.add(launch, overflow, None, None, purpose="zero the parcels' padding")
    for unpacked, packed in map(places, shuffle.packing()):
        launch = plan(packed.layout, unpacked.layout)
        builder.add(launch, packed, unpacked, None, purpose="pack a slab into parcels")
    if shuffle.exchanges:
        aside = builder.temporary(_bytes(shuffle.aside_bytes))
        in_array = _bytes(shuffle.parcels_in_array * shuffle.parcel_bytes)
        memories = out.seen_as(in_array, shuffle.shift), overflow, aside
        for first, purpose in ((True, "set markers aside"), (False, "exchange the parcels")):
            builder.add(shuffle.exchange(first), *memories, purpose=purpose, outputs=3)
    for unpacked, packed in map(places, shuffle.unpacking()):
        launch = plan(unpacked.layout, packed.layout)
        builder.add(launch, unpacked, packed, None, purpose="unpack a slab of the result")


def permute_in_place(builder: Builder, out: Layout, source: Layout) -> bool:
    """Add the steps, or return False if a plain copy through a temporary will do."""
    itemsize, policy = out.dtype.itemsize, builder.target.policy
    if owned_spans(out.dtype) != [range(itemsize)]:
        return False  # the bytes between its fields must stay where they are
    array = Buffer(RESULT, out)
    if launch := plan_swap(out, source, builder.target):
        builder.add(launch, array, array, None)
    elif out.size * itemsize > workspace_bound(out.size * itemsize, policy):
        _shuffle(builder, array, Shuffle(out, source, policy))
    else:
        return False
    return True
