"""What a planner may do with a copy alone: see its elements as words of another size."""

from typing import cast

from .._core.dtypes import anonymous
from .._core.layout import Layout, coalesce
from .._core.symbols import gcd
from . import accessors
from .choice import has_gaps, to_stage
from .iteration import Iteration
from .policy import Policy, Target


def as_words(out: Layout, source: Layout, mask: Layout | None) -> list[Layout]:
    """The same bytes as anonymous words, so that all dtypes share kernels."""
    size = min(out.word_size, source.word_size)
    word, shape = anonymous(size), (*out.shape, out.dtype.itemsize // size)
    layouts = [Layout(shape, (*a.strides, size), word, a.address) for a in (out, source)]
    if mask:
        layouts.append(Layout(shape, (*mask.strides, 0), mask.dtype, mask.address))
    return layouts


def _widened(layouts: list[Layout], policy: Policy) -> list[Layout]:
    """Fold an innermost axis that both layouts keep into wider words, which a tile moves faster."""
    out, source = layouts
    size, row_bytes = out.dtype.itemsize, out.shape[0] * out.dtype.itemsize
    if out.strides[0] != size or source.strides[0] != size:
        return layouts
    common = gcd(row_bytes, out.address, source.address, *out.strides[1:], *source.strides[1:])
    word = max([size, *(w for w in policy.folded_word_bytes if common % w == 0)])
    shape, dtype = (row_bytes // word, *out.shape[1:]), anonymous(word)
    return coalesce([Layout(shape, (word, *a.strides[1:]), dtype, a.address) for a in layouts])


def _walks_well(out: Layout, source: Layout, policy: Policy) -> bool:
    """Whether the innermost axis stays, in rows long enough to read and write directly."""
    if out.nbytes < policy.min_tiled_bytes or source.uniform:
        return True
    if source.strides[0] not in (0, source.dtype.itemsize):
        return False
    if accessors.head_of(out, accessors.vector_width([out, source])) is None:
        return False
    row_bytes = out.shape[0] * min(out.dtype.itemsize, source.dtype.itemsize)
    return row_bytes >= policy.linear_row_bytes or source.distinct_bytes < policy.min_tiled_bytes


def _arrays(iteration: Iteration) -> tuple[Layout, Layout]:
    (out,), (source,) = iteration.outputs, iteration.inputs
    return cast(Layout, out), cast(Layout, source)


def copy_layouts(iteration: Iteration, raw: bool, target: Target) -> tuple[list[Layout], list[int]]:
    """The coalesced layouts that a kernel should see, and which of them to stage.

    A `raw` copy converts nothing.
    """
    (out, source), mask, policy = _arrays(iteration), iteration.mask, target.policy
    if raw:
        layouts = coalesce(as_words(out, source, mask))
    else:
        layouts = coalesce([out, source, mask] if mask else [out, source])
    if mask:
        return layouts, to_stage(layouts, (1, 2), policy, masked=True)
    if iteration.in_place or has_gaps(layouts[0], policy):
        layouts = _widened(layouts, policy) if raw else layouts
        return layouts, to_stage(layouts, (1,), policy, masked=False)
    if _walks_well(layouts[0], layouts[1], policy):
        return layouts, []
    return _widened(layouts, policy) if raw and target.may_tile(out) else layouts, [1]


def stays_in_cache(iteration: Iteration, target: Target) -> bool:
    """Whether a copy is so short that its set-up matters, and yet longer than its launch."""
    moved, policy = sum(layout.distinct_bytes for layout in _arrays(iteration)), target.policy
    return policy.min_tiled_bytes <= moved <= policy.specialised_l2 * target.device.l2_bytes
