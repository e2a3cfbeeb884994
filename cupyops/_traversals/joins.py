"""Plans map.cuh over common/pieces.cuh: arrays that lie end to end along one axis."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from .._core.dtypes import cpp_type
from .._core.layout import Layout, coalesce
from .._graph import formulas
from .._graph.functor import functor_of
from . import accessors
from .choice import disagrees
from .iteration import Iteration
from .launch import Launch
from .linear import linear
from .map import launch_by
from .parameters import Bounds, Divisor, Field, IndexMap, Struct
from .policy import Policy, Target


def repays_joining(out: Layout, pieces: Sequence[Layout], axis: int, policy: Policy) -> bool:
    """Whether one launch beats a copy of each piece. `out`'s axes are in its memory's order."""
    if out.nbytes < policy.min_guessed_bytes:
        return True
    if prod(out.shape[axis:]) * out.dtype.itemsize > policy.max_joined_row_bytes:
        return False
    return not any(disagrees(coalesce([x], keep_order=True)[0], policy) for x in pieces)


def _accessor(piece: Layout, axis: int, begin: int, row_length: int) -> Struct:
    stretch = piece.take(range(axis, len(piece.shape)))
    fields: dict[str, Field] = {
        "map": IndexMap.of(piece.reversed()),
        "row_length": row_length,
        "by_row_length": Divisor(row_length),
        "begin": begin,
        "length": stretch.size,
        "contiguous": coalesce([stretch], keep_order=True)[0].strides == (piece.dtype.itemsize,),
        "bounds": Bounds(*piece.bounds),
    }
    return Struct(f"Piece<{cpp_type(piece.dtype)}>", fields)


def plan_join(out: Layout, pieces: Sequence[Layout], axis: int, target: Target) -> Launch:
    """All have elements, aligned and of one dtype. The walk is in C order."""
    policy, (walked,) = target.policy, coalesce([out], keep_order=True)
    begins = [0, *accumulate(prod(piece.shape[axis:]) for piece in pieces)]
    shape = policy.joined_linear if len(pieces) < policy.few_arrays else policy.crowded_linear
    traversal = linear([walked], accessors.vector_width([walked]), shape, policy, None)
    own = [_accessor(piece, axis, begin, begins[-1]) for piece, begin in zip(pieces, begins)]
    layouts = [walked, *pieces]
    traversal = traversal._replace(
        accessors=dict(enumerate([traversal.accessors[0], *own])), layouts=layouts
    )
    functor = functor_of(formulas.union(out.dtype, len(pieces)), (False,) * len(pieces))
    iteration = Iteration(out.shape, (out,), tuple(pieces))
    return launch_by(traversal, functor, iteration, dict(enumerate(layouts)))
