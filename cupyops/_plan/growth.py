"""How a linear launch changes with its outermost extent, so that a new one needs no new plan."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.layout import Layout, memory_order
from .launch import Launch
from .parameters import NARROW_INDEX_LIMIT


class Growth(NamedTuple):
    most: int  # the largest extent that 32-bit indices reach
    inner: int  # elements to each step of the extent
    width: int
    block_vectors: int
    bounds: tuple[tuple[int, int, int], ...]  # a parameter's offset, value at extent 0, and slope


def growth_of(launch: Launch, operands: Sequence[Layout | None]) -> Growth | None:
    """`operands` are the kernel's, and the first is a new array. None if more would change."""
    out, traversal, parameters = operands[0], launch.traversal, launch.parameters
    assert out
    extent, inner = out.shape[0], out.size // out.shape[0]
    # An operand in another order would want shared memory, once it had grown.
    in_order = all(own == sorted(own) for own in map(memory_order, traversal.layouts))
    outermost = out.strides[0] == inner * out.dtype.itemsize
    if not (traversal.block_vectors and in_order and outermost and parameters.index_bits == 32):
        return None
    most = NARROW_INDEX_LIMIT // inner - 1
    bounds = []
    for (name, struct), layout in zip(list(parameters.structs.items())[1:], operands):
        if layout and (step := layout.strides[0]):
            low, high = layout.bounds
            most = min(most, extent + (NARROW_INDEX_LIMIT - 1 - (high - low)) // abs(step))
            if "bounds" in struct.fields:
                span = dict(parameters.spans())[f"{name}.bounds"]
                at, end = (span.start + 4, high) if step > 0 else (span.start, low)
                bounds.append((at, end - extent * step, step))
    return Growth(most, inner, traversal.width, traversal.block_vectors, tuple(bounds))
