"""Plans common/linear.cuh: the flat, rows and gather variants."""

from collections.abc import Container, Sequence

from .._core.layout import Layout, ceil_div, merged
from . import operands
from .launch import Traversal
from .parameters import Struct
from .policy import LinearShape, Policy


def _variant(layouts: Sequence[Layout], width: int) -> str:
    arrays = [layout for layout in layouts if not layout.uniform]
    if any(a.strides[0] not in (0, a.dtype.itemsize) for a in arrays):
        return "gather"
    arrays = [merged(layout) for layout in arrays]
    if any(a.shape[0] < width for a in arrays):
        return "flat" if all(map(operands.is_dense, arrays)) else "gather"
    return "flat" if all(len(a.shape) == 1 for a in arrays) else "rows"


def linear(
    layouts: Sequence[Layout],
    shape: LinearShape,
    policy: Policy,
    *,
    masked_width: int | None = None,
    specialised: Container[int] = (),
    count: int | None = None,
) -> Traversal:
    """Walk the first `count` elements of simplified `layouts`, the first of which is written.

    If the last is a mask, `masked_width` is the most elements to a vector wherever it varies.
    """
    out = layouts[0]
    count = out.size if count is None else count
    width = widest = operands.vector_width(layouts)
    if masked_width and layouts[-1].strides[0]:
        width = min(width, masked_width)
    head = operands.head_of(out, width)
    most = policy.max_narrowed_unroll
    if head is None:
        width, head, most = 1, 0, policy.max_gapped_unroll
    unroll = max(shape.unroll, min(shape.unroll * widest // width, most))
    sources = [
        operands.source(layout, width, head, specialise=index in specialised)
        for index, layout in enumerate(layouts)
        if index
    ]
    head = min(head, count)
    vectors = (count - head) // width
    leftover_blocks = vectors * width < count
    widest_load = max((a.dtype.itemsize for a in layouts[1:] if not a.uniform), default=0)
    variant = _variant(layouts, width)
    return Traversal(
        variant,
        Struct(
            f"Linear<{width}, {unroll}, {shape.threads}, {shape.resident}>",
            {"count": count, "head": head, "vectors": vectors},
        ),
        [operands.target(out), *sources],
        layouts,
        (widest_load * (1 if variant == "gather" else width), out.dtype.itemsize * width),
        ceil_div(vectors, unroll * shape.threads) + leftover_blocks,
        shape.threads,
    )
