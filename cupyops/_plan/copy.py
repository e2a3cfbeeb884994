"""Plans a strided copy, which is what a transpose is."""

from math import gcd

import numpy as np

from . import operands, tuning
from .layout import Device, Layout, simplify
from .plan import NOTHING, Plan, Traversal
from .stream import stream
from .tile import tile


def _as_words(out: Layout, source: Layout, size: int) -> list[Layout]:
    """The same bytes as anonymous words of `size`, so that all dtypes share kernels."""
    word, parts = np.dtype(f"V{size}"), out.dtype.itemsize // size
    return simplify(
        [Layout((*a.shape, parts), (*a.strides, size), word, a.address) for a in (out, source)]
    )


def _widened(layouts: list[Layout]) -> list[Layout]:
    """Fold an innermost axis that both layouts keep into wider words, which a tile moves faster."""
    out, source = layouts
    size, row_bytes = out.dtype.itemsize, out.shape[0] * out.dtype.itemsize
    if out.strides[0] != size or source.strides[0] != size:
        return layouts
    common = gcd(row_bytes, out.address, source.address, *out.strides[1:], *source.strides[1:])
    word = max([size, *(w for w in tuning.FOLDED_WORD_BYTES if common % w == 0)])
    shape, dtype = (row_bytes // word, *out.shape[1:]), np.dtype(f"V{word}")
    return simplify([Layout(shape, (word, *a.strides[1:]), dtype, a.address) for a in layouts])


def _streams_well(out: Layout, source: Layout) -> bool:
    """Whether the innermost axis stays, in rows long enough to read and write directly."""
    if out.size * out.dtype.itemsize < tuning.MIN_TILED_BYTES or source.uniform:
        return True
    width = operands.vector_width([out, source])
    head = operands.head_of(out, width)
    if head is None or source.strides[0] not in (0, source.dtype.itemsize):
        return False
    row_bytes = out.shape[0] * min(out.dtype.itemsize, source.dtype.itemsize)
    return row_bytes >= tuning.STREAMED_ROW_BYTES or source.distinct_bytes < tuning.MIN_TILED_BYTES


def copy_layouts(
    out: Layout, source: Layout, mask: Layout | None = None
) -> tuple[list[Layout], bool]:
    """The simplified layouts that a kernel should see, and whether tiles suit them."""
    raw = out.dtype == source.dtype and not mask
    if raw:
        layouts = _as_words(out, source, min(out.word_size, source.word_size))
    else:
        layouts = simplify([out, source, mask] if mask else [out, source])
    if _streams_well(*layouts[:2]):
        return layouts, False
    return _widened(layouts) if raw else layouts, True


def copy_by(traversal: Traversal) -> Plan:
    structs = [*traversal.operands, operands.EVERYWHERE][:3]
    return traversal.plan("transpose/copy.cu", "copy", [], structs)


def plan_copy(out: Layout, source: Layout, device: Device, mask: Layout | None = None) -> Plan:
    """The layouts have one shape; and aligned elements, if there is a conversion or a mask."""
    if out.size * out.dtype.itemsize == 0:
        return NOTHING
    layouts, tileable = copy_layouts(out, source, mask)
    tiles = tile(layouts, [1], device, tuning.COPY_TILE) if tileable else None
    return copy_by(tiles or stream(layouts, tuning.COPY_STREAM, specialised=[1]))
