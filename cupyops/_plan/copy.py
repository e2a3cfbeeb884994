"""Plans a strided copy, which is what a transpose is."""

import numpy as np

from . import operands, tuning
from .layout import Device, Layout, simplify
from .plan import NOTHING, Plan
from .stream import stream
from .tile import tile


def _as_words(out: Layout, source: Layout, size: int) -> list[Layout]:
    """The same bytes as anonymous words of `size`, so that all dtypes share kernels."""
    word, parts = np.dtype(f"V{size}"), out.dtype.itemsize // size
    return simplify(
        [Layout((*a.shape, parts), (*a.strides, size), word, a.address) for a in (out, source)]
    )


def _widened(out: Layout, source: Layout) -> list[Layout]:
    """Fold an innermost axis that both keep into wider words."""
    size = out.dtype.itemsize
    if out.strides[0] == source.strides[0] == size:
        row = np.dtype(f"V{min(out.shape[0] * size & -out.shape[0] * size, 16)}")
        rows = [Layout(a.shape[1:], a.strides[1:], row, a.address) for a in (out, source)]
        fitting = min(a.word_size for a in rows)
        word = max((w for w in tuning.FOLDED_WORD_BYTES if size < w <= fitting), default=0)
        if word:
            shape, dtype = (out.shape[0] * size // word, *out.shape[1:]), np.dtype(f"V{word}")
            return simplify(
                [Layout(shape, (word, *a.strides[1:]), dtype, a.address) for a in (out, source)]
            )
    return [out, source]


def _streams_well(out: Layout, source: Layout) -> bool:
    """Whether the innermost axis stays, in rows long enough to read and write directly."""
    if out.size * out.dtype.itemsize < tuning.MIN_TILED_BYTES or source.uniform:
        return True
    width = operands.vector_width([out, source])
    if source.strides[0] not in (0, source.dtype.itemsize):
        return False
    head = operands.head_of(out, width)
    if head is None:
        return False
    row_bytes = out.shape[0] * min(out.dtype.itemsize, source.dtype.itemsize)
    aligned = operands.has_aligned_vectors(source, width, head)
    return row_bytes >= (tuning.STREAMED_ROW_BYTES if aligned else tuning.STREAMED_RAGGED_ROW_BYTES)


def plan_copy(out: Layout, source: Layout, device: Device, mask: Layout | None = None) -> Plan:
    """The layouts have one shape; and aligned elements, if there is a conversion or a mask."""
    if out.size * out.dtype.itemsize == 0:
        return NOTHING
    raw = out.dtype == source.dtype and not mask
    if raw:
        layouts = _as_words(out, source, min(out.word_size, source.word_size))
    else:
        layouts = simplify([out, source, mask] if mask else [out, source])
    traversal = None
    if not _streams_well(*layouts[:2]):
        traversal = tile(_widened(*layouts) if raw else layouts, [1], device)
    traversal = traversal or stream(layouts, tuning.COPY_STREAM, specialised=[1])
    structs = [*traversal.operands, operands.EVERYWHERE][:3]
    return traversal.plan("transpose/copy.cu", "copy", [], structs)
