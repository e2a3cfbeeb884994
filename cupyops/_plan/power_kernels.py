"""Plans a power, its slopes, the search for a negative exponent, and chains of powers."""

from collections.abc import Mapping

from .._core.dtypes import DType
from .._core.layout import Layout, contiguous, simplify
from . import operands
from .choice import staging, to_stage
from .launch import Launch, launch_of
from .linear import linear
from .parameters import cpp_type
from .policy import LinearShape, Policy, Target


def _rounds_apart(dtype: DType, correct: bool) -> bool:
    """Whether to round correctly by a second method. The other dtypes have one for both."""
    return correct and dtype.name in ("float32", "float64")


def mathematics(dtype: DType, correct: bool) -> str:
    return f"Mathematics<{cpp_type(dtype)}, {str(_rounds_apart(dtype, correct)).lower()}>"


def _linear_shape(
    number: DType, correct: bool, base: Layout | None, exponent: Layout | None, policy: Policy
) -> LinearShape:
    arrays = [layout for layout in (base, exponent) if layout and not layout.uniform]
    if number.kind in "iu":
        return policy.integer_linear
    if arrays == [base] and arrays[0].dtype.itemsize == 1:
        return policy.tabulated_linear
    if number.itemsize == 2 and len(arrays) == 1:
        return policy.half_and_scalar_linear if arrays == [base] else policy.scalar_and_half_linear
    if _rounds_apart(number, correct):
        return policy.correct_linear
    return policy.float32_linear if number.name == "float32" else policy.power_linear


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
    staged = to_stage(layouts, policy, bool(mask)) if count is None else []
    light = number.name == "float32" and not correct
    shape_of_tile = policy.float32_tile if light else policy.power_tile
    shape_of_brick = policy.float32_brick if light else policy.power_brick
    traversal = staging(layouts, staged, target, shape_of_tile, shape_of_brick, bool(mask))
    if not traversal:
        # A base that is constant along rows gets its own kernel, to hoist the logarithm.
        repeated = [1] if base and layouts[1].strides[0] == 0 else []
        masked_width = policy.masked_power_width if mask else None
        shape = _linear_shape(number, correct, base, exponent, policy)
        traversal = linear(
            layouts, shape, policy, masked_width=masked_width, specialised=repeated, count=count
        )

    given = dict(zip(arrays, traversal.operands))
    structs = {
        "target": given["target"],
        "base": given.get("base", operands.scalar(number)),
        "exponent": given.get("exponent", operands.scalar(number)),
        "mask": given.get("mask", operands.EVERYWHERE),
    }
    leading, provisional = [mathematics(number, correct)], bool(staged) and not target.search
    return launch_of(traversal, "power/elementwise.cu", "power", leading, structs, provisional)


def plan_slopes(
    out: Layout, inputs: Mapping[str, Layout | None], wanted: tuple[bool, bool], target: Target
) -> Launch:
    """`inputs` are the weight, base and exponent; `wanted`, the slopes by base and by exponent."""
    policy = target.policy
    arrays = {"target": out} | {name: layout for name, layout in inputs.items() if layout}
    layouts = simplify(list(arrays.values()))
    staged = to_stage(layouts, policy, False)
    tiles = staging(layouts, staged, target, policy.power_tile, policy.power_brick, False)
    traversal = tiles or linear(layouts, policy.slopes_linear, policy)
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
    policy = target.policy
    traversal = linear(simplify([walked, *layouts]), policy.power_linear, policy, count=count)
    structs = {
        "exponent": traversal.operands[1],
        "mask": traversal.operands[2] if mask else operands.EVERYWHERE,
    }
    launch = launch_of(traversal, "power/negative.cu", "find_negative", [cpp_type(number)], structs)
    return launch._replace(traversal=traversal._replace(layouts=traversal.layouts[1:]))
