"""Plans reduce.cuh: any reduction over any axes, in as many passes as its length needs."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from .._core.device import VECTOR, WORD
from .._core.dtypes import DType, anonymous, cpp_type
from .._core.layout import Layout, Shape, ceil_div, contiguous, merged, power_of_two_over
from .._core.limits import check_limit
from .._graph.expression import MAX_INPUTS, Expression, expression_of, leaves_of
from .._graph.functor import functor_of
from .._graph.reduction import SHORT_COUNT, Reduction
from . import accessors, untuned
from .launch import Launch, launch_of, operand_members
from .parameters import Field, IndexMap, Struct
from .policy import Target
from .teams import Teams, Work, axes_of, teams


class Pass(NamedTuple):
    launch: Launch
    # A dense array for each word of the states that it leaves to the next. The last leaves none.
    states: tuple[Layout, ...]


def _words(state_bytes: int) -> list[DType]:
    size = min(power_of_two_over(state_bytes), VECTOR)
    return [anonymous(size)] * ceil_div(state_bytes, size)


def _in_words(adapter: str, reducer: str, words: Sequence[DType]) -> str:
    return f"{adapter}<{reducer}, {cpp_type(words[0])}, {', '.join(map(str, range(len(words))))}>"


def _lies_in_rows(layout: Layout, length: int) -> bool:
    """Whether it is constant or contiguous along each result's elements."""
    size, step = layout.dtype.itemsize, layout.strides[0]
    is_even = layout.is_plain and (not step or step == size >= WORD)
    return bool(length) and is_even and not merged(layout).shape[0] % length


def _row_kind(layout: Layout, walk: Teams) -> str:
    """For an InRow; or nothing, if another accessor suits it."""
    if layout.uniform or not _lies_in_rows(layout, walk.row_length):
        return ""
    if not layout.strides[0]:
        return "REPEATED"
    varying = [x for x in walk.traversal.layouts if x.strides[0] or not x.is_plain]
    aligned = [accessors.has_aligned_vectors(x, walk.traversal.width, walk.head) for x in varying]
    others = (x for x in walk.traversal.layouts if not x.uniform)
    if not all(aligned) and all(_lies_in_rows(x, walk.row_length) for x in others):
        return "LEADING" if layout == varying[0] else "UNALIGNED"
    if not aligned[varying.index(layout)]:
        return "UNALIGNED"
    return "" if accessors.is_dense(layout) else "ALIGNED"


def _input(layout: Layout | None, dtype: DType, walk: Teams) -> Struct:
    if layout is None:
        return accessors.scalar(dtype)
    if kind := _row_kind(layout, walk):
        fields: dict[str, Field] = {"map": IndexMap.of(merged(layout))}
        return Struct(f"InRow<{cpp_type(dtype)}, RowKind::{kind}>", fields)
    struct = accessors.source(layout, walk.traversal.width, walk.head, specialise=True)
    within_rows = walk.results > 1 and layout.strides[0] == dtype.itemsize
    if within_rows and layout.is_plain and "bounds" in struct.fields:
        fields = {name: struct.fields[name] for name in ("map", "bounds")}
        return Struct(f"Unaligned<{cpp_type(dtype)}>", fields)
    return struct


def _uniform(operands: Sequence[Layout | None]) -> tuple[bool, ...]:
    return tuple([x is None or x.uniform for x in operands])


def _launch(
    walk: Teams,
    before: Expression,
    reducer: str,
    after: Expression,
    outputs: Sequence[Layout],
    others: Sequence[Layout | None],
    inputs: Sequence[Layout | None],
    *spanned: Layout,
) -> Launch:
    """Its indices are wide enough for what is `spanned` too."""
    results = len(after.inputs) - len(others)
    functors = (
        functor_of(before, _uniform(inputs)),
        functor_of(after, (False,) * results + _uniform(others)),
    )
    written = None if walk.head is None else 0  # the head of each output
    structs = [accessors.output(layout, walk.results, written) for layout in outputs]
    structs += [
        accessors.source(layout, 1, 0, specialise=True) if layout else accessors.scalar(leaf.dtype)
        for layout, leaf in zip(others, after.inputs[results:])
    ]
    structs += [_input(layout, leaf.dtype, walk) for layout, leaf in zip(inputs, before.inputs)]
    layouts = [*outputs, *walk.traversal.layouts, *filter(None, others), *spanned]
    traversal = walk.traversal._replace(layouts=layouts)
    leading = functors[0].name, reducer, functors[1].name
    return launch_of(traversal, "reduce.cuh", "reduce", leading, operand_members(structs), functors)


def _check(reduction: Reduction, shape: Shape, others: int) -> None:
    before, reducers, after = reduction
    if not len(before.outputs) == len(reducers) == len(after.inputs) - others:
        raise ValueError("a reduction needs one reducer for each value between its expressions")
    check_limit(len(before.inputs) + others, MAX_INPUTS, "inputs to a reduction")
    if not prod(shape):
        raise ValueError(f"an array of shape {shape} has no elements to reduce")


def plan_reduce(
    reduction: Reduction,
    outputs: Sequence[Layout],
    inputs: Sequence[Layout | None],
    target: Target,
    others: Sequence[Layout | None] = (),
) -> list[Pass]:
    """The arrays are aligned. The inputs have one shape, and the rest 1 where that is reduced.

    The passes fix the order of every sum, so they must not depend on the effort.
    """
    arrays = sorted(filter(None, inputs), key=lambda layout: -layout.distinct_bytes)
    _check(reduction, arrays[0].shape, len(others))
    if untuned.suits_reduction(arrays, outputs[0].size, target):
        return [Pass(untuned.plan_reduce(reduction, outputs, inputs, others, target), ())]
    axes = axes_of(arrays[0], outputs[0], reduction.indexes, target.policy.team)
    outer, length, inner = axes.extents(arrays[0].shape)
    arrays, inputs = [*map(axes.arranged, arrays)], [x and axes.arranged(x) for x in inputs]
    count = SHORT_COUNT if length < 2**32 - 1 else np.dtype(np.uint64)
    words = _words(state_bytes := reduction.state_bytes(count))
    unchanged = expression_of(leaves_of(words), *leaves_of(words))
    whole = reduction.reducer_in_cpp(count)

    results = [axes.arranged(layout, with_reduced=False) for layout in outputs]
    others = [x and axes.arranged(x, with_reduced=False) for x in others]
    widest = max(results, key=lambda layout: layout.dtype.itemsize)

    before, reducer, steps, passes = reduction.before, whole, length, list[Pass]()
    while True:
        work = Work(outer, steps, inner, length, arrays, widest, state_bytes, reduction.is_heavy)
        cost, operations = before.cost(), len(before.nodes)
        work = work._replace(is_costly=cost.tables, operations=operations, is_busy=not cost.cheap)
        walk = teams(work, target)
        traversal = walk.traversal._replace(headers=walk.traversal.headers + reduction.headers)
        walk = walk._replace(traversal=traversal)
        if walk.splits == 1:
            break
        steps = walk.splits
        arrays = [contiguous((outer * steps * inner,), word) for word in words]
        unfinished = _in_words("Unfinished", reducer, words)
        launch = _launch(walk, before, unfinished, unchanged, arrays, (), inputs)
        passes.append(Pass(launch, tuple(arrays)))
        before, reducer, inputs = unchanged, _in_words("Resumed", whole, words), arrays
    counted = Layout((length,), (0,), count)
    last = _launch(walk, before, reducer, reduction.after, results, others, inputs, counted)
    return [*passes, Pass(last, ())]
