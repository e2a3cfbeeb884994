"""A transpose whose result takes the very bytes of its input."""

from functools import cache

from .._core.dtypes import anonymous, owned_spans
from .._core.layout import Layout, contiguous
from .._graph import formulas
from .._traversals.in_place import InPlacePermute, Move, workspace_bound
from .._traversals.iteration import Iteration
from .._traversals.launch import Launch
from .._traversals.map import plan_map
from .builder import Builder
from .plan import RESULT, Buffer, Step


def _bytes(count: int) -> Layout:
    return contiguous((count,), anonymous(1))


def _permute(builder: Builder, out: Buffer, permute: InPlacePermute) -> None:
    overflow = builder.temporary(_bytes(permute.overflow_bytes))

    @cache
    def plan(written: Layout, read: Layout) -> Launch:
        iteration = Iteration(written.shape, (written,), (read,))
        return plan_map(formulas.copy(read.dtype, read.dtype), iteration, builder.target)

    def places(move: Move) -> tuple[Buffer, Buffer]:
        memory = overflow if move.in_workspace else out
        unpacked = out.seen_as(move.unpacked, move.array_offset)
        return unpacked, memory.seen_as(move.packed, move.packed_offset)

    if permute.padded:
        # Padding moves with its parcel, and a sanitizer objects to reading what was never written.
        builder.fill(overflow, None, purpose="zero the parcels' padding")
    for unpacked, packed in map(places, permute.packing()):
        launch = plan(packed.layout, unpacked.layout)
        builder.add(Step(launch, (packed, unpacked), "pack a slab into parcels"))
    if permute.exchanges:
        aside = builder.temporary(_bytes(permute.aside_bytes))
        in_array = _bytes(permute.parcels_in_array * permute.parcel_bytes)
        memories = out.seen_as(in_array, permute.shift), overflow, aside
        for first, purpose in ((True, "set markers aside"), (False, "exchange the parcels")):
            builder.add(Step(permute.exchange(first), memories, purpose, outputs=3))
    for unpacked, packed in map(places, permute.unpacking()):
        launch = plan(unpacked.layout, packed.layout)
        builder.add(Step(launch, (unpacked, packed), "unpack a slab of the result"))


def permute_in_place(builder: Builder, out: Layout, source: Layout) -> bool:
    """Add the steps, or return False if a plain copy through a temporary will do."""
    itemsize, policy = out.dtype.itemsize, builder.target.policy
    if owned_spans(out.dtype) != [range(itemsize)]:
        return False  # the bytes between its fields must stay where they are
    array = Buffer(RESULT, out)
    copy = formulas.copy(out.dtype, out.dtype)
    step = builder.plan(copy, [array], [array._replace(layout=source)], in_place=True)
    if step.launch.traversal.variant == "pairs":
        builder.add(step)
    elif out.size * itemsize > workspace_bound(out.size * itemsize, policy):
        _permute(builder, array, InPlacePermute(out, source, policy))
    else:
        return False
    return True
