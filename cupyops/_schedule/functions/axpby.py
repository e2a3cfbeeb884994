"""Transposes with arithmetic on the way."""

from ..._core.rules import promotion, shapes
from ..._core.rules.axpby import AxpbyOptions, advice_on, resolve_axpby
from ..._graph import formulas, typed
from ..._graph.expression import convert
from ..._graph.views import permuted
from ..passes import plan_graph
from ..plan import RESULT, Plan, Spec
from .operands import leaf, scalars_among

SOURCE, ALPHA, ADD, BETA = 1, 2, 3, 4


def prepare_axpby(spec: Spec) -> Plan:
    (out, source, *terms), options = spec.operands, AxpbyOptions(*spec.options)
    result, _, steps = resolve_axpby(out, source, terms, options)
    alpha, add, beta = given = [
        None if spec.operands[slot] is None else leaf(spec, slot, dtype)
        for slot, dtype in ((ALPHA, steps.scaled), (ADD, steps.weighted), (BETA, steps.weighted))
    ]
    if options.skips_add:
        add = beta = None
    elif options.adds_a:
        spec = spec._replace(distances=spec.distances | {(SOURCE, ADD): 0})
    axes = permuted(shapes.permutation(options.axes, source.shape))
    value = typed.view(typed.array(SOURCE, source.dtype), axes)
    value = convert(formulas.axpby(value, alpha, add, beta, steps, options.conj), result.dtype)
    return plan_graph(
        [typed.store(typed.array(RESULT, result.dtype), value)],
        spec,
        {RESULT: result},
        scalars_among(*given),
        loses_imaginary=promotion.loses_imaginary(steps.total, result.dtype),
        advice=advice_on(source.dtype, terms, options.dtype),
    )


def prepare_chunk(spec: Spec) -> Plan:
    """For a streamed chunk, whose source is in the result's order and may be broadcast."""
    out, source, *terms, _ = spec.operands
    return prepare_axpby(spec._replace(operands=(out, source.broadcast_to(out.shape), *terms)))
