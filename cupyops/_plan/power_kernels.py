"""Plans a power, its slopes, the search for a negative exponent, and chains of powers."""

from collections.abc import Mapping, Sequence

from .._core.dtypes import DType
from .._core.layout import Layout, ceil_div, contiguous, memory_order, simplify
from . import operands
from .launch import Kernel, Launch, Traversal, launch_of
from .linear import linear
from .parameters import Parameters, Struct, cpp_type
from .policy import LinearShape, Policy, Target
from .tile.traversal import tile


def _mathematics(dtype: DType, correct: bool) -> str:
    # Only float32 has two methods, so the other dtypes compile one kernel for both roundings.
    return f"Mathematics<{cpp_type(dtype)}, {str(correct and dtype.name == 'float32').lower()}>"


def _disagrees(layout: Layout, policy: Policy) -> bool:
    """Whether walking a simplified layout in the result's order would waste what it reads."""
    if layout.distinct_bytes < policy.min_tiled_bytes:
        return False
    run = layout.dtype.itemsize
    for axis, in_memory in enumerate(memory_order(layout)):
        if axis != in_memory and layout.strides[axis]:
            return run < policy.linear_row_bytes
        run *= layout.shape[axis]
    return False


def _staged(layouts: Sequence[Layout], policy: Policy) -> list[int]:
    """The operands to tile: the largest that disagrees, and any laid out like it."""
    indices = [index for index in range(1, len(layouts)) if _disagrees(layouts[index], policy)]
    indices.sort(key=lambda index: -layouts[index].distinct_bytes)
    steps = [[s // layouts[i].dtype.itemsize for s in layouts[i].strides] for i in indices]
    return [index for index, own in zip(indices, steps) if own == steps[0]]


def _linear_shape(
    number: DType, correct: bool, base: Layout | None, exponent: Layout | None, policy: Policy
) -> LinearShape:
    arrays = [layout for layout in (base, exponent) if layout and not layout.uniform]
    if number.kind in "iu":
        return policy.integer_linear
    if arrays == [base] and arrays[0].dtype.itemsize == 1:
        return policy.tabulated_linear
    if number.itemsize == 2 and len(arrays) == 1:
        return policy.half_and_scalar_linear
    if number.name == "float32":
        return policy.correct_linear if correct else policy.float32_linear
    return policy.power_linear


def plan_power(
    out: Layout,
    base: Layout | None,
    exponent: Layout | None,
    mask: Layout | None,
    *,
    number: DType,
    correct: bool,
    count: int | None,
    target: Target,
) -> Launch:
    """The layouts have one shape and aligned elements. None is a scalar, or no mask."""
    policy, inputs = target.policy, {"base": base, "exponent": exponent, "mask": mask}
    arrays = {"target": out} | {name: layout for name, layout in inputs.items() if layout}
    layouts = simplify(list(arrays.values()), keep_order=count is not None)
    staged = _staged(layouts, policy) if count is None else []
    light = number.name == "float32" and not correct
    shape_of_tile = policy.float32_tile if light else policy.power_tile
    traversal = tile(layouts, staged, target, shape_of_tile) if staged else None
    if not traversal:
        # A base that is constant along rows gets its own kernel, to hoist the logarithm.
        repeated = [1] if base and layouts[1].strides[0] == 0 else []
        shape = _linear_shape(number, correct, base, exponent, policy)
        traversal = linear(layouts, shape, specialised=repeated, count=count)

    given = dict(zip(arrays, traversal.operands))
    structs = {
        "target": given["target"],
        "base": given.get("base", operands.scalar(number)),
        "exponent": given.get("exponent", operands.scalar(number)),
        "mask": given.get("mask", operands.EVERYWHERE),
    }
    leading, provisional = [_mathematics(number, correct)], bool(staged) and not target.search
    return launch_of(traversal, "power/elementwise.cu", "power", leading, structs, provisional)


def plan_slopes(
    out: Layout, inputs: Mapping[str, Layout | None], wanted: tuple[bool, bool], target: Target
) -> Launch:
    """`inputs` are the weight, base and exponent; `wanted`, the slopes by base and by exponent."""
    policy = target.policy
    arrays = {"target": out} | {name: layout for name, layout in inputs.items() if layout}
    layouts = simplify(list(arrays.values()))
    staged = _staged(layouts, policy)
    tiles = tile(layouts, staged, target, policy.power_tile) if staged else None
    traversal = tiles or linear(layouts, policy.slopes_linear)
    given = dict(zip(arrays, traversal.operands))
    structs = {name: given.get(name, operands.scalar(out.dtype)) for name in ("target", *inputs)}
    flags, provisional = [str(flag).lower() for flag in wanted], bool(staged) and not target.search
    return launch_of(traversal, "power/slopes.cu", "slopes", flags, structs, provisional)


def plan_negative_search(
    exponent: Layout, mask: Layout | None, number: DType, count: int | None, target: Target
) -> Launch:
    """Search `exponent`, as converted to `number`, wherever `mask` and `count` would use it."""
    layouts = [exponent, mask] if mask else [exponent]
    if count is None:
        moving = [
            axis for axis in range(len(exponent.shape)) if any(a.strides[axis] for a in layouts)
        ]
        moving.sort(key=lambda axis: -abs(exponent.strides[axis]))
        layouts = [layout.take(moving) for layout in layouts]
    # A linear traversal follows its first layout, which this kernel never writes.
    walked = contiguous(layouts[0].shape, exponent.dtype)
    traversal = linear(simplify([walked, *layouts]), target.policy.power_linear, count=count)
    structs = {
        "exponent": traversal.operands[1],
        "mask": traversal.operands[2] if mask else operands.EVERYWHERE,
    }
    launch = launch_of(traversal, "power/negative.cu", "find_negative", [cpp_type(number)], structs)
    return launch._replace(traversal=traversal._replace(layouts=traversal.layouts[1:]))


def plan_chains(exponents: Layout, element: DType | None, target: Target) -> Launch:
    """`accumulate` down the first axis of `exponents`; or `at`, into an array of `element`."""
    (length, count), threads = exponents.shape, target.policy.chain_threads
    walk = Struct("Chains", {"count": count, "length": length})
    parameters = Parameters({"chains": walk}, [exponents])
    mathematics = _mathematics(exponents.dtype, False)
    expression = f"accumulate<{mathematics}>"
    if element is not None:
        expression = f"power_at<{mathematics}, {cpp_type(element)}>"
    kernel = Kernel("power/sequential.cu", expression, parameters.index_bits, parameters.max_terms)
    widths = (exponents.dtype.itemsize,) * 2
    traversal = Traversal(
        "chains", walk, [], [exponents.reversed()], widths, ceil_div(count, threads), threads
    )
    return Launch(kernel, traversal, parameters)
