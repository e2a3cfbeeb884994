"""Permutations, broadcasting, the result's layout, and what `out` must be."""

import operator
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from math import prod
from typing import Any

import numpy as np

from ..dtypes import DType
from ..layout import Layout, Shape, coalesce, contiguous, dense_like

MAX_BYTES = 2**42  # past any GPU's memory, and within a grid's reach


def as_indices(axes: Any) -> Shape:
    try:
        return tuple(map(operator.index, axes))
    except TypeError:
        if isinstance(axes, (int, np.integer)):
            return (int(axes),)
        raise TypeError(f"axes must be a sequence of integers, not {axes!r}") from None


def permutation(axes: Shape | None, shape: Shape) -> Shape:
    rank = len(shape)
    if axes is None:
        return tuple(reversed(range(rank)))
    order = tuple([axis + rank if axis < 0 else axis for axis in axes])
    if sorted(order) == list(range(rank)):
        return order
    context = f"permutation {axes} for an array of shape {shape}"
    if len(axes) != rank:
        raise ValueError(f"axes don't match array: {context}")
    for axis in axes:
        if not -rank <= axis < rank:
            raise np.exceptions.AxisError(axis, rank, context)
    raise ValueError(f"repeated axis in transpose: {context}")


def broadcast(shapes: Sequence[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if not result or shape == result:
            result = shape
            continue
        pairs = [*zip_longest(reversed(result), reversed(shape), fillvalue=1)]
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            listed = " ".join(map(str, shapes))
            raise ValueError(f"operands could not be broadcast together with shapes {listed}")
        result = tuple([b if a == 1 else a for a, b in reversed(pairs)])
    return result


def check_size(shape: Shape, dtype: DType) -> None:
    if prod(shape) * dtype.itemsize > MAX_BYTES:
        raise ValueError(f"array is too big: shape {shape} of {dtype} is over the limit of 4 TiB")


def check_out(out: Layout, shape: Shape) -> None:
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.size and any(n > 1 and not stride for n, stride in zip(out.shape, out.strides)):
        raise ValueError(f"out is a broadcast view (strides {out.strides}), so it is read-only")


def is_contiguous(layout: Layout, order: str) -> bool:
    """NumPy's flag for the order "C" or "F"."""
    ordered = layout.reversed() if order == "F" else layout
    ideal = contiguous(ordered.shape, ordered.dtype).strides
    matches = (n == 1 or a == b for n, a, b in zip(ordered.shape, ordered.strides, ideal))
    return not layout.size or all(matches)


def _kept_order(inputs: Sequence[Layout], rank: int) -> list[int]:
    """order="K": an axis moves inward only where every operand with an opinion agrees."""
    order: list[int] = []
    for axis in reversed(range(rank)):
        place = len(order)
        for index in reversed(range(len(order))):
            pairs = [(a.strides[axis], a.strides[order[index]]) for a in inputs]
            votes = [abs(own) < abs(other) for own, other in pairs if own and other]
            if not all(votes):
                break
            if votes:
                place = index
        order.insert(place, axis)
    return order


def order_letter(order: Any) -> str:
    letter = "K" if order is None else str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A' or 'K', not {order!r}")
    return letter


def result_order(shape: Shape, inputs: Sequence[Layout], order: str) -> Sequence[int]:
    """The axes of a NumPy ufunc's new result, innermost first."""
    axes = range(len(shape))
    if order == "K":
        return _kept_order([layout.broadcast_to(shape) for layout in inputs], len(shape))
    fortran = order == "F" or (order == "A" and all(is_contiguous(a, "F") for a in inputs))
    return axes if fortran else axes[::-1]


def result_layout(shape: Shape, dtype: DType, inputs: Sequence[Layout], order: str) -> Layout:
    check_size(shape, dtype)
    return contiguous(shape, dtype, result_order(shape, inputs, order))


def copy_layout(source: Layout, order: str, dtype: DType) -> Layout:
    """The layout of ``source.astype(dtype, order)``."""
    if order == "K":
        check_size(source.shape, dtype)
        return dense_like(source._replace(dtype=dtype))
    return result_layout(source.shape, dtype, [source], order)


def reshape_copies(source: Layout, arguments: tuple[Any, ...], fortran: bool) -> bool:
    """Whether ``source.reshape(*arguments)`` has a new axis that straddles a jump in memory."""
    # NumPy resolves the -1 and raises for a wrong size; elements of no bytes cost nothing.
    wanted = np.empty(source.shape, np.dtype([])).reshape(*arguments).shape
    if fortran:
        source, wanted = source.reversed(), wanted[::-1]
    jumps = accumulate(coalesce([source], keep_order=True)[0].shape, operator.mul)
    return source.size > 1 and not set(jumps) <= set(accumulate(reversed(wanted), operator.mul))


def behind_batch(axes: Sequence[int], batch_axis: int) -> Shape:
    """A permutation of samples as one of their batch, which it puts first."""
    return batch_axis, *(axis + 1 if axis >= batch_axis else axis for axis in axes)


def inverse(axes: Sequence[int]) -> Shape:
    """The permutation that undoes `axes`."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))
