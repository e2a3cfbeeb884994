"""How a linear launch changes with its outermost extent, so that a new one needs no new plan."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.layout import Layout, memory_order
from .accessors import head_of, is_dense
from .launch import Launch
from .parameters import NARROW_INDEX_LIMIT

_MAX_COPY_BYTES = 1 << 20  # a larger one may be faster through shared memory


class Growth(NamedTuple):
    most: int  # the largest extent that it serves
    inner: int  # elements to each step of the extent
    head: int
    width: int
    block_vectors: int
    bounds: tuple[tuple[int, int, int], ...]  # a parameter's offset, value at extent 0, and slope


def growth_of(launch: Launch, operands: Sequence[Layout | None]) -> Growth | None:
    """`operands` are the kernel's, and the first is its result. None if more would change."""
    out, traversal, parameters = operands[0], launch.traversal, launch.parameters
    assert out
    extent, inner = out.shape[0], out.size // out.shape[0]
    # An operand in another order would want shared memory, once it had grown.
    in_order = all(own == sorted(own) for own in map(memory_order, traversal.layouts))
    outermost = len(out.shape) == 1 or (
        out.strides[0] == inner * out.dtype.itemsize and is_dense(traversal.layouts[0])
    )
    if not (traversal.block_vectors and in_order and outermost and parameters.index_bits == 32):
        return None
    if traversal.layouts[0].size != out.size:  # a copy, in words of another size
        return None
    most = NARROW_INDEX_LIMIT // inner - 1
    if launch.kernel.functors[0].expression.only_converts:
        most = _MAX_COPY_BYTES // (inner * out.dtype.itemsize)
    bounds = []
    for (name, struct), layout in zip(list(parameters.structs.items())[1:], operands):
        if layout and (step := layout.strides[0]):
            low, high = layout.bounds
            most = min(most, extent + (NARROW_INDEX_LIMIT - 1 - (high - low)) // abs(step))
            if "bounds" in struct.fields:
                span = dict(parameters.spans())[f"{name}.bounds"]
                at, end = (span.start + 4, high) if step > 0 else (span.start, low)
                bounds.append((at, end - extent * step, step))
    head = head_of(traversal.layouts[0], traversal.width) or 0
    return Growth(most, inner, head, traversal.width, traversal.block_vectors, tuple(bounds))
