"""Plans traversals/boxed.cuh: where an input's runs lie in shared memory."""

from collections import Counter
from collections.abc import Sequence
from math import gcd, prod

from ..._core.device import LINE, SECTOR, VECTOR, WARP
from ..._core.dtypes import cpp_type
from ..._core.layout import Layout, ceil_div, memory_order, power_of_two_within, round_up
from .. import accessors
from ..parameters import Bounds, Field, IndexMap, Struct
from ..policy import Policy
from .bits import LANE_BITS, MAX_TURNS, THREADS, Box, bit_steps, doublings, sums

_BANK_BYTES = 4
# In shared memory, before an input's runs: a Located for each side, and a slot for each thread.
LOCATED_BYTES, SLOTS_BYTES = 32, 4 * THREADS


class Runs:
    """The stretches of an input's memory that a box loads, with any small gaps in them."""

    def __init__(self, layout: Layout, held: Sequence[int], policy: Policy) -> None:
        self.bytes, self.low, order = layout.dtype.itemsize, 0, memory_order(layout)
        self.axes: list[int] = []
        for axis in order:
            stride, whole = layout.strides[axis], layout.shape[axis]
            if abs(stride) > max(2 * self.bytes, VECTOR):
                break
            if axis == 0 and self.bytes >= policy.min_padded_run_bytes:
                break  # neighbouring threads read along it, so it has to be free for padding
            reach = (min(held[axis], whole) - 1) * stride
            self.bytes, self.low = self.bytes + abs(reach), self.low + min(reach, 0)
            self.axes.append(axis)
            if held[axis] < whole:
                break
        self.others = sorted(order[len(self.axes) :], key=lambda axis: axis == 0)  # a halo is last
        self.count = prod([held[axis] for axis in self.others])


def with_halo(extents: Sequence[int], mirror: Sequence[int], halo: int) -> list[int]:
    return [n + halo if axis in (0, mirror[0]) else n for axis, n in enumerate(extents)]


def _conflicts(by_bit: Sequence[int]) -> int:
    """How many times over a warp that reads at these steps has to ask the busiest bank."""
    words = {place // _BANK_BYTES for place in sums(by_bit[:LANE_BITS])}
    return max(Counter(word % WARP for word in words).values())


class Placed:
    """An input in shared memory. `slots` has the step there of each bit of each axis."""

    def __init__(
        self, layout: Layout, box: Box, mirror: Sequence[int], unit: int, policy: Policy
    ) -> None:
        """Each run keeps its place within `unit` bytes."""
        self.layout, self._box, self._unit = layout, box, unit
        self._runs = runs = Runs(layout, with_halo(box.extents, mirror, box.rows.halo), policy)
        self.slots = box.linear([s * (axis in runs.axes) for axis, s in enumerate(layout.strides)])
        # Runs share no chunk. Where they may begin is set by the steps between them and the boxes.
        steps = [
            stride * (box.extents[axis] if axis in runs.axes else 1)
            for axis, stride in enumerate(layout.strides)
            if axis not in runs.axes or box.extents[axis] < layout.shape[axis]
        ]
        most_skipped = VECTOR - gcd(VECTOR, layout.address + runs.low, *steps)
        self._chunks = ceil_div(most_skipped + runs.bytes, VECTOR)
        size = runs.bytes + VECTOR - gcd(VECTOR, most_skipped, runs.bytes)
        vector_bits = box.width.bit_length() - 1
        for axis in sorted(runs.others):
            bits = range(len(self.slots[axis]))
            # Each vector of an aligned row can be padded apart from the last.
            parts = [bits] if axis or box.rows.ragged else [bits[:vector_bits], bits[vector_bits:]]
            for part in filter(None, parts):
                least = size + ((layout.strides[axis] << part.start) - size) % unit
                most = least + min(max(int(size * policy.max_box_padding), unit), LINE - unit)
                size += self._place(axis, part, range(least, most + 1, unit))
        self.bytes = round_up(size + unit + VECTOR, SECTOR)

    def _place(self, axis: int, bits: range, pitches: range) -> int:
        """Give those bits the pitch with the fewest conflicts so far. Returns the bytes it adds."""

        def conflicts_with(pitch: int) -> int:
            self.slots[axis][bits.start : bits.stop] = doublings(pitch, 1 << len(bits))
            return _conflicts(self._box.by_bit(self.slots))

        in_a_warp = prod(self._box.extents[:axis]) < WARP * self._box.width
        pitch = min(pitches, key=conflicts_with) if in_a_warp else pitches[0]
        self.slots[axis][bits.start : bits.stop] = doublings(pitch, 1 << len(bits))
        return pitch * ((1 << len(bits)) - 1 + (0 if axis else self._box.rows.halo))

    def _reading(
        self, slots: Sequence[Sequence[int]], located_at: int, own_slots_at: int
    ) -> dict[str, Field]:
        step = slots[0][0] if slots[0] else 0
        return {
            "located_at": located_at,
            "own_slots_at": own_slots_at,
            "step": step,
            **bit_steps("slot", self._box.by_bit(slots)),
        }

    def _arguments(self, layout: Layout, head: int) -> str:
        whole = accessors.has_aligned_vectors(layout, self._box.width, head)
        fits = self._box.width * layout.dtype.itemsize <= VECTOR
        return f"{cpp_type(layout.dtype)}, {str(whole and fits).lower()}"

    def accessor(self, head: int, located_at: int) -> Struct:
        runs, box, layout = self._runs, self._box, self.layout
        # All that a run is sure to have, unless that would leave many idle.
        lanes = min(power_of_two_within(3 * ceil_div(runs.bytes, VECTOR) // 2), THREADS)
        numbered = prod([box.fields[axis] for axis in runs.others])
        lanes = max(min(lanes, THREADS * MAX_TURNS // numbered), THREADS // numbered)
        halos = [0] if box.rows.halo and 0 in runs.others else []

        def by_run(name: str, by_axis: Sequence[Sequence[int]]) -> dict[str, Field]:
            steps = [step for axis in runs.others for step in by_axis[axis]]
            return bit_steps(
                name, doublings(0, lanes) + steps + [2 * by_axis[0][-1] for _ in halos]
            )

        (low, high), reaches = (
            layout.bounds,
            [(box.held[a] - 1) * layout.strides[a] for a in runs.others],
        )
        below, above = [r for r in reaches if r < 0], [r for r in reaches if r > 0]
        fields = {
            **self._reading(self.slots, located_at, located_at + LOCATED_BYTES),
            "data_at": located_at + LOCATED_BYTES + SLOTS_BYTES,
            "side_bytes": self.bytes,
            "place_mask": self._unit - 1,
            "run_low": runs.low,
            "run_bytes": runs.bytes,
            "lanes": lanes,
            "turns": ceil_div(runs.count * lanes, THREADS),
            "chunks": self._chunks,
            "bounds": Bounds(*layout.bounds),
            "interior": Bounds(low + VECTOR - sum(below), high - VECTOR - runs.bytes - sum(above)),
            "corner_offset": IndexMap.of(layout),
            **by_run("run_offset", box.linear(layout.strides)),
            **by_run("run_slot", self.slots),
            **by_run("run_coordinates", box.linear(box.units)),
        }
        return Struct(f"Boxed<{self._arguments(layout, head)}>", fields)

    def twin(
        self, layout: Layout, mirror: Sequence[int], head: int, located_at: int, own_slots_at: int
    ) -> Struct:
        """The accessor of the same memory as it lies, which the mirror image of each box holds."""
        fields = self._reading([self.slots[axis] for axis in mirror], located_at, own_slots_at)
        return Struct(f"InBox<{self._arguments(layout, head)}, true>", fields)
