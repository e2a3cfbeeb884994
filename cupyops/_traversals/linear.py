"""Plans traversals/linear.cuh: the flat, rows and gather variants."""

from collections.abc import Sequence

from .._core.layout import Layout, ceil_div, merged, power_of_two_within
from . import accessors
from .launch import Traversal
from .parameters import Struct
from .policy import LinearShape, Policy
from .traffic import linear_traffic


def _variant(layouts: Sequence[Layout], width: int) -> str:
    arrays = [layout for layout in layouts if not layout.uniform]
    if any(a.strides[0] not in (0, a.dtype.itemsize) for a in arrays):
        return "gather"
    arrays = [merged(layout) for layout in arrays]
    if any(a.shape[0] < width for a in arrays):
        return "flat" if all(map(accessors.is_dense, arrays)) else "gather"
    return "flat" if all(len(a.shape) == 1 for a in arrays) else "rows"


def linear(
    layouts: Sequence[Layout], width: int, shape: LinearShape, policy: Policy, count: int | None
) -> Traversal:
    """Walk the first `count` elements of coalesced `layouts`, in the order of the first."""
    out, widest = layouts[0], accessors.vector_width(layouts)
    count = out.size if count is None else count
    head = accessors.head_of(out, width)
    most = policy.max_narrowed_unroll
    if head is None:
        width, head, most = 1, 0, policy.max_gapped_unroll
    unroll = max(shape.unroll, min(shape.unroll * widest // width, most))
    head = min(head, count)
    vectors = (count - head) // width
    # One more block takes the elements on either side of the vectors. This has no branch, so that
    # one trace serves every remainder.
    has_ends = 1 if head else ceil_div(count % width, width)
    widest_load = max((a.dtype.itemsize for a in layouts[1:] if not a.uniform), default=0)
    variant = _variant(layouts, width)
    if width == 1 < widest and out.nbytes >= policy.min_guessed_bytes:
        fitting = shape.thread_traffic / linear_traffic(layouts, policy)
        unroll = min(unroll, power_of_two_within(int(fitting)))
    return Traversal(
        variant,
        Struct(
            f"Linear<{width}, {unroll}, {shape.threads}, {shape.resident}>",
            {"count": count, "head": head, "vectors": vectors},
        ),
        width,
        {0: accessors.direct(out)},
        layouts,
        (widest_load * (1 if variant == "gather" else width), out.dtype.itemsize * width),
        ceil_div(vectors, unroll * shape.threads) + has_ends,
        shape.threads,
        headers=("traversals/linear.cuh",),
    )
