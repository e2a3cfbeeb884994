"""Transposes with arithmetic on the way."""

from functools import partial

from ..._core.layout import Layout
from ..._core.rules import promotion
from ..._core.rules.axpby import AxpbyOptions, advice_on, resolve_axpby
from ..._graph import formulas
from ..builder import Builder, dtype_of
from ..plan import RESULT, Buffer, Plan, Scalar, Spec

SOURCE, ALPHA, ADD, BETA = 1, 2, 3, 4


def prepare_axpby(spec: Spec) -> Plan:
    (out, source, *terms), options = spec.operands, AxpbyOptions(*spec.options)
    result, view, steps = resolve_axpby(out, source, terms, options)
    compute_dtypes = {ALPHA: steps.scaled, ADD: steps.weighted, BETA: steps.weighted}
    builder = Builder(spec)
    given: dict[int, Buffer | Scalar] = {SOURCE: Buffer(SOURCE, view)}
    for slot, term in zip(compute_dtypes, terms):
        if isinstance(term, Layout):
            given[slot] = Buffer(slot, term.broadcast_to(view.shape))
        elif term is not None:
            given[slot] = builder.scalar(
                slot, partial(promotion.as_compute_dtype, compute_dtype=compute_dtypes[slot])
            )
    if options.skips_add:
        del given[ADD], given[BETA]
    if result.size:
        dtypes = [
            dtype_of(given[s], own) if s in given else None for s, own in compute_dtypes.items()
        ]
        expression = formulas.axpby([view.dtype, *dtypes], steps, options.conj, result.dtype)
        twin = list(given).index(ADD) if options.adds_a and ADD in given else None
        builder.map(expression, [Buffer(RESULT, result)], list(given.values()), twin=twin)
    loses_imaginary = promotion.loses_imaginary(steps.total, result.dtype)
    advice = advice_on(source.dtype, terms, options.dtype)
    return builder.finish(result, loses_imaginary=loses_imaginary, advice=advice)


def prepare_chunk(spec: Spec) -> Plan:
    """For a streamed chunk, whose source is in the result's order and may be broadcast."""
    out, source, *terms, _ = spec.operands
    return prepare_axpby(spec._replace(operands=(out, source.broadcast_to(out.shape), *terms)))
