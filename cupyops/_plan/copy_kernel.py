"""Plans a strided copy, which is what a transpose is."""

from math import gcd

from .._core.dtypes import anonymous
from .._core.layout import Layout, simplify
from . import operands
from .choice import gathers_from_cache, has_gaps, staging, to_stage
from .launch import Launch, Traversal, baked, launch_of
from .linear import linear
from .pairs import mirror_of, pairs
from .parameters import Struct
from .policy import Policy, Target

AS_NUMPY = "AsNumpy"  # of the conversions in common/conversions.cuh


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
    return simplify([Layout(shape, (word, *a.strides[1:]), dtype, a.address) for a in layouts])


def _walks_well(out: Layout, source: Layout, policy: Policy) -> bool:
    """Whether the innermost axis stays, in rows long enough to read and write directly."""
    if out.size * out.dtype.itemsize < policy.min_tiled_bytes or source.uniform:
        return True
    if source.strides[0] not in (0, source.dtype.itemsize):
        return False
    if operands.head_of(out, operands.vector_width([out, source])) is None:
        return False
    row_bytes = out.shape[0] * min(out.dtype.itemsize, source.dtype.itemsize)
    return row_bytes >= policy.linear_row_bytes or source.distinct_bytes < policy.min_tiled_bytes


def copy_layouts(
    out: Layout, source: Layout, mask: Layout | None, target: Target
) -> tuple[list[Layout], list[int]]:
    """The simplified layouts that a kernel should see, and which of them to stage."""
    raw, policy = out.dtype == source.dtype, target.policy
    if raw:
        layouts = simplify(as_words(out, source, mask))
    else:
        layouts = simplify([out, source, mask] if mask else [out, source])
    if mask:
        return layouts, to_stage(layouts, policy, masked=True)
    if has_gaps(layouts[0], policy):
        layouts = _widened(layouts, policy) if raw else layouts
        return layouts, to_stage(layouts, policy, masked=False)
    if _walks_well(layouts[0], layouts[1], policy):
        return layouts, []
    return _widened(layouts, policy) if raw and target.may_tile(out) else layouts, [1]


def copy_by(
    traversal: Traversal, source: Struct, provisional: bool = False, conversion: str = AS_NUMPY
) -> Launch:
    masked = len(traversal.operands) == 3
    structs = {
        "target": traversal.operands[0],
        "source": source,
        "mask": traversal.operands[2] if masked else operands.EVERYWHERE,
    }
    return launch_of(traversal, "transpose/copy.cu", "copy", [conversion], structs, provisional)


def plan_copy(
    out: Layout, source: Layout, mask: Layout | None, target: Target, conversion: str = AS_NUMPY
) -> Launch:
    """The layouts have one shape and some bytes; and aligned elements, if there is a conversion."""
    layouts, staged = copy_layouts(out, source, mask, target)
    policy, moved = target.policy, out.distinct_bytes + source.distinct_bytes
    cached = policy.min_tiled_bytes <= moved <= policy.baked_l2 * target.device.l2_bytes
    if cached and target.bake:
        target = target._replace(policy=(policy := policy.for_baking(layouts[1])))
        if staged and not mask and gathers_from_cache(layouts[0], layouts[1], target):
            staged = []
    traversal = staging(layouts, staged, target, policy.copy_tile, policy.copy_brick, bool(mask))
    if not traversal:
        masked_width = policy.masked_copy_width if mask else None
        traversal = linear(
            layouts, policy.copy_linear, policy, masked_width=masked_width, specialised=[1]
        )
    conversion = AS_NUMPY if out.dtype == source.dtype else conversion
    launch = copy_by(
        traversal, traversal.operands[1], bool(staged) and not target.search, conversion
    )
    if not cached or traversal.variant == "flat":
        return launch
    return baked(launch) if target.bake else launch._replace(bakeable=True)


def plan_swap(out: Layout, source: Layout, target: Target) -> Launch | None:
    """A copy in one pass that may write over its source; None if the permutation has none."""
    layouts = _widened(simplify(as_words(out, source, None)), target.policy)
    if (mirror := mirror_of(layouts[0], layouts[1])) is None:
        return None
    traversal = pairs(layouts, mirror, None, target)
    return copy_by(traversal, traversal.operands[1])


def plan_fill(out: Layout, mask: Layout | None, target: Target) -> Launch:
    """Write a scalar that travels with the launch. `out` has aligned elements."""
    word = anonymous(out.dtype.itemsize)
    words = out._replace(dtype=word)
    repeated = Layout((), (), word).broadcast_to(out.shape)
    layouts = simplify([words, repeated, mask] if mask else [words, repeated])
    policy = target.policy
    masked_width = policy.masked_copy_width if mask else None
    traversal = linear(layouts, policy.copy_linear, policy, masked_width=masked_width)
    in_memory = [layouts[0], *layouts[2:]]
    return copy_by(traversal._replace(layouts=in_memory), operands.scalar(word))
