"""Picks, for an array read straight from global memory, its struct in common/accessors.cuh."""

from collections.abc import Sequence
from enum import IntEnum

from .._core.device import VECTOR
from .._core.dtypes import DType, cpp_type
from .._core.layout import Layout, merged
from . import segments
from .iteration import Reduced
from .parameters import Bounds, Divisor, Field, IndexMap, Struct


class _Regime(IntEnum):
    ALIGNED_ROWS = 0
    WHOLE_ROWS = 1  # no vector spans two rows
    LONG_ROWS = 2  # none spans three
    SHORT_ROWS = 3


def vector_width(layouts: Sequence[Layout]) -> int:
    """Elements to a vector: the widest array fills 16 bytes."""
    return VECTOR // max(layout.dtype.itemsize for layout in layouts if not layout.uniform)


def is_dense(layout: Layout) -> bool:
    itemsize = layout.dtype.itemsize
    return layout.strides[0] == itemsize and merged(layout).strides == (itemsize,)


def _rows_are_whole(rows: Layout, width: int, head: int | None) -> bool:
    """Whether no vector spans two rows."""
    return len(rows.shape) == 1 or (head == 0 and rows.shape[0] % width == 0)


def has_aligned_vectors(layout: Layout, width: int, head: int | None) -> bool:
    itemsize = layout.dtype.itemsize
    if head is None or layout.strides[0] != itemsize:
        return False
    rows = merged(layout)
    if not _rows_are_whole(rows, width, head):
        return False
    offsets = (layout.address + head * itemsize, *rows.strides[1:])
    return all(offset % min(width * itemsize, VECTOR) == 0 for offset in offsets)


def head_of(out: Layout, width: int) -> int | None:
    """Elements before the first aligned vector; None if that differs from row to row."""
    if not is_dense(out):
        return 0 if width == 1 or has_aligned_vectors(out, width, 0) else None
    return -(out.address // out.dtype.itemsize) % width


def scalar(dtype: DType) -> Struct:
    return Struct(f"Scalar<{cpp_type(dtype)}>")


def single(dtype: DType) -> Struct:
    return Struct(f"Single<{cpp_type(dtype)}>")


def mapped(layout: Layout) -> Struct:
    if not layout.is_plain:
        return segments.accessor(layout)
    return Struct(f"Rows<{cpp_type(layout.dtype)}>", {"map": IndexMap.of(layout)})


def direct(out: Layout) -> Struct:
    return Struct(f"Dense<{cpp_type(out.dtype)}>") if is_dense(out) else mapped(out)


def output(layout: Layout, width: int, head: int | None) -> Struct:
    """For one other than the output that the traversal follows."""
    fits = width * layout.dtype.itemsize <= VECTOR
    if width == 1 or (fits and has_aligned_vectors(layout, width, head)):
        return direct(layout)
    return Struct(f"Scattered<{cpp_type(layout.dtype)}>", {"map": IndexMap.of(layout)})


def reduced(output: Reduced, rank: int) -> Struct:
    if output.by != "any" or len(output.axes) != rank:
        raise NotImplementedError("the only reduction in a map is `any`, over every axis")
    return Struct("Any")


def source(layout: Layout, width: int, head: int | None, *, specialise: bool) -> Struct:
    """`specialise` lets the alignment of rows pick the kernel, at the price of more kernels."""
    if not layout.is_plain:
        return segments.accessor(layout)
    element, rows = cpp_type(layout.dtype), merged(layout)
    if layout.uniform:
        return single(layout.dtype)
    if width == 1:
        return direct(layout)
    aligned = has_aligned_vectors(layout, width, head)
    if aligned and (specialise or len(rows.shape) == 1):
        return direct(layout)
    length, step = rows.shape[0], rows.strides[0]
    if aligned:
        regime = _Regime.ALIGNED_ROWS
    elif _rows_are_whole(rows, width, head):
        if specialise and step == 0:
            return Struct(f"Repeated<{element}>", {"map": IndexMap.of(rows)})
        regime = _Regime.WHOLE_ROWS
    else:
        regime = _Regime.LONG_ROWS if length >= width else _Regime.SHORT_ROWS
    fields: dict[str, Field] = {
        "map": IndexMap.of(rows),
        "regime": regime,
        "row_length": length,
        "by_row_length": Divisor(length),
        "step": step,
        "bounds": Bounds(*layout.bounds),
    }
    return Struct(f"Strided<{element}>", fields)
