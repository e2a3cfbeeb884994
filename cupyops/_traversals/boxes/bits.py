"""Plans traversals/bits.cuh: the numbering within a box."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from operator import mul, sub
from typing import NamedTuple

from ..._core.limits import check_limit
from ..parameters import Field

# As in bits.cuh and boxes.cuh.
LANE_BITS, _THREAD_BITS, MAX_TURNS, MAX_DIVIDED_AXES = 5, 8, 32, 4
THREADS = 1 << _THREAD_BITS
_COORDINATE_BITS = 32
_FILLER_FIELD = 8  # it counts the bits that are set, of which any one is too many


def flat_strides(shape: Sequence[int]) -> list[int]:
    """In elements, for axes that are listed innermost first."""
    return list(accumulate(shape[:-1], mul, initial=1))


def doublings(step: int, extent: int) -> list[int]:
    """What each bit of a coordinate adds."""
    return [step << bit for bit in range(extent.bit_length() - 1)]


def sums(by_bit: Sequence[int]) -> list[int]:
    """For each number that those bits can make."""
    totals = [0]
    for step in by_bit:
        totals += [total + step for total in totals]
    return totals


def bit_steps(name: str, by_bit: Sequence[int]) -> dict[str, Field]:
    """A BitSteps' fields, from at least a block's bits."""
    by_turn = sums(by_bit[_THREAD_BITS:])
    check_limit(len(by_turn), MAX_TURNS, "turns in a box")
    return {
        f"{name}.by_lane_bit": tuple(by_bit[:LANE_BITS]),
        f"{name}.by_warp": tuple(sums(by_bit[LANE_BITS:_THREAD_BITS])),
        f"{name}.by_turn": (*by_turn, *[0] * MAX_TURNS)[:MAX_TURNS],
    }


class Rows(NamedTuple):
    """How the result's rows are stored."""

    width: int  # elements to a vector
    alignment: int = 0  # if they begin anywhere: their vectors move up to a multiple of this
    halo: int = 0

    @property
    def ragged(self) -> bool:
        return self.alignment > 0


class Box:
    """Its vectors are numbered in the result's order. A small one is filled out to a block."""

    def __init__(self, shape: Sequence[int], extents: Sequence[int], rows: Rows) -> None:
        self.extents, self.rows, self.width = extents, rows, rows.width
        vectors = prod(extents) // rows.width
        self.turns, self._filler = max(vectors // THREADS, 1), max(THREADS // vectors, 1)
        # What an input's coordinates can count, and what a whole box has of that.
        self.fields = [extents[0] * (2 if rows.halo else 1), *extents[1:]]
        self.held = list(map(min, (extents[0] + rows.halo, *extents[1:]), shape))
        # An axis that can stick out has a field of bits, with one more for the carry.
        self.units, unit = [0] * len(extents), 1
        for axis, (whole, field) in enumerate(zip(shape, self.fields)):
            if (field > 1 and field != whole) or (rows.ragged and not axis):
                self.units[axis], unit = unit, unit * 2 * field
        self.overhang = sum(map(mul, self.units, map(sub, self.fields, self.held)))
        self.top_bits = sum(map(mul, self.fields, self.units))
        self._filler_unit = unit
        if self._filler > 1:
            self.overhang += (_FILLER_FIELD - 1) * unit
            self.top_bits += _FILLER_FIELD * unit
        check_limit(self.top_bits.bit_length(), _COORDINATE_BITS, "bits in a box's coordinates")

    def by_bit(self, by_axis: Sequence[Sequence[int]], filler: int = 0) -> list[int]:
        """From the steps of each axis' bits, those of a vector's number."""
        steps = [step for own in by_axis for step in own][self.width.bit_length() - 1 :]
        return steps + [filler] * (self._filler.bit_length() - 1)

    def linear(self, strides: Sequence[int]) -> list[list[int]]:
        return list(map(doublings, strides, self.extents))

    def coordinates(self) -> list[int]:
        units = [0 if self.rows.ragged else self.units[0], *self.units[1:]]
        return self.by_bit(self.linear(units), self._filler_unit)
