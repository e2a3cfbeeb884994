"""Transposes with arithmetic on the way."""

from functools import partial

from .._core.dtypes import DType
from .._core.layout import Layout, dense_like
from .._plan.blend_kernel import plan_blend
from .._plan.launch import Launch
from .._rules import overlap, promotion
from .._rules.blending import BlendOptions, Steps, resolve_blend
from .builder import Builder
from .call import RESULT, Buffer, Call, Scalar, Spec

SOURCE, ALPHA, ADD, BETA = 1, 2, 3, 4
_NAMES = {SOURCE: "source", ALPHA: "alpha", ADD: "addend", BETA: "beta"}  # in the kernel


def _compute(
    builder: Builder,
    spec: Spec,
    result: Buffer,
    given: dict[int, Buffer | Scalar],
    numbers: dict[int, DType],
    steps: Steps,
) -> None:
    options, source = BlendOptions(*spec.options), given[SOURCE]
    assert isinstance(source, Buffer)
    out = result if result.layout.aligned else builder.temporary(dense_like(result.layout))

    def plan(operands: dict[int, Buffer | Scalar], in_place: bool) -> Launch:
        inputs: dict[str, Layout | DType | None] = dict.fromkeys(_NAMES.values())
        for slot, x in operands.items():
            inputs[_NAMES[slot]] = x.layout if isinstance(x, Buffer) else numbers[slot]
        conj = options.conj and source.layout.dtype.kind == "c"
        adds_source = options.adds_a and ADD in operands and operands[SOURCE] is source
        return plan_blend(
            out.layout,
            inputs,
            steps,
            conj,
            builder.target,
            adds_source=adds_source,
            in_place=in_place,
        )

    def readable(x: Buffer | Scalar) -> Buffer | Scalar:
        return builder.aligned(builder.apart(x, out)) if isinstance(x, Buffer) else x

    operands = {slot: x if slot == SOURCE else readable(x) for slot, x in given.items()}
    distance = spec.distances.get(SOURCE) if out is result and source.layout.aligned else None
    launch = plan(operands, True) if overlap.reorders(out.layout, source.layout, distance) else None
    if not launch or launch.traversal.variant != "pairs":
        operands[SOURCE] = readable(source)
        launch = plan(operands, False)
    builder.add(launch, out, *map(operands.get, _NAMES))
    if out is not result:
        builder.copy(result, out, purpose="fill a misaligned out")


def prepare_blend(spec: Spec) -> Call:
    (out, source, *terms), options = spec.operands, BlendOptions(*spec.options)
    result, view, steps = resolve_blend(out, source, terms, options)
    numbers = {ALPHA: steps.scaled, ADD: steps.weighted, BETA: steps.weighted}
    builder = Builder(spec)
    given: dict[int, Buffer | Scalar] = {SOURCE: Buffer(SOURCE, view)}
    for slot, term in zip(numbers, terms):
        if isinstance(term, Layout):
            given[slot] = Buffer(slot, term.broadcast_to(view.shape))
        elif term is not None:
            given[slot] = builder.scalar(slot, partial(promotion.as_number, number=numbers[slot]))
    if options.skips_add:
        del given[ADD], given[BETA]
    if result.size:
        _compute(builder, spec, Buffer(RESULT, result), given, numbers, steps)
    loses_imaginary = promotion.loses_imaginary(steps.total, result.dtype)
    return builder.finish(result, loses_imaginary=loses_imaginary)


def prepare_chunk(spec: Spec) -> Call:
    """For a streamed chunk, whose source is in the result's order and may be broadcast."""
    out, source, *terms, _ = spec.operands
    return prepare_blend(spec._replace(operands=(out, source.broadcast_to(out.shape), *terms)))
