"""The `prepare` functions for a library's own calls, which decline whatever they would change."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from .._core.dtypes import FLOAT8, NUMBERS, DType
from .._core.layout import Layout
from .._ops import copies, powers
from .._ops.call import Call, DeclinedError, Spec
from .._rules import promotion, shapes
from .._rules.elementwise import PowerOptions

# Under this, a copy on the GPU takes less time than the host takes to launch it.
MIN_COPY_BYTES = 1 << 20
# PyTorch launches from C++, so it takes a larger copy to repay a visit to Python.
MIN_TENSOR_BYTES = 8 << 20

SMALL, SMALL_TENSOR = "under 1 MiB", "under 8 MiB"
NOT_PLAIN = "an operand is not a plain array on the same GPU"
NOT_REAL = "the result is not real floating-point"
SQUARE_ROOT = "a square root, whose special values differ"
UNUSUAL = "the library refuses it, or treats it specially"

# In cuda_src/common/conversions.cuh. With the library's own bits, a copy can be left at any time.
_CONVERSIONS = {"cupy": "AsCupy", "torch": "AsTorch"}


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
    """As copyto, with its operands. The options are `casting`, and the library's name."""
    (out, source, mask), (casting, library) = spec.operands, spec.options
    if any(layout and len(layout.shape) > len(out.shape) for layout in (source, mask)):
        raise DeclinedError(UNUSUAL)
    if out.dtype.kind in "iu" and source.dtype.kind not in "biu":
        raise DeclinedError("floats to integers, which libraries overflow differently")
    if out.dtype != source.dtype and out.dtype.name in FLOAT8:
        raise DeclinedError("to 8-bit floats, which libraries overflow differently")
    if promotion.loses_imaginary(source.dtype, out.dtype):
        raise DeclinedError(UNUSUAL)
    shapes.check_out(out, out.shape)
    if library == "torch" and out.dtype == source.dtype == bool:
        source = source._replace(dtype=np.dtype(np.uint8))  # PyTorch stores any true byte as 1
    spec = spec._replace(options=(casting,), operands=(out, source, mask))
    call = copies.prepare_copyto(spec, conversion=_CONVERSIONS[library])
    return _decline_temporaries(call)._replace(optional=True)


@_leaving_errors
def offer_power(spec: Spec) -> Call:
    """The options are the library's dtype, and whether it copes with an `out` on an input."""
    (out, *inputs), (dtype, may_overlap) = spec.operands, spec.options
    shape = shapes.broadcast([x.shape for x in inputs if isinstance(x, Layout)])
    if out and (out.shape != shape or not is_real_float(out.dtype)):
        raise DeclinedError(UNUSUAL)
    call = powers.prepare_power(spec._replace(options=PowerOptions("unsafe", "C", dtype)))
    return call if may_overlap else _decline_temporaries(call)
