"""Plans sweep.cuh: reductions that are broadcast back along their rows, in one launch."""

from collections.abc import Sequence
from functools import partial
from math import prod

from .._core.device import WARP, WORD
from .._core.layout import (
    Layout,
    ceil_div,
    coalesce,
    power_of_two_over,
    power_of_two_within,
    round_up,
)
from .._core.symbols import gcd
from .._graph.expression import Expression
from .._graph.functor import Functor, functor_of
from .._graph.reduction import SHORT_COUNT, Reduction, Sweep
from . import accessors, untuned
from .launch import UNTUNED, Launch, Traversal, launch_of, operand_members
from .parameters import Struct
from .policy import SweepShape, Target
from .teams import Grid, Work, fields_of


def suits_sweeping(layout: Layout, rank: int, target: Target) -> bool:
    """Whether its rows fit in the cache, and fill the GPU unless the work is small."""
    team, row = target.policy.team, prod(layout.shape[-rank:])
    rows, row_bytes = layout.size // row, row * layout.dtype.itemsize
    enough = rows >= target.device.multiprocessors or rows * row_bytes < team.min_split_bytes
    return enough and row_bytes <= target.policy.sweep.max_row_bytes


def _batch(steps: int, width: int, step_bytes: int, shape: SweepShape) -> tuple[int, int]:
    """A thread's vectors in a batch, and how many batches from each lane hold the row; or 0."""
    most = min(power_of_two_within(shape.held_bytes // step_bytes), shape.held_elements // width)
    usual = max(shape.unroll, shape.batch_elements // width)
    unroll = min(usual, max(power_of_two_over(steps), shape.unroll), most)
    if steps > shape.max_threads * most or step_bytes > shape.held_bytes:
        needed = ceil_div(steps, shape.max_threads * usual)
        has_room = needed * usual * step_bytes <= shape.lone_held_bytes
        return (usual, needed) if has_room and needed <= shape.max_batches else (unroll, 0)
    return min(max(unroll, power_of_two_over(ceil_div(steps, shape.threads))), most), 1


def _traversal(
    sweep: Sweep, arrays: Sequence[Layout], outputs: int, length: int, target: Target
) -> Traversal:
    """The arrays begin with so many `outputs`."""
    shape, outer = target.policy.sweep, arrays[0].size // length
    if is_untuned := untuned.suits_reduction(arrays, outer, target):
        width, steps, unroll, held = 1, length, 1, 0
        lanes, most = target.policy.untuned.lanes(length), target.policy.untuned.threads
    else:
        width = gcd(accessors.vector_width(arrays), length)
        steps = length // width
        step_bytes = width * sum(x.dtype.itemsize for x in arrays[outputs:] if not x.uniform)
        unroll, held = _batch(steps, width, max(step_bytes, WORD), shape)
        most_lanes = shape.max_threads if held else shape.long_threads
        lanes = min(power_of_two_over(ceil_div(steps, unroll)), most_lanes)
        most = max(shape.threads, lanes)
    groups = min(max(shape.min_threads // lanes, 1), outer)
    blocks, threads = ceil_div(outer, groups), round_up(groups * lanes, WARP)
    state_bytes = max(
        x.state_bytes(SHORT_COUNT) for _, x in sweep.stages if isinstance(x, Reduction)
    )
    parts = threads // min(lanes, WARP) if lanes > 1 else 0
    stage_bytes = parts * round_up(state_bytes, WORD)
    work = Work(outer, length, 1, length, arrays, arrays[0], state_bytes, True)
    fields = fields_of(work, Grid(groups, lanes, 1, 1, 1, blocks, True), 0, steps, 1)
    resident = max(shape.resident * shape.threads // most, 1)
    constants = f"{width}, {unroll}, {held}, {most}, {resident}"
    # A lone lane waits at no barrier, and the L2 cache would lose a lone block's rows again.
    prefetches = lanes > 1 and held <= 1
    lead = shape.lead_bytes // arrays[outputs].dtype.itemsize if prefetches else arrays[0].size
    return Traversal(
        UNTUNED if is_untuned else "sweep",
        Struct(f"Sweeps<{constants}>", fields | {"stage_bytes": stage_bytes, "lead": lead}),
        width,
        {},
        arrays,
        (width * arrays[-1].dtype.itemsize, width * arrays[0].dtype.itemsize),
        blocks,
        threads,
        shared_bytes=stage_bytes * len(sweep.stages),
    )


def plan_sweep(
    sweep: Sweep, outputs: Sequence[Layout], inputs: Sequence[Layout | None], target: Target
) -> Launch:
    """The arrays are aligned, and have one shape. None is a scalar, or a stage's result."""
    length = prod(outputs[0].shape[-sweep.rank :])
    outputs = [coalesce([x], keep_order=True)[0] for x in outputs]
    inputs = [x and coalesce([x], keep_order=True)[0] for x in inputs]
    arrays = [*outputs, *filter(None, inputs)]
    traversal = _traversal(sweep, arrays, len(outputs), length, target)
    filled = dict(sweep.stages)
    is_tuned = traversal.variant != UNTUNED
    uniform = tuple(
        [i not in filled and (x is None or (is_tuned and x.uniform)) for i, x in enumerate(inputs)]
    )
    functors: list[Functor] = []

    def named(expression: Expression, same: tuple[bool, ...] = uniform) -> str:
        functors.append(functor_of(expression, same))
        return functors[-1].name

    stages, headers = list[str](), dict[str, None]()
    for number, stage in sweep.stages:
        if isinstance(stage, Reduction):
            after = named(stage.after, (False,) * len(stage.reducers))
            parts = f"{named(stage.before)}, {stage.reducer_in_cpp(SHORT_COUNT)}, {after}"
            stages.append(f"ReducingStage<{number}, {parts}>")
            headers |= dict.fromkeys(stage.headers)
        else:
            stages.append(f"RowStage<{number}, {named(stage)}>")
    leading = f"Stages<{', '.join(stages)}>", named(sweep.final)
    output = partial(accessors.output, width=traversal.width, head=0)
    source = partial(accessors.source, width=traversal.width, head=0, specialise=True)
    structs = [output(x) if is_tuned else accessors.mapped(x) for x in outputs]
    structs += [
        accessors.scalar(leaf.dtype) if not x else source(x) if is_tuned else accessors.mapped(x)
        for x, leaf in zip(inputs, sweep.final.inputs)
    ]
    traversal, members = traversal._replace(headers=tuple(headers)), operand_members(structs)
    return launch_of(traversal, "sweep.cuh", "sweep", leading, members, tuple(functors))
