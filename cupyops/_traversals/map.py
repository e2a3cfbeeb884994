"""Plans map.cuh: any expression over any iteration."""

from collections.abc import Mapping, Sequence

from .._core.dtypes import anonymous
from .._core.layout import Layout
from .._graph import formulas
from .._graph.expression import Expression
from .._graph.functor import Functor, functor_of
from . import accessors, copies, untuned
from .blocks import Blocks, blocks_for
from .boxes.traversal import Pairing, boxes, mirror_of
from .choice import gathers_from_cache, staging, to_stage
from .iteration import IMAGINED, Iteration, Reduced
from .launch import Launch, Traversal, launch_of, operand_members, specialised
from .linear import linear
from .march import march, shifted_views
from .parameters import Struct
from .policy import Effort, Target


def _without_slight_widths(
    arrays: Mapping[int, Layout], inputs: range, target: Target
) -> list[Layout]:
    """A small input beside a larger, such as a value for each channel, narrows no vector."""
    sizes = {i: layout.distinct_bytes for i, layout in arrays.items() if i in inputs}
    largest = max(sizes, key=sizes.__getitem__, default=None)
    slight = [
        i
        for i, size in sizes.items()
        if i != largest and size < target.policy.min_tiled_bytes and not all(arrays[i].strides)
    ]
    return [x._replace(dtype=anonymous(1)) if i in slight else x for i, x in arrays.items()]


def _pairing(
    iteration: Iteration, numbers: Sequence[int], layouts: Sequence[Layout]
) -> Pairing | None:
    if iteration.twin is None and not iteration.in_place:
        return None
    first_input = len(iteration.outputs)
    if not (mirror := mirror_of(layouts[0], layouts[numbers.index(first_input)])):
        return None
    twin = None if iteration.twin is None else numbers.index(first_input + iteration.twin)
    twin = twin if twin and accessors.is_dense(layouts[twin]) else None
    return (
        Pairing(mirror, iteration.in_place, twin)
        if (twin or iteration.in_place) and mirror != sorted(mirror)
        else None
    )


def launch_by(
    traversal: Traversal, functor: Functor, iteration: Iteration, arrays: Mapping[int, Layout]
) -> Launch:
    """With an accessor for each operand that the traversal has given none."""
    numbers, expression, width = list(arrays), functor.expression, traversal.width
    own = {numbers[index]: struct for index, struct in traversal.accessors.items()}
    first_input, mask = len(iteration.outputs), len(iteration.outputs) + len(iteration.inputs)
    head, structs = accessors.head_of(traversal.layouts[0], width), list[Struct]()
    for number, operand in enumerate(iteration.operands):
        if number in own:
            structs.append(own[number])
        elif isinstance(operand, Reduced):
            structs.append(accessors.reduced(operand, len(iteration.shape)))
        elif operand is None:
            structs.append(accessors.scalar(expression.inputs[number - first_input].dtype))
        elif number < first_input:
            structs.append(accessors.output(arrays[number], width, head))
        else:
            # A kernel of its own repays for a plain copy, and where a value serves a whole vector.
            repays = number < mask and (expression.only_converts or not arrays[number].strides[0])
            structs.append(accessors.source(arrays[number], width, head, specialise=repays))
    repeated = tuple([struct.cpp.startswith("Repeated") for struct in structs[first_input:mask]])
    if any(repeated):
        functor = functor_of(expression, functor.uniform, repeated)
    twins = [number for number, struct in own.items() if struct.cpp.startswith("InBox")]
    if twins or IMAGINED in arrays:  # neither moves any bytes of its own
        moved = [layout for number, layout in arrays.items() if number not in (IMAGINED, *twins)]
        traversal = traversal._replace(layouts=moved)
    members = operand_members(structs)
    return launch_of(traversal, "map.cuh", "map", [functor.name], members, (functor,))


def _read(arrays: Mapping[int, Layout], outputs: int) -> list[int]:
    """The places of the plain inputs and the mask among the arrays."""
    return [i for i, (number, x) in enumerate(arrays.items()) if number >= outputs and x.is_plain]


def _widest(layouts: Sequence[Layout], masked: bool, blocks: Blocks) -> int:
    width = accessors.vector_width(layouts)
    return min(width, blocks.masked_width) if masked and layouts[-1].strides[0] else width


def plan_map(expression: Expression, iteration: Iteration, target: Target) -> Launch:
    """The arrays have some bytes; and aligned elements, unless the expression is a bare copy.

    In place, only a launch of the variant "pairs" is safe to run.
    """
    arrays = [x for x in iteration.operands if isinstance(x, Layout)]
    if not (target.may_be_untuned and all(x.aligned for x in arrays)):
        return _plan_tuned(expression, iteration, target)
    if untuned.suits_map(iteration.shape, arrays, target):
        return untuned.plan_map(expression, iteration, target)
    return _plan_tuned(expression, iteration, target)._replace(has_stand_in=True)


def _plan_tuned(expression: Expression, iteration: Iteration, target: Target) -> Launch:
    policy, masked, outputs = target.policy, bool(iteration.mask), len(iteration.outputs)
    inputs = range(outputs, outputs + len(iteration.inputs))
    source = iteration.inputs[0]
    is_copy = bool(expression.only_converts and source and source.is_plain)
    is_copy &= iteration.leading is None
    if is_copy:
        layouts, staged = copies.copy_layouts(iteration, not expression.nodes, target)
        arrays = dict(enumerate(layouts))
        if not expression.nodes:
            expression = formulas.copy(layouts[0].dtype, layouts[0].dtype)
    else:
        arrays = iteration.coalesced()
        layouts = _without_slight_widths(arrays, inputs, target)
        in_order = iteration.leading is not None or iteration.only_reduces
        staged = [] if in_order else to_stage(layouts, _read(arrays, outputs), policy, masked)
    uniform = tuple([number not in arrays or arrays[number].uniform for number in inputs])
    functor = functor_of(expression, uniform)

    cached = is_copy and copies.stays_in_cache(iteration, target)
    if cached and target.effort is Effort.SPECIALISED:
        target = target._replace(policy=policy.for_specialising(layouts[1]))
        if staged and not masked and gathers_from_cache(layouts[0], layouts[1], target):
            staged = []
    elif staged and not is_copy:
        target = target._replace(policy=policy.for_arithmetic(layouts[0], layouts[staged[0]]))
    varying = [x for x in layouts[: len(layouts) - masked] if not x.uniform]
    blocks = blocks_for(functor.cost, varying, functor.tabulated_input >= 0, target)
    widest = _widest(layouts, masked, blocks)

    whole = not (masked or iteration.only_reduces) and iteration.leading is None
    read = [index for index, number in enumerate(arrays) if number >= outputs]
    views = shifted_views([*arrays.values()], read, policy) if whole else []
    traversal: Traversal | None
    if pairing := _pairing(iteration, list(arrays), layouts):
        staged, paired = [], list(arrays).index(outputs)
        shape = policy.paired_box if functor.cost.cheap else blocks.box
        traversal = boxes(layouts, [paired], widest, target, shape, pairing)
    elif views:
        # Only a plain view can be prefetched, since the march's offsets are its own.
        plain = [list(arrays)[index] for index in _read(arrays, outputs) if index in views]
        first_read = next(iter(plain), None)
        staged, traversal = [], march([*arrays.values()], views, first_read, policy)
    else:
        traversal = staging(layouts, staged, _read(arrays, outputs), widest, target, blocks, masked)
    actual = [*arrays.values()]
    traversal = (
        traversal._replace(layouts=actual)
        if traversal
        else linear(actual, widest, blocks.linear, policy, iteration.leading)
    )
    launch = launch_by(traversal, functor, iteration, arrays)

    if staged and target.effort is Effort.HEURISTIC:
        return launch._replace(next_effort=Effort.COST_MODEL)
    # Boxes index their tables at run time, so each thread would copy a constant plan to its stack.
    if not cached or traversal.variant in ("flat", "pairs", "bricks"):
        return launch
    if target.effort is Effort.SPECIALISED:
        return specialised(launch)
    return launch._replace(next_effort=Effort.SPECIALISED)
