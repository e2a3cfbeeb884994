"""NumPy's promotion for a power, and which conversions the kernels can make."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ..dtypes import CONVERTIBLE, NUMBERS, DType, Kind

NEGATIVE_EXPONENT = "Integers to negative integer powers are not allowed."


def check_number(dtype: DType, action: str, supported: Collection[str] = NUMBERS) -> None:
    if dtype.name not in supported:
        raise TypeError(f"cannot {action} dtype {dtype}: supported are {', '.join(supported)}")
    if not dtype.isnative:
        raise TypeError(
            f"cannot {action} dtype {dtype.str}: a GPU computes only in the native byte order, "
            "which is little-endian"
        )


def check_storable(dtype: DType) -> None:
    if dtype.hasobject:
        raise TypeError(f"arrays of dtype {dtype} cannot go to a GPU")


def check_mask(dtype: DType) -> None:
    if dtype != np.bool_:
        raise TypeError(f"where must have dtype bool, not {dtype}")


def check_conversion(source: DType, target: DType) -> None:
    if source != target:
        check_number(source, "convert from", CONVERTIBLE)
        check_number(target, "convert to", CONVERTIBLE)


def is_complex(kind: Kind) -> bool:
    return kind is complex or getattr(kind, "kind", "") == "c"


def loses_imaginary(source: Kind, target: DType) -> bool:
    return is_complex(source) and target.kind not in "cb"


def double_dtype(dtype: DType | None, *kinds: Kind) -> DType:
    """The `dtype` argument that makes a power a float_power."""
    if dtype is None:
        return np.dtype(np.complex128 if any(map(is_complex, kinds)) else np.float64)
    if dtype not in (np.float64, np.complex128):
        raise TypeError(f"float_power computes in float64 or complex128, not {dtype}")
    return dtype


def loop_dtype(
    base: Kind, exponent: Kind, out: DType | None, dtype: DType | None, casting: Any
) -> DType:
    """The dtype that a power is computed in. Raises NumPy's own errors for a refused cast."""
    for kind in (base, exponent, out, dtype):
        if isinstance(kind, np.dtype):
            check_number(kind, "take powers in")
    if dtype is None and all(getattr(kind, "kind", "") == "b" for kind in (base, exponent)):
        dtype = np.dtype(np.int64)
    # Older versions of ml_dtypes promote bfloat16 to float32 beside a Python float.
    if any(getattr(kind, "name", "") == "bfloat16" for kind in (base, exponent, dtype)):
        weak = np.dtype("bfloat16")
        base, exponent = (weak if k is int or k is float else k for k in (base, exponent))
    if casting == "unsafe" and dtype is not None and dtype.kind != "b":
        return dtype  # the call below would warn of imaginary parts, which is for whoever runs it
    # An empty call, since ufunc.resolve_dtypes crashes on Python scalars with casting="equiv".
    x, y = (np.empty(0, k) if isinstance(k, np.dtype) else k(1) for k in (base, exponent))
    compute_dtype: DType = np.power(x, y, dtype=dtype, casting=casting).dtype
    if out is not None and not np.can_cast(compute_dtype, out, casting):
        np.power(x, y, out=np.empty(0, out), dtype=dtype, casting=casting)
    return compute_dtype


def check_rounding(rounding: str, compute_dtype: DType) -> None:
    if rounding not in ("faithful", "correct"):
        raise ValueError(f"rounding must be 'faithful' or 'correct', not {rounding!r}")
    if rounding == "correct" and compute_dtype.kind == "c":
        raise ValueError(f"rounding='correct' is for real results, not {compute_dtype}")


def may_be_negative(exponent: Kind, compute_dtype: DType) -> bool:
    """Whether an exponent of this kind can be a negative integer as a `compute_dtype`."""
    if compute_dtype.kind != "i":
        return False
    return not (
        isinstance(exponent, np.dtype)
        and exponent.kind in "bu"
        and np.can_cast(exponent, compute_dtype)
    )


def as_compute_dtype(scalar: Any, compute_dtype: DType) -> np.ndarray:
    """A host operand, rounded to the dtype that the power is computed in."""
    if type(scalar) is int:
        if compute_dtype.kind in "iu":
            return np.asarray(scalar, compute_dtype)  # raises OverflowError
        scalar = float(scalar)
    with np.errstate(all="ignore"):
        return np.asarray(scalar).astype(compute_dtype)
