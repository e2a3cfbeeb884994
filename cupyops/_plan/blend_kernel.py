"""Plans a blend: a permuted copy that is scaled, conjugated or added to on the way."""

from collections.abc import Mapping, Sequence

from .._core.dtypes import DType, anonymous
from .._core.layout import Layout, simplify
from . import operands
from .choice import staging, to_stage
from .launch import Launch, Traversal, launch_of
from .linear import linear
from .pairs import mirror_of, pairs
from .parameters import Struct, cpp_type
from .policy import Target

_ABSENT = Struct("Absent")


def _is_slight(layout: Layout, target: Target) -> bool:
    """Whether it is so small, such as a value for each channel, as not to narrow the vectors."""
    return layout.distinct_bytes < target.policy.min_tiled_bytes


def _with_slight_operands(
    traversal: Traversal, layouts: Sequence[Layout], slight: Sequence[int]
) -> Traversal:
    out, structs = layouts[0], list(traversal.operands)
    width = traversal.vector_bytes[1] // out.dtype.itemsize
    for index in slight:
        repeated = layouts[index].strides[0] == 0
        head = operands.head_of(out, width)
        structs[index] = operands.source(layouts[index], width, head, specialise=repeated)
    return traversal._replace(operands=structs)


def _pairs_for(
    layouts: Sequence[Layout], addend: int | None, in_place: bool, target: Target
) -> Traversal | None:
    """`addend` is the index of one that is the source as it lies."""
    if (addend is None and not in_place) or not (mirror := mirror_of(layouts[0], layouts[1])):
        return None
    as_it_lies = addend is not None and operands.is_dense(layouts[addend])
    if not (as_it_lies or in_place) or mirror == sorted(mirror):
        return None
    return pairs(layouts, mirror, addend if as_it_lies else None, target)


def plan_blend(
    out: Layout,
    inputs: Mapping[str, Layout | DType | None],
    steps: tuple[DType, DType, DType],
    conj: bool,
    target: Target,
    *,
    adds_source: bool = False,
    in_place: bool = False,
) -> Launch:
    """`inputs` are the source, alpha, addend and beta: a layout, a scalar's dtype, or None.

    `steps` are the dtypes of the two products and their sum. If `adds_source`, the addend is the
    source as it lies; if `in_place`, so is `out`, which only the variant "pairs" can serve.
    """
    policy = target.policy
    arrays = {"target": out} | {n: x for n, x in inputs.items() if isinstance(x, Layout)}
    layouts = simplify(list(arrays.values()))
    if out.dtype.itemsize < layouts[1].dtype.itemsize:
        target = target._replace(policy=policy._replace(tile_bytes=policy.narrowing_tile_bytes))
    addend = list(arrays).index("addend") if adds_source else None
    slight = [i for i, x in enumerate(layouts) if i > 1 and i != addend and _is_slight(x, target)]
    seen = [x._replace(dtype=anonymous(1)) if i in slight else x for i, x in enumerate(layouts)]
    traversal, staged = _pairs_for(seen, addend, in_place, target), []
    if not traversal:
        staged = to_stage(seen, policy, masked=False)
        tiles = staging(seen, staged, target, policy.blend_tile, policy.blend_brick, masked=False)
        traversal = tiles or linear(seen, policy.blend_linear, policy)
    traversal = _with_slight_operands(traversal, layouts, slight)
    read_once = traversal.variant == "pairs" and addend and operands.is_dense(layouts[addend])
    moved = [x for i, x in enumerate(layouts) if not (read_once and i == addend)]

    structs = dict(zip(arrays, traversal.operands))
    for name, given in inputs.items():
        if not isinstance(given, Layout):
            structs[name] = _ABSENT if given is None else operands.scalar(given)
    leading = f"Steps<{', '.join(map(cpp_type, steps))}, {str(conj).lower()}>"
    return launch_of(
        traversal._replace(layouts=moved),
        "transpose/blend.cu",
        "blend",
        [leading],
        {name: structs[name] for name in ("target", *inputs)},
        provisional=bool(staged) and not target.search,
    )
