"""Plans untuned.cuh, in which a thread takes one element at a time from arrays of any strides.

One such kernel serves every layout and every alignment of whole elements. It is quick to plan and
to compile, and on a small array it is over before the host can launch the next.
"""

from collections.abc import Sequence
from math import prod

from .._core.device import WARP
from .._core.dtypes import DType, anonymous, cpp_type
from .._core.layout import Layout, Shape, ceil_div, coalesce, round_up
from .._graph import formulas
from .._graph.expression import Expression
from .._graph.functor import functor_of
from .._graph.reduction import SHORT_COUNT, Reduction
from . import segments
from .iteration import Iteration
from .launch import UNTUNED, Launch, Traversal, launch_of, operand_members
from .parameters import IndexMap, Struct
from .policy import Effort, Target

_SOURCE = "untuned.cuh"


def _is_small(shape: Shape, arrays: Sequence[Layout], target: Target) -> bool:
    widest = max(layout.dtype.itemsize for layout in arrays)
    return target.may_be_untuned and target.policy.untuned.takes(shape, widest)


def suits_map(shape: Shape, arrays: Sequence[Layout], target: Target) -> bool:
    """An element's bits are the same in any traversal, so this may stand in at any size."""
    return target.effort is Effort.UNTUNED or _is_small(shape, arrays, target)


def reads_first(shape: Shape, arrays: Sequence[Layout], target: Target) -> bool:
    """Whether a map has read all of its inputs before it writes anything."""
    own = target.policy.untuned
    is_untuned = target.may_be_untuned and suits_map(shape, arrays, target)
    fits = is_untuned and prod(shape) <= own.threads * own.blocks
    return fits and all(x.aligned for x in arrays)


def suits_reduction(arrays: Sequence[Layout], results: int, target: Target) -> bool:
    """The choice fixes the order of a sum, so it goes by the sizes alone."""
    most = target.policy.untuned.max_length * results
    return _is_small(arrays[0].shape, arrays, target) and arrays[0].size <= most


def _traversal(walk: Struct, arrays: Sequence[Layout], threads: int, most: int) -> Traversal:
    """For so many threads in all, and at `most` so many in a block."""
    item_bytes = arrays[-1].dtype.itemsize, arrays[0].dtype.itemsize
    blocks, in_a_block = ceil_div(threads, most), min(round_up(threads, WARP), most)
    return Traversal(UNTUNED, walk, 1, {}, arrays, item_bytes, blocks, in_a_block)


def _accessor(operand: Layout | DType) -> Struct:
    if not isinstance(operand, Layout):
        return Struct(f"Passed<{cpp_type(operand)}>")
    if not operand.is_plain:
        return segments.accessor(operand)
    return Struct(f"Lying<{cpp_type(operand.dtype)}>", {"map": IndexMap.of(operand)})


def _members(operands: Sequence[Layout | DType]) -> dict[str, Struct]:
    """From each array's coalesced layout, and each scalar's dtype."""
    return operand_members([*map(_accessor, operands)])


def _are_scalars(operands: Sequence[Layout | None]) -> tuple[bool, ...]:
    return tuple([x is None for x in operands])


def plan_map(expression: Expression, iteration: Iteration, target: Target) -> Launch:
    """The arrays are aligned, and the walk follows the first output."""
    arrays, first_input = iteration.coalesced(), len(iteration.outputs)
    source = arrays.get(first_input)
    if expression.only_converts and not expression.nodes and source and source.is_plain:
        word = anonymous(arrays[0].dtype.itemsize)  # so that dtypes of one size share the kernel
        expression = formulas.copy(word, word)
        arrays |= {number: arrays[number]._replace(dtype=word) for number in (0, first_input)}
    operands = [
        arrays.get(number) or expression.inputs[number - first_input].dtype
        for number in range(len(iteration.operands))
    ]
    functor, count = functor_of(expression, _are_scalars(iteration.inputs)), arrays[0].size
    threads = target.policy.untuned.threads
    walk = Struct(f"Elements<{threads}>", {"count": count})
    traversal = _traversal(walk, [*arrays.values()], count, threads)
    members = _members(operands)
    launch = launch_of(traversal, _SOURCE, "untuned_map", [functor.name], members, (functor,))
    return launch._replace(reads_first=count <= threads)


def plan_reduce(
    reduction: Reduction,
    outputs: Sequence[Layout],
    inputs: Sequence[Layout | None],
    others: Sequence[Layout | None],
    target: Target,
) -> Launch:
    """As the tuned one. Both the results and each one's elements are taken in C order."""
    (before, reducers, after), shape = reduction, target.policy.untuned
    kept = [axis for axis, extent in enumerate(outputs[0].shape) if extent > 1]
    reduced = [axis for axis in range(len(outputs[0].shape)) if axis not in kept]
    values = *after.outputs, *after.inputs[len(reducers) :], *before.inputs
    operands = [
        coalesce([layout.take(kept + reduced)], keep_order=True)[0] if layout else value.dtype
        for layout, value in zip((*outputs, *others, *inputs), values)
    ]
    extents = next(filter(None, inputs)).shape
    results, length = outputs[0].size, prod(extents[axis] for axis in reduced)
    lanes = shape.lanes(length)
    fields = {"results": results, "length": length, "lane_bits": lanes.bit_length() - 1}
    traversal = _traversal(
        Struct(f"Lanes<{shape.threads}>", fields),
        [x for x in operands if isinstance(x, Layout)],
        results * lanes,
        shape.threads,
    )
    shared_bytes = traversal.threads * reduction.state_bytes(SHORT_COUNT)
    traversal = traversal._replace(headers=reduction.headers, shared_bytes=shared_bytes)
    functors = (
        functor_of(before, _are_scalars(inputs)),
        functor_of(after, (False,) * len(reducers) + _are_scalars(others)),
    )
    leading = functors[0].name, reduction.reducer_in_cpp(SHORT_COUNT), functors[1].name
    return launch_of(traversal, _SOURCE, "untuned_reduce", leading, _members(operands), functors)
