"""When a large kernel should not read its inputs through their segments."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from math import prod

from .._core.layout import coalesce
from .._graph.node import Node
from .._graph.views import indexed
from .._traversals.choice import disagrees
from .._traversals.policy import Policy
from .paths import ExtraView
from .plan import NOWHERE, Buffer


def regions_of(inputs: Iterable[Buffer], result: Node, policy: Policy) -> list[ExtraView]:
    """The parts between the seams of its pieces, along one axis; or none, if it is better whole."""
    numbers = [x.layout for x in inputs if x.slot == NOWHERE]
    if not numbers or numbers[0].size * result.dtype.itemsize < policy.min_parted_bytes:
        return []
    shape = numbers[0].shape
    axis = next(i for i in range(len(shape)) if any(x.segments[i] for x in numbers))
    row_bytes = prod(shape[axis:]) * result.dtype.itemsize
    if row_bytes < policy.linear_row_bytes:  # each launch would pass over all of the memory
        return []
    seams = [0]
    for layout in numbers:
        ends = accumulate(segment.count for segment in layout.segments_along(axis))
        seams += [end for end in ends if end not in seams]
    whole, rank = [slice(None)] * axis, len(shape)
    return [ExtraView(indexed(rank, (*whole, slice(*x))), result) for x in pairwise(sorted(seams))]


def is_read_across(source: Buffer, out: Buffer, policy: Policy) -> bool:
    """Whether it would need a tile, which takes only plain layouts."""
    if not source.layout.segments or source.layout.distinct_bytes < policy.min_guessed_bytes:
        return False
    _, walked = coalesce([out.layout, source.layout])
    return disagrees(walked, policy)
