"""Plans any permutation in place, in three passes and a bounded workspace.

The array is cut into equal boxes, *parcels*, which are thin in the input's outer axes and in the
result's. So either array, cut into slabs, holds whole parcels in each.

1. Each slab, last first, is packed into its parcels, one shift further on in memory. The shift is
   as long as a slab, so that nothing unread is written over.
2. The parcels are exchanged, from the input's order into the result's.
3. Each slab of the result, first first, is unpacked from its parcels, one shift back.

The parcels that the shift and their padding push past the array's end lie in the workspace.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from .._core.device import LINE, VECTOR, WARP
from .._core.dtypes import anonymous
from .._core.layout import Layout, ceil_div, coalesce, contiguous, memory_order, round_up
from .copies import as_words
from .launch import Launch, Traversal, launch_of
from .parameters import Divisor, Field, IndexMap, Struct
from .policy import Policy

Ranges = list[range]  # one for each axis


class Move(NamedTuple):
    """A box's place in the array and in its parcels. Each begins so many bytes into its memory."""

    unpacked: Layout
    array_offset: int
    packed: Layout
    packed_offset: int
    in_workspace: bool  # whether the parcels are, or are in the array


def workspace_bound(array_bytes: int, policy: Policy) -> int:
    return max(policy.in_place_bytes, int(array_bytes * policy.in_place_share))


def _thin(extents: list[int], order: Sequence[int], most: int) -> None:
    """Cut the outer axes of `order` until a box of `extents` has at most that many elements."""
    for axis in order:
        inner = prod(extents) // extents[axis]
        extents[axis] = min(max(most // inner, 1), extents[axis])


def _ranges(start: int, stop: int, counts: Sequence[int]) -> Iterator[Ranges]:
    """Boxes that together hold the places from `start` to `stop` of a C-ordered grid."""
    while start < stop:
        sizes = [prod(counts[axis + 1 :]) for axis in range(len(counts))]
        axis = next(a for a, size in enumerate(sizes) if start % size == 0 and start + size <= stop)
        corner = [start // size % count for size, count in zip(sizes, counts)]
        steps = min((stop - start) // sizes[axis], counts[axis] - corner[axis])
        fixed = [range(index, index + 1) for index in corner[:axis]]
        yield [*fixed, range(corner[axis], corner[axis] + steps), *map(range, counts[axis + 1 :])]
        start += steps * sizes[axis]


class InPlacePermute:
    """For an `out` and a `source` that are dense over the same bytes."""

    def __init__(self, out: Layout, source: Layout, policy: Policy) -> None:
        self._out, self._source = out, source = coalesce(as_words(out, source, None))
        self._policy, itemsize = policy, out.dtype.itemsize
        array_bytes = out.size * itemsize
        bound = workspace_bound(array_bytes, policy)
        self._slab_elements = max(int(bound * policy.shift_share) // itemsize, 1)
        padding = policy.padding_share * bound / array_bytes
        self._extents = self._parcel_extents(int(bound * policy.parcel_share) // itemsize, padding)
        self._counts = [ceil_div(whole, n) for whole, n in zip(out.shape, self._extents)]
        self.parcel_count, held = prod(self._counts), prod(self._extents) * itemsize

        # Parcels begin on cache lines if the padding allows, and else on the widest word that does.
        units = (unit for unit in (LINE, VECTOR, 8, 4, 2, 1) if unit >= itemsize)
        unit = next(u for u in units if round_up(held, u) - held <= padding * held)
        self.parcel_bytes, self.word_bytes = round_up(held, unit), min(unit, VECTOR)
        self.shift = round_up(self._slab_elements * itemsize + out.address, unit) - out.address
        self.padded = self.parcel_count * self.parcel_bytes > array_bytes
        self.parcels_in_array = max((array_bytes - self.shift) // self.parcel_bytes, 0)
        self.overflow_bytes = (self.parcel_count - self.parcels_in_array) * self.parcel_bytes
        markers = max((bound - self.overflow_bytes - 2 * LINE) // self.parcel_bytes, 1)
        self.spacing = max(ceil_div(self.parcel_count, markers), policy.min_marker_spacing)
        self.aside_bytes = ceil_div(self.parcel_count, self.spacing) * self.parcel_bytes

        # For each place in the result's order, innermost first: the parcel that belongs there.
        numbers = contiguous(tuple(self._counts), anonymous(1), memory_order(source))
        self.source_of = IndexMap.of(numbers)

    def _parcel_extents(self, most: int, padding: float) -> list[int]:
        shape, slabs = self._out.shape, []
        for layout in (self._source, self._out):
            slabs.append(list(shape))
            _thin(slabs[-1], memory_order(layout)[::-1], self._slab_elements)
        extents = list(map(min, *slabs))
        _thin(extents, memory_order(self._source)[::-1], most)
        for axis, whole in enumerate(shape):
            sizes = range(extents[axis], 0, -1)
            extents[axis] = next(n for n in sizes if round_up(whole, n) <= whole * (1 + padding))
        return extents

    @property
    def exchanges(self) -> bool:
        """Whether any parcel changes its place. In a batch of small arrays, none does."""
        return bool(self.source_of.terms) or self.source_of.unit_weight > 1

    def _slabs(self, order: Sequence[int]) -> Iterator[range]:
        """The parcels of each slab of the array whose axes, outermost first, are `order`."""
        shape = self._out.shape
        inner = [prod(shape[a] for a in order[depth + 1 :]) for depth in range(len(order))]
        depth = next(d for d, size in enumerate(inner) if size <= self._slab_elements)
        steps = self._slab_elements // (inner[depth] * self._extents[order[depth]])
        in_step = prod(self._counts[axis] for axis in order[depth + 1 :])
        count = self._counts[order[depth]]
        steps = ceil_div(count, ceil_div(count, steps))  # evenly
        for first in range(0, self.parcel_count, count * in_step):
            for step in range(0, count, steps):
                yield range(first + step * in_step, first + min(step + steps, count) * in_step)

    def _move(
        self, layout: Layout, order: Sequence[int], box: dict[int, tuple[range, int]]
    ) -> Move:
        """`box` has for each axis a range of parcels, and the extent that each of them fills."""
        axes = range(len(order))
        between = contiguous(tuple(self._counts), anonymous(1), order[::-1]).strides
        within = contiguous(tuple(self._extents), layout.dtype, memory_order(self._source)).strides
        shape = (*(len(box[axis][0]) for axis in axes), *(box[axis][1] for axis in axes))
        steps = [n * stride for n, stride in zip(self._extents, layout.strides)]
        array_offset = sum(box[axis][0].start * steps[axis] for axis in axes)
        parcel = sum(box[axis][0].start * between[axis] for axis in axes)
        in_workspace = parcel >= self.parcels_in_array
        start = -self.parcels_in_array * self.parcel_bytes if in_workspace else self.shift
        packed_strides = (*(n * self.parcel_bytes for n in between), *within)
        both = (*steps, *layout.strides), packed_strides
        unpacked, packed = coalesce([Layout(shape, strides, layout.dtype) for strides in both])
        packed_offset = start + parcel * self.parcel_bytes
        return Move(unpacked, array_offset, packed, packed_offset, in_workspace)

    def _split_at_padding(self, axis: int, parcels: range) -> list[tuple[range, int]]:
        whole, left = divmod(self._out.shape[axis], self._extents[axis])
        full = range(parcels.start, min(parcels.stop, whole))
        parts = (full, self._extents[axis]), (range(whole, parcels.stop), left)
        return [part for part in parts if part[0]]

    def _moves(self, layout: Layout) -> Iterator[Move]:
        """Slab by slab, in the order of memory."""
        order = memory_order(layout)[::-1]
        counts = [self._counts[axis] for axis in order]
        for slab in self._slabs(order):
            border = min(max(self.parcels_in_array, slab.start), slab.stop)
            for start, stop in ((slab.start, border), (border, slab.stop)):
                for ranges in _ranges(start, stop, counts):
                    for parts in product(*map(self._split_at_padding, order, ranges)):
                        yield self._move(layout, order, dict(zip(order, parts)))

    def packing(self) -> list[Move]:
        return list(self._moves(self._source))[::-1]

    def unpacking(self) -> list[Move]:
        return list(self._moves(self._out))

    def exchange(self, setting_aside: bool) -> Launch:
        """One of the second pass's two launches."""
        unroll, most = self._policy.exchange_linear[:2]
        words = self.parcel_bytes // self.word_bytes
        slices = ceil_div(words, unroll * most)
        threads = round_up(ceil_div(words, unroll * slices), WARP)
        markers = ceil_div(self.parcel_count, self.spacing)
        fields: dict[str, Field] = {
            "parcel_count": self.parcel_count,
            "parcel_bytes": self.parcel_bytes,
            "parcels_in_array": self.parcels_in_array,
            "spacing": self.spacing,
            "by_spacing": Divisor(self.spacing),
            "slices": slices,
            "by_slices": Divisor(slices),
            "source_of": self.source_of,
        }
        parcels = markers if setting_aside else self.parcel_count
        moved = contiguous((parcels, self.parcel_bytes), anonymous(1)).reversed()
        traversal = Traversal(
            variant="exchange",
            walk=Struct("Exchange", fields),
            width=1,
            accessors={},
            layouts=(moved, moved),
            vector_bytes=(self.word_bytes, self.word_bytes),
            grid=slices * (markers if setting_aside else markers + self.parcel_count),
            threads=threads,
        )
        leading = str(setting_aside).lower(), f"Raw<{self.word_bytes}>", str(unroll)
        return launch_of(traversal, "exchange.cu", "exchange", leading, {})
