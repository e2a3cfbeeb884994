"""Plans common/bits.cuh: the numbering of a brick's elements."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import prod
from operator import add, mul
from typing import TypeAlias

from .parameters import Field, SmallMap

# As in bits.cuh.
_THREAD_BITS, _MAX_TURNS = 8, 32
THREADS = 1 << _THREAD_BITS
MAX_NUMBERS = THREADS * _MAX_TURNS

Digit: TypeAlias = tuple[int, int, int]  # of a block's number: an axis, a count, a step along it


def flat_strides(shape: Sequence[int]) -> list[int]:
    """In elements, for axes that are listed innermost first."""
    return list(accumulate(shape[:-1], mul, initial=1))


def bit_steps(
    name: str, by_bit: Sequence[int], combine: Callable[[int, int], int] = add
) -> dict[str, Field]:
    """A BitSteps' fields."""
    by_turn = [0]
    for step in by_bit[_THREAD_BITS:]:
        by_turn += [combine(total, step) for total in by_turn]
    by_turn += [0] * (_MAX_TURNS - len(by_turn))
    return {f"{name}.by_bit": tuple(by_bit[:_THREAD_BITS]), f"{name}.by_turn": tuple(by_turn)}


class Box:
    """A brick's axes: the array's, and a last that fills a small brick out to a whole block."""

    def __init__(
        self, shape: Sequence[int], extents: Sequence[int], seams: Sequence[int], width: int = 1
    ) -> None:
        """A thread takes `width` elements in a turn."""
        self._shape, self._seams = shape, seams
        self._extents = [*extents, max(THREADS * width // prod(extents), 1)]
        self.size, self.ranks = prod(self._extents), flat_strides(self._extents)
        self.turns = self.size // (THREADS * width)
        # An axis that can stick out has a field of bits, with one more for the carry.
        overhangs = [max(n - whole, 0) for n, whole in zip(self._extents, (*shape, 1))]
        self.units, unit = [0] * len(self._extents), 1
        for axis, extent in enumerate(self._extents):
            if overhangs[axis] or axis in seams:
                self.units[axis], unit = unit, unit * 2 * extent
        self.overhang = sum(map(mul, overhangs, self.units))
        self.top_bits = sum(map(mul, self._extents, self.units))

    def by_bit(self, steps: Sequence[int], order: Iterable[int] = ()) -> list[int]:
        """From each axis' step, that of each bit of a number which counts them in `order`."""
        axes = dict.fromkeys([*order, *range(len(self._extents))])
        bits = [(axis, bit) for axis in axes for bit in range(self._extents[axis].bit_length() - 1)]
        return [(*steps, 0)[axis] << bit for axis, bit in bits]

    def seam_fields(self, digits: Sequence[Digit], room: int) -> dict[str, Field]:
        """For an array of that many Seams."""
        fields: dict[str, Field] = {}
        for number in range(room):
            seam = self._seams[number] if number < len(self._seams) else None
            last, extent, unit = 0, 0, 0
            if seam is not None:
                extent, unit = self._extents[seam], self.units[seam]
                last = self._shape[seam] - extent
            starts = SmallMap((count, step * (axis == seam)) for axis, count, step in digits)
            own = {"last_whole_start": last, "brick_extent": extent, "field_unit": unit}
            fields |= {f"seams[{number}].{name}": value for name, value in own.items()}
            fields[f"seams[{number}].block_start"] = starts
        return fields
