"""The `prepare` functions for a library's own calls. They leave any that they would change."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from .._core.dtypes import FLOAT8, NUMBERS, DType
from .._core.layout import Layout
from .._ops import copies, powers
from .._ops.plan import FallbackError, Plan, Spec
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


def is_real_float(dtype: DType) -> bool:
    return dtype.name in NUMBERS and "float" in dtype.name


def _leaving_errors(prepare: Callable[[Spec], Plan]) -> Callable[[Spec], Plan]:
    @wraps(prepare)
    def leaving(spec: Spec) -> Plan:
        try:
            return prepare(spec)
        except (TypeError, ValueError) as error:
            raise FallbackError(UNUSUAL) from error

    return leaving


def _refuse_temporaries(call: Plan) -> Plan:
    if call.temporaries:
        raise FallbackError("the arrays overlap, or are misaligned")
    return call


@_leaving_errors
def override_copy(spec: Spec) -> Plan:
    """As copyto, with its operands. The options are `casting`, and the library's name.

    It converts to that library's own bits, so that a copy can be left to it at any time.
    """
    (out, source, mask), (casting, library) = spec.operands, spec.options
    if any(layout and len(layout.shape) > len(out.shape) for layout in (source, mask)):
        raise FallbackError(UNUSUAL)
    if out.dtype.kind in "iu" and source.dtype.kind not in "biu":
        raise FallbackError("floats to integers, which libraries overflow differently")
    if out.dtype != source.dtype and out.dtype.name in FLOAT8:
        raise FallbackError("to 8-bit floats, which libraries overflow differently")
    if promotion.loses_imaginary(source.dtype, out.dtype):
        raise FallbackError(UNUSUAL)
    shapes.check_out(out, out.shape)
    if library == "torch" and out.dtype == source.dtype == bool:
        source = source._replace(dtype=np.dtype(np.uint8))  # PyTorch stores any true byte as 1
    spec = spec._replace(options=(casting,), operands=(out, source, mask))
    call = copies.prepare_copyto(spec, library)
    return _refuse_temporaries(call)._replace(optional=True)


@_leaving_errors
def override_power(spec: Spec) -> Plan:
    """The options are the library's dtype, and whether it copes with an `out` on an input."""
    (out, *inputs), (dtype, may_overlap) = spec.operands, spec.options
    shape = shapes.broadcast([x.shape for x in inputs if isinstance(x, Layout)])
    if out and (out.shape != shape or not is_real_float(out.dtype)):
        raise FallbackError(UNUSUAL)
    call = powers.prepare_power(spec._replace(options=PowerOptions("unsafe", "C", dtype)))
    return call if may_overlap else _refuse_temporaries(call)
