"""Judges powers, with no help from cupyops. Arrays are NumPy's, or CuPy's for speed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gmpy2
import ml_dtypes
import mpmath
import numpy as np

# A float64 power is within this many ulp of a 24-bit format; nearer a tie, MPFR decides.
_UNDECIDED = 2.0**-25


def namespace(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return np
    import cupy

    return cupy


def to_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else np.asarray(array.get())


def widen(array: Any) -> Any:
    """float64 values, decoded from the bits: CuPy's own conversion flushes subnormals."""
    xp, limits = namespace(array), ml_dtypes.finfo(array.dtype)
    bits = array.view(f"u{array.itemsize}").astype(np.int64)
    field = (bits >> limits.nmant & (1 << limits.nexp) - 1).astype(np.int32)
    fraction = bits & (1 << limits.nmant) - 1
    whole = xp.where(field > 0, fraction + (1 << limits.nmant), fraction).astype(np.float64)
    size = xp.ldexp(whole, xp.maximum(field, 1) + (limits.minexp - 1 - limits.nmant))
    size = xp.where(field == (1 << limits.nexp) - 1, xp.where(fraction > 0, np.nan, np.inf), size)
    return xp.where(bits >> limits.bits - 1 > 0, -size, size)


def correctly_rounded(x: np.ndarray, y: np.ndarray, dtype: Any) -> np.ndarray:
    """MPFR's powers of float64 operands, rounded once to `dtype`, as float64."""
    limits = ml_dtypes.finfo(dtype)
    context = gmpy2.context(
        precision=limits.nmant + 1,
        emin=limits.minexp - limits.nmant + 1,
        emax=limits.maxexp,
        subnormalize=True,
    )
    pairs = [(gmpy2.mpfr(a), gmpy2.mpfr(b)) for a, b in zip(x.tolist(), y.tolist())]
    return np.array([float(context.pow(a, b)) for a, b in pairs])


def same_values(a: Any, b: Any) -> Any:
    """Equality that tells zeros apart and not NaNs."""
    xp = namespace(a)
    return ((a == b) & (xp.signbit(a) == xp.signbit(b))) | ((a != a) & (b != b))


@dataclass
class Score:
    count: int = 0
    worst_normal: float = 0  # ulp
    worst_subnormal: float = 0
    misrounded: int = 0

    def add(self, errors: Any, subnormal: Any) -> None:
        xp = namespace(errors)
        self.count += errors.size
        self.worst_normal = max(self.worst_normal, float(xp.where(subnormal, 0, errors).max()))
        self.worst_subnormal = max(
            self.worst_subnormal, float(xp.where(subnormal, errors, 0).max())
        )

    def __str__(self) -> str:
        return (
            f"{self.count:>14,} powers, worst {self.worst_normal:.4f} ulp "
            f"(subnormal {self.worst_subnormal:.4f}), {self.misrounded:,} not correctly rounded"
        )


def judge_narrow(score: Score, x: Any, y: Any, result: Any) -> None:
    """Score float16, bfloat16 or float32 powers."""
    xp, limits = namespace(result), ml_dtypes.finfo(result.dtype)
    x, y, got = xp.broadcast_arrays(widen(x), widen(y), widen(result))
    with np.errstate(all="ignore"):
        wanted = xp.power(x, y)
        ceiling = 2.0**limits.maxexp  # infinity counts as the next power of two
        clipped = xp.clip(wanted, -ceiling, ceiling)
        binade = xp.clip(xp.frexp(clipped)[1] - 1, limits.minexp, limits.maxexp - 1)
        binade = xp.where(wanted == 0, limits.minexp, binade).astype(np.int32)
        errors = xp.ldexp(abs(xp.clip(got, -ceiling, ceiling) - clipped), limits.nmant - binade)
    errors = xp.where((got != got) | (xp.signbit(got) != xp.signbit(wanted)), np.inf, errors)
    errors = xp.where(wanted != wanted, xp.where(got != got, 0, np.inf), errors)
    score.add(errors, abs(wanted) < float(limits.smallest_normal))
    score.misrounded += int((errors > 0.5 + _UNDECIDED).sum())
    close = abs(errors - 0.5) <= _UNDECIDED
    x, y, got = (to_host(array[close]) for array in (x, y, got))
    score.misrounded += int((got != correctly_rounded(x, y, result.dtype)).sum())


def judge_double(score: Score, x: np.ndarray, y: np.ndarray, result: np.ndarray) -> None:
    """Score float64 powers against MPFR at 120 bits."""
    wanted = correctly_rounded(x, y, np.float64)
    right = same_values(result, wanted)
    errors = np.where(right, 0, np.inf)
    with gmpy2.context(precision=120):
        ceiling = gmpy2.mpfr(2) ** 1024
        for i in np.flatnonzero(np.isfinite(x) & np.isfinite(y) & (x != 0) & ~np.isnan(wanted)):
            exact = min(abs(gmpy2.mpfr(x[i]) ** gmpy2.mpfr(y[i])), ceiling)
            if not np.isnan(result[i]) and np.signbit(result[i]) == np.signbit(wanted[i]):
                binade = min(max(gmpy2.get_exp(exact) - 1, -1022), 1023) if exact else -1022
                distance = abs(min(abs(gmpy2.mpfr(result[i])), ceiling) - exact)
                errors[i] = float(distance / gmpy2.mpfr(2) ** (binade - 52))
    score.add(errors, abs(wanted) < 2.0**-1022)
    score.misrounded += int((~right).sum())


def complex_errors(z: np.ndarray, w: np.ndarray, *results: np.ndarray) -> Iterator[np.ndarray]:
    """Each result's distance from mpmath's, relative to the modulus, in units of epsilon."""
    with mpmath.workprec(120):
        exact = [mpmath.power(a, b) for a, b in zip(z.tolist(), w.tolist())]
        for result in results:
            errors = [float(abs(got - e) / abs(e)) for got, e in zip(result.tolist(), exact)]
            yield np.array(errors) / np.finfo(z.dtype).eps
