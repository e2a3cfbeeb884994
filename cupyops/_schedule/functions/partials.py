"""A weight times a power's partials: its derivatives by the base and by the exponent."""

from functools import partial

from ..._core.layout import Layout
from ..._core.rules import promotion
from ..._graph import formulas
from ..builder import Builder, dtype_of
from ..plan import RESULT, Buffer, Plan, Scalar, Spec

SECOND, WEIGHT, BASE, EXPONENT = 1, 2, 3, 4


def prepare_partials(spec: Spec) -> Plan:
    """The options say which partials are wanted. They go in `out` and, if both are, in SECOND.

    Those two are new arrays of one layout, with the power's shape and dtype.
    """
    (out, second, *_), builder = spec.operands, Builder(spec)
    encode = partial(promotion.as_compute_dtype, compute_dtype=out.dtype)
    inputs: list[Buffer | Scalar] = [
        Buffer(slot, x.broadcast_to(out.shape))
        if isinstance(x, Layout)
        else builder.scalar(slot, encode)
        for slot, x in enumerate(spec.operands)
        if slot >= WEIGHT
    ]
    if out.size:
        dtypes = [dtype_of(x, out.dtype) for x in inputs]
        outputs = [Buffer(RESULT, out), *([Buffer(SECOND, second)] if second else [])]
        builder.map(formulas.partials(dtypes, out.dtype, spec.options), outputs, inputs)
    return builder.finish(out)
