"""The ways to share an array's axes out among the roles of a tile.

A tile must be long in the input's memory order and in the output's. It holds some `core` axes
whole, a range `across` the input's next axes, and a range `along` the output's next axes. A range
may run over several axes, so odd extents need not shape the tile.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import prod
from typing import NamedTuple

from ..._core.device import SECTOR
from ..._core.layout import Layout, Shape, memory_order
from ..policy import Policy


class Cut(NamedTuple):
    in_run: Shape  # the core axes that a run of input memory spans
    in_row: Shape  # the core axes that a row of output memory spans
    across: Shape
    along: Shape
    shared: bool  # `along` continues the runs as well as the rows; there is then no `across`

    @property
    def core(self) -> Shape:
        return tuple(sorted({*self.in_run, *self.in_row}))

    @property
    def core_rows(self) -> Shape:
        return tuple([axis for axis in self.in_run if axis not in self.in_row])

    @property
    def core_runs(self) -> Shape:
        return tuple([axis for axis in self.in_row if axis not in self.in_run])


def extent(layout: Layout, axes: Shape) -> int:
    return prod([layout.shape[axis] for axis in axes])


def _nested(layout: Layout, axes: Shape) -> Shape:
    """The leading `axes` that together step evenly through memory."""
    for count, (inner, outer) in enumerate(pairwise(axes), 1):
        if layout.strides[outer] != layout.shape[inner] * layout.strides[inner]:
            return axes[:count]
    return axes


def near_axes(source: Layout, waste: float) -> Shape:
    """The input's innermost axes, for as long as their gaps are cheaper read than skipped."""
    axes: list[int] = []
    span = source.dtype.itemsize
    for axis in memory_order(source):
        stride = abs(source.strides[axis])
        if stride - span > (max(2 * SECTOR, waste * span) if axes else SECTOR - span):
            break
        axes.append(axis)
        span += (source.shape[axis] - 1) * stride
    return tuple(axes)


def _split(axes: Shape, taken: set[int]) -> tuple[Shape, Shape]:
    """The leading axes that are taken, and the free ones that follow."""
    start = next((i for i, axis in enumerate(axes) if axis not in taken), len(axes))
    end = next((i for i in range(start, len(axes)) if axes[i] in taken), len(axes))
    return axes[:start], axes[start:end]


def _long_enough(layout: Layout, axes: Shape, length: int) -> Shape:
    for count, axis in enumerate(axes):
        if count and abs(layout.strides[axis]) >= length:
            return axes[:count]
    return axes


def writing_axes(out: Layout) -> Shape:
    """The output's innermost axes, for as long as they step evenly."""
    return _nested(out, tuple(range(len(out.shape))))


def cuts_round(
    core: set[int], out: Layout, source: Layout, reading: Shape, writing: Shape, policy: Policy
) -> Iterator[Cut]:
    """The cuts that hold `core` whole, which is some leading axes of `reading` and of `writing`."""
    (in_run, across), (in_row, along) = _split(reading, core), _split(writing, core)
    if across and along and across[0] == along[0]:
        yield Cut(in_run, in_row, (), along[:1], True)
        return
    # Where both ranges want an axis, either may have it.
    across = _long_enough(source, _nested(source, across), policy.long_run_bytes)
    along = _long_enough(out, along, policy.long_row_bytes)
    stops = [i for i, axis in enumerate(across) if axis in along]
    for count in [*stops, len(across)]:
        lost, kept = _split(along, set(across[:count]))
        if not lost:
            yield Cut(in_run, in_row, across[:count], kept, False)


def cuts(out: Layout, source: Layout, max_elements: int, policy: Policy) -> list[Cut]:
    """Every cut of two coalesced layouts whose core fits in `max_elements`."""
    writing = writing_axes(out)
    found: set[Cut] = set()
    for reading in {near_axes(source, waste) for waste in (0, policy.max_gap)} - {()}:
        cores = {
            frozenset((*reading[:read_count], *writing[:write_count]))
            for read_count in range(len(reading) + 1)
            for write_count in range(len(writing) + 1)
        }
        for core in cores:
            if extent(out, tuple(core)) <= max_elements:
                found.update(cuts_round(set(core), out, source, reading, writing, policy))
    return sorted(found)
