"""The reasons to leave a call to its library, and the tests for them that libraries share."""

from collections.abc import Callable
from functools import lru_cache, wraps

from .._core.dtypes import NUMBERS, DType
from .._schedule.plan import FallbackError, Plan, Spec

# PyTorch launches from C++, so it takes a large copy to repay a visit to Python.
MIN_TENSOR_BYTES = 8 << 20

SMALL_TENSOR = "under 8 MiB"
NOT_PLAIN = "an operand is not a plain array on the same GPU"
NOT_REAL = "the result is not real floating-point"
SQUARE_ROOT = "a square root or a reciprocal, which has the library's bits"
OVERLAP = "the arrays overlap, or are misaligned"
UNUSUAL = "the library refuses it, or treats it specially"


def require(holds: object, reason: str = UNUSUAL) -> None:
    """Or else the call is left."""
    if not holds:
        raise FallbackError(reason)


@lru_cache(maxsize=64)  # NumPy works a dtype's name out afresh each time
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
