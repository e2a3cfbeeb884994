"""Plans traversals/boxed.cuh: where an input's runs lie in shared memory."""

from collections import Counter
from collections.abc import Sequence
from math import gcd, prod

from ..._core.device import LINE, SECTOR, VECTOR, WARP
from ..._core.layout import Layout, ceil_div, memory_order, round_up
from .. import accessors
from ..parameters import Bounds, Field, IndexMap, Struct, cpp_type
from ..policy import Policy
from .bits import MAX_TURNS, THREADS, Box, bit_steps, doublings

_BANK_BYTES, _WARP_BITS = 4, 5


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
        self.others = order[len(self.axes) :]
        self.count = prod([held[axis] for axis in self.others])


def with_halo(extents: Sequence[int], mirror: Sequence[int], halo: int) -> list[int]:
    return [n + halo if axis in (0, mirror[0]) else n for axis, n in enumerate(extents)]


def _conflicts(by_bit: Sequence[int]) -> int:
    """How many times over a warp that reads at these steps has to ask the busiest bank."""
    places = [0]
    for step in by_bit[:_WARP_BITS]:
        places += [place + step for place in places]
    words = {place // _BANK_BYTES for place in places}
    return max(Counter(word % WARP for word in words).values())


class Placed:
    """An input in shared memory. `slots` has the step there of each bit of each axis."""

    def __init__(self, layout: Layout, box: Box, mirror: Sequence[int], policy: Policy) -> None:
        self.layout, self._box, self._policy = layout, box, policy
        self._runs = runs = Runs(layout, with_halo(box.extents, mirror, box.rows.halo), policy)
        self.slots = box.linear([s * (axis in runs.axes) for axis, s in enumerate(layout.strides)])
        # Runs share no chunk. Where they may begin is set by the steps between them and the boxes.
        steps = [
            stride * (box.extents[axis] if axis in runs.axes else 1)
            for axis, stride in enumerate(layout.strides)
            if axis not in runs.axes or box.extents[axis] < layout.shape[axis]
        ]
        size = runs.bytes + VECTOR - gcd(VECTOR, layout.address + runs.low, runs.bytes, *steps)
        vector_bits, unit = box.width.bit_length() - 1, policy.box_place_bytes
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

    def _reading(self, slots: Sequence[Sequence[int]], origins_at: int) -> dict[str, Field]:
        step = slots[0][0] if slots[0] else 0
        return {
            "origins_at": origins_at,
            "step": step,
            **bit_steps("slot", self._box.by_bit(slots)),
        }

    def _arguments(self, layout: Layout, head: int) -> str:
        whole = accessors.has_aligned_vectors(layout, self._box.width, head)
        fits = self._box.width * layout.dtype.itemsize <= VECTOR
        return f"{cpp_type(layout.dtype)}, {str(whole and fits).lower()}"

    def accessor(self, head: int, origins_at: int, data_at: int) -> Struct:
        runs, box, layout = self._runs, self._box, self.layout
        chunks = 1 << (ceil_div(runs.bytes, VECTOR) - 1).bit_length()
        count = prod([box.fields[axis] for axis in runs.others])
        lanes = min(chunks, self._policy.box_run_lanes, THREADS * MAX_TURNS // count)
        lanes = max(lanes, THREADS // count)
        # The halo's bit goes last, where whole turns are skipped.
        halos = [0] if box.rows.halo and 0 in runs.others else []

        def by_run(name: str, by_axis: Sequence[Sequence[int]]) -> dict[str, Field]:
            steps = [step for axis in runs.others for step in by_axis[axis]]
            return bit_steps(
                name, doublings(0, lanes) + steps + [2 * by_axis[0][-1] for _ in halos]
            )

        fields = {
            **self._reading(self.slots, origins_at),
            "data_at": data_at,
            "side_bytes": self.bytes,
            "place_mask": self._policy.box_place_bytes - 1,
            "run_low": runs.low,
            "run_bytes": runs.bytes,
            "lanes": lanes,
            "turns": count * lanes // THREADS,
            "bounds": Bounds(*layout.bounds),
            "corner_offset": IndexMap.of(layout),
            **by_run("run_offset", box.linear(layout.strides)),
            **by_run("run_slot", self.slots),
            **by_run("run_coordinates", box.linear(box.units)),
        }
        return Struct(f"Boxed<{self._arguments(layout, head)}>", fields)

    def twin(self, layout: Layout, mirror: Sequence[int], head: int, origins_at: int) -> Struct:
        """The accessor of the same memory as it lies, which the mirror image of each box holds."""
        fields = self._reading([self.slots[axis] for axis in mirror], origins_at)
        return Struct(f"InBox<{self._arguments(layout, head)}, true>", fields)
