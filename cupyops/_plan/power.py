"""Plans a power, the search for a negative exponent, and chains of powers."""

from collections.abc import Sequence

from . import tuning
from .layout import Device, DType, Layout, ceil_div, contiguous, memory_order, simplify
from .operands import EVERYWHERE
from .parameters import Struct, cpp_type, pack
from .plan import NOTHING, Kernel, Launch, Plan
from .stream import stream
from .tile import tile


def _mathematics(dtype: DType, correct: bool) -> str:
    # Only float32 has two methods, so the other dtypes compile one kernel for both roundings.
    return f"Mathematics<{cpp_type(dtype)}, {str(correct and dtype.name == 'float32').lower()}>"


def _disagrees(layout: Layout) -> bool:
    """Whether walking a simplified layout in the result's order would waste what it reads."""
    if layout.distinct_bytes < tuning.MIN_TILED_BYTES:
        return False
    run = layout.dtype.itemsize
    for axis, in_memory in enumerate(memory_order(layout)):
        if axis != in_memory and layout.strides[axis]:
            return run < tuning.STREAMED_ROW_BYTES
        run *= layout.shape[axis]
    return False


def _staged(layouts: Sequence[Layout]) -> list[int]:
    """The operands to tile: the largest that disagrees, and any laid out like it."""
    indices = [index for index in range(1, len(layouts)) if _disagrees(layouts[index])]
    indices.sort(key=lambda index: -layouts[index].distinct_bytes)
    steps = [[s // layouts[i].dtype.itemsize for s in layouts[i].strides] for i in indices]
    return [index for index, own in zip(indices, steps) if own == steps[0]]


def _stream_shape(
    number: DType, correct: bool, base: Layout | None, exponent: Layout | None
) -> tuning.StreamShape:
    arrays = [layout for layout in (base, exponent) if layout and not layout.uniform]
    if number.kind in "iu":
        return tuning.INTEGER_STREAM
    if arrays == [base] and arrays[0].dtype.itemsize == 1:
        return tuning.TABULATED_STREAM
    if number.itemsize == 2 and len(arrays) == 1:
        return tuning.HALF_AND_SCALAR_STREAM
    if number.name == "float32":
        return tuning.CORRECT_STREAM if correct else tuning.FLOAT32_STREAM
    return tuning.POWER_STREAM


def plan_power(
    out: Layout,
    base: Layout | None,
    exponent: Layout | None,
    mask: Layout | None,
    *,
    number: DType,
    correct: bool,
    count: int | None,
    device: Device,
) -> Plan:
    """The layouts have one shape and aligned elements. None is a scalar, or no mask."""
    if out.size == 0 or count == 0:
        return NOTHING
    inputs = (base, exponent, mask)
    layouts = simplify([out, *(a for a in inputs if a)], keep_order=count is not None)
    staged = _staged(layouts) if count is None else []
    light = number.name == "float32" and not correct
    shape_of_tile = tuning.FLOAT32_TILE if light else tuning.POWER_TILE
    traversal = tile(layouts, staged, device, shape_of_tile) if staged else None
    if not traversal:
        # A base that is constant along rows gets its own kernel, to hoist the logarithm.
        repeated = [1] if base and layouts[1].strides[0] == 0 else []
        shape = _stream_shape(number, correct, base, exponent)
        traversal = stream(layouts, shape, specialised=repeated, count=count)

    scalar, arrays = Struct(f"Scalar<{cpp_type(number)}>"), iter(traversal.operands)
    structs = [next(arrays)]
    for layout, absent in zip(inputs, (scalar, scalar, EVERYWHERE)):
        structs.append(next(arrays) if layout else absent)
    return traversal.plan("power/elementwise.cu", "power", [_mathematics(number, correct)], structs)


def plan_negative_search(
    exponent: Layout, mask: Layout | None, number: DType, count: int | None
) -> Plan:
    """Search `exponent`, as converted to `number`, wherever `mask` and `count` would use it."""
    layouts = [exponent, mask] if mask else [exponent]
    if count is None:
        moving = [
            axis for axis in range(len(exponent.shape)) if any(a.strides[axis] for a in layouts)
        ]
        moving.sort(key=lambda axis: -abs(exponent.strides[axis]))
        layouts = [layout.take(moving) for layout in layouts]
    # A stream follows its first layout, which this kernel never writes.
    walked = contiguous(layouts[0].shape, exponent.dtype)
    traversal = stream(simplify([walked, *layouts]), tuning.POWER_STREAM, count=count)
    structs = [*traversal.operands[1:], EVERYWHERE][:2]
    return traversal.plan("power/negative.cu", "find_negative", [cpp_type(number)], structs)


def plan_chains(exponents: Layout, element: DType | None = None) -> Launch:
    """`accumulate` down the first axis of `exponents`; or `at`, into an array of `element`."""
    length, count = exponents.shape
    packed = pack([Struct("Chains", (count, length))], [exponents])
    mathematics = _mathematics(exponents.dtype, False)
    expression = f"accumulate<{mathematics}>"
    if element is not None:
        expression = f"power_at<{mathematics}, {cpp_type(element)}>"
    kernel = Kernel("power/sequential.cu", expression, packed.index_bits, packed.max_terms)
    return Launch(
        kernel, ceil_div(count, tuning.CHAIN_THREADS), tuning.CHAIN_THREADS, 0, packed.data
    )
