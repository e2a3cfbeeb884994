"""The `prepare` functions for a library's own calls. They leave any that they would change."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from .._core.dtypes import FLOAT8, NUMBERS, DType
from .._core.layout import Layout
from .._core.rules import promotion, shapes
from .._core.rules.elementwise import PowerOptions
from .._schedule import joins
from .._schedule.functions import copies, powers
from .._schedule.plan import FallbackError, Plan, Spec

# PyTorch launches from C++, so it takes a large copy to repay a visit to Python.
MIN_TENSOR_BYTES = 8 << 20

SMALL_TENSOR = "under 8 MiB"
NOT_PLAIN = "an operand is not a plain array on the same GPU"
NOT_REAL = "the result is not real floating-point"
SQUARE_ROOT = "a square root, whose special values differ"
OVERLAP = "the arrays overlap, or are misaligned"
UNUSUAL = "the library refuses it, or treats it specially"


def require(holds: object, reason: str = UNUSUAL) -> None:
    """Or else the call is left."""
    if not holds:
        raise FallbackError(reason)


def wanted_dtype(given: Any) -> DType | None:
    try:
        return None if given is None else np.dtype(given)
    except (TypeError, ValueError) as error:
        raise FallbackError(UNUSUAL) from error


def is_number(dtype: DType) -> bool:
    return dtype.name in NUMBERS and dtype.isnative


def is_real_float(dtype: DType) -> bool:
    return dtype.name in NUMBERS and "float" in dtype.name


def truncates(source: DType, result: DType) -> bool:
    return result.kind in "iu" and source.kind not in "biu"


def leaving_errors(prepare: Callable[[Spec], Plan]) -> Callable[[Spec], Plan]:
    @wraps(prepare)
    def leaving(spec: Spec) -> Plan:
        try:
            return prepare(spec)
        except FallbackError:
            raise
        except Exception as error:  # the library raises its own, or else knows better
            raise FallbackError(UNUSUAL) from error

    return leaving


def _refuse_temporaries(call: Plan) -> Plan:
    if call.temporaries:
        raise FallbackError(OVERLAP)
    return call


def optional(call: Plan) -> Plan:
    """For one with the library's own bits, which can be left to it at any time."""
    return _refuse_temporaries(call)._replace(optional=True)


@leaving_errors
def override_copy(spec: Spec) -> Plan:
    """As copyto, with its operands. The options are `casting`, and the library's name.

    It converts to that library's own bits, so that a copy can be left to it at any time.
    """
    (out, source, mask), (casting, library) = spec.operands, spec.options
    if any(layout and len(layout.shape) > len(out.shape) for layout in (source, mask)):
        raise FallbackError(UNUSUAL)
    if truncates(source.dtype, out.dtype):
        raise FallbackError("floats to integers, which libraries overflow differently")
    if out.dtype != source.dtype and out.dtype.name in FLOAT8:
        raise FallbackError("to 8-bit floats, which libraries overflow differently")
    if promotion.loses_imaginary(source.dtype, out.dtype):
        raise FallbackError(UNUSUAL)
    shapes.check_out(out, out.shape)
    if library == "torch" and out.dtype == source.dtype == bool:
        source = source._replace(dtype=np.dtype(np.uint8))  # PyTorch stores any true byte as 1
    spec = spec._replace(options=(casting,), operands=(out, source, mask))
    return optional(copies.prepare_copyto(spec, library))


@leaving_errors
def override_power(spec: Spec) -> Plan:
    """The options are the library's dtype, and whether it copes with an `out` on an input."""
    (out, *inputs), (dtype, may_overlap) = spec.operands, spec.options
    shape = shapes.broadcast([x.shape for x in inputs if isinstance(x, Layout)])
    if out and (out.shape != shape or not is_real_float(out.dtype)):
        raise FallbackError(UNUSUAL)
    call = powers.prepare_power(spec._replace(options=PowerOptions("unsafe", "C", dtype)))
    return call if may_overlap else _refuse_temporaries(call)


def _check_joinable(spec: Spec) -> None:
    arrays = [x for x in spec.operands if x is not None]
    dtypes = {x.dtype if isinstance(x, Layout) else None for x in arrays}
    if len(dtypes) > 1 or not is_number(arrays[0].dtype):
        raise FallbackError(UNUSUAL)
    if spec.distances:
        raise FallbackError(OVERLAP)


@leaving_errors
def override_concatenate(spec: Spec) -> Plan:
    """The options begin with the axis."""
    _check_joinable(spec)
    return optional(joins.prepare_concatenate(spec._replace(options=spec.options[:1])))


@leaving_errors
def override_roll(spec: Spec) -> Plan:
    """The options begin with the shifts and their axes."""
    _check_joinable(spec)
    return optional(joins.prepare_roll(spec._replace(options=spec.options[:2])))
