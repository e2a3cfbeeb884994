"""The `prepare` functions for a library's own calls, which decline whatever they would change."""

from collections.abc import Callable
from functools import wraps

from .._core.dtypes import FLOAT8, NUMBERS, DType
from .._core.layout import Layout, contiguous
from .._ops import copies, powers
from .._ops.call import RESULT, Call, DeclinedError, Spec
from .._rules import promotion, shapes
from .._rules.elementwise import PowerOptions

# Under this, a copy on the GPU takes less time than the host takes to launch it.
MIN_COPY_BYTES = 1 << 20

SMALL = "under 1 MiB"
NOT_PLAIN = "an operand is not a plain array on the same GPU"
NOT_REAL = "the result is not real floating-point"
SQUARE_ROOT = "a square root, whose special values differ"
UNUSUAL = "the library refuses it, or treats it specially"


def is_real_float(dtype: DType) -> bool:
    return dtype.name in NUMBERS and "float" in dtype.name


def _leaving_errors(prepare: Callable[[Spec], Call]) -> Callable[[Spec], Call]:
    @wraps(prepare)
    def offer(spec: Spec) -> Call:
        try:
            return prepare(spec)
        except (TypeError, ValueError) as error:
            raise DeclinedError(UNUSUAL) from error

    return offer


def _decline_temporaries(call: Call) -> Call:
    if call.temporaries:
        raise DeclinedError("the arrays overlap, or are misaligned")
    return call


@_leaving_errors
def offer_copy(spec: Spec) -> Call:
    """As copyto, with its options and operands."""
    out, source, mask = spec.operands
    if any(layout and len(layout.shape) > len(out.shape) for layout in (source, mask)):
        raise DeclinedError(UNUSUAL)
    if out.dtype.kind in "iu" and source.dtype.kind not in "biu":
        raise DeclinedError("floats to integers, which libraries overflow differently")
    if out.dtype != source.dtype and out.dtype.name in FLOAT8:
        raise DeclinedError("to 8-bit floats, which libraries overflow differently")
    if promotion.loses_imaginary(source.dtype, out.dtype):
        raise DeclinedError(UNUSUAL)
    shapes.check_out(out, out.shape)
    return _decline_temporaries(copies.prepare_copyto(spec))._replace(optional=True)


@_leaving_errors
def offer_power(spec: Spec) -> Call:
    """The options are the library's choices: the dtype, and a new result's strides or None for C's.

    Then whether it copes with an `out` that overlaps an input.
    """
    (out, *inputs), (dtype, strides, may_overlap) = spec.operands, spec.options
    shape = shapes.broadcast([x.shape for x in inputs if isinstance(x, Layout)])
    if out and (out.shape != shape or not is_real_float(out.dtype)):
        raise DeclinedError(UNUSUAL)
    result = out or (contiguous(shape, dtype) if strides is None else Layout(shape, strides, dtype))
    operands = list(spec.operands)
    operands[RESULT] = result
    options = PowerOptions("unsafe", dtype=dtype)
    call = powers.prepare_power(spec._replace(options=options, operands=tuple(operands)))
    return call if may_overlap else _decline_temporaries(call)
