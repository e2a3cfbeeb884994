"""What a kernel walks over: its operands, broadcast to one shape."""

from typing import NamedTuple

from .._core.dtypes import anonymous
from .._core.layout import Layout, Shape, coalesce, contiguous

IMAGINED = -1  # in place of an operand's number, for an array that only sets the order of a walk


class Reduced(NamedTuple):
    """An output that combines the elements along some axes."""

    by: str
    axes: Shape


class Iteration(NamedTuple):
    shape: Shape
    outputs: tuple[Layout | Reduced, ...]  # the first that is a Layout sets the order of the walk
    inputs: tuple[Layout | None, ...]  # None is a scalar that travels with the launch
    mask: Layout | None = None
    leading: int | None = None  # the count of elements in C order, if not all are wanted
    twin: int | None = None  # an input that is the first one's memory, in the order that it lies
    in_place: bool = False  # whether the first output is that memory too

    @property
    def operands(self) -> tuple[Layout | Reduced | None, ...]:
        """In the order that the kernel takes them."""
        return (*self.outputs, *self.inputs, *([self.mask] if self.mask else []))

    @property
    def only_reduces(self) -> bool:
        return not any(isinstance(output, Layout) for output in self.outputs)

    def coalesced(self) -> dict[int, Layout]:
        """By operand, each array with its axes merged. The first is the one to follow.

        If no array is written, that is an IMAGINED one.
        """
        arrays = {i: x for i, x in enumerate(self.operands) if isinstance(x, Layout)}
        if self.only_reduces:
            first = next(iter(arrays.values()))
            if self.leading is None:  # `any` needs no order, nor an element twice
                axes = range(len(self.shape))
                moving = [axis for axis in axes if any(a.strides[axis] for a in arrays.values())]
                moving.sort(key=lambda axis: -abs(first.strides[axis]))
                arrays = {i: layout.take(moving) for i, layout in arrays.items()}
                first = first.take(moving)
            arrays = {IMAGINED: contiguous(first.shape, anonymous(first.dtype.itemsize))} | arrays
        layouts = coalesce(list(arrays.values()), keep_order=self.leading is not None)
        return dict(zip(arrays, layouts))
