"""Random GPU arrays, and checks of results, with nothing beyond NVRTC."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

import cupyops

from .._exec.runtime import Array, runtime
from .suites import Case, PowerCase, TransposeCase, Values

_SAMPLES = 4096

# SplitMix64 (Steele, Lea and Flood) of the element's index.
_UNIFORM = """
__device__ double uniform(unsigned long long index, unsigned long long stream) {
  unsigned long long z = (index * 8 + stream + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return ((z ^ z >> 31) >> 11) / 9007199254740992.0;
}
"""


@cache
def _kernels() -> tuple[Any, Any]:
    cupy = runtime().cupy
    fill = cupy.ElementwiseKernel(
        "float64 low, float64 high, float64 zeros, float64 nans, bool whole, uint64 seed",
        "T out",
        """
        double value = low + (high - low) * uniform(i, 2 * seed), fate = uniform(i, 2 * seed + 1);
        if (whole) value = floor(value);
        out = fate < zeros ? 0.0 : fate < zeros + nans ? nan("") : value;
        """,
        "random_fill",
        preamble=_UNIFORM,
    )
    compare = cupy.ElementwiseKernel(
        "T a, T b", "raw bool found", "if (a != b) found[0] = true", "differ"
    )
    return fill, compare


def random_array(values: Values, seed: int = 0) -> Array:
    """The whole array; `values.seen` takes the view."""
    dtype = np.dtype(values.dtype)
    array = runtime().cupy.empty(values.shape, dtype)
    counted = dtype.kind in "biu"
    high = 2 if dtype.kind == "b" else values.high
    parts = array.view(array.real.dtype) if dtype.kind == "c" else array
    _kernels()[0](values.low, high, values.zeros, values.nans, values.whole or counted, seed, parts)
    return array


def inputs(case: Case) -> list[Any]:
    return [random_array(x, i) if isinstance(x, Values) else x for i, x in enumerate(case.operands)]


def placeholders(case: Case) -> list[Any]:
    return [x.placeholder() if isinstance(x, Values) else x for x in case.operands]


def views(case: Case, arrays: list[Any]) -> list[Any]:
    return [x.seen(a) if isinstance(x, Values) else a for x, a in zip(case.operands, arrays)]


def call_of(case: Case, operands: list[Any]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """cupyops' function, arguments and keywords for a case."""
    if isinstance(case, PowerCase):
        return cupyops.power, tuple(operands), {"rounding": case.rounding, "check": case.check}
    out = operands[1] if case.out else None
    return cupyops.transpose, (operands[0], case.perm), {"out": out, "dtype": case.to}


def differ(a: Array, b: Array) -> bool:
    found = runtime().cupy.zeros(1, bool)
    _kernels()[1](a, b, found)
    return a.shape != b.shape or bool(found.get()[0])


def _transpose_is_right(case: TransposeCase, source: Array, result: Array) -> bool:
    view = source.transpose(case.perm)
    return not differ(view.astype(case.to) if case.to else view, result)


def _power_is_right(operands: list[Any], result: Array) -> bool:
    """Against NumPy in double precision, on a sample that includes both ends."""
    cupy = runtime().cupy
    flat = np.linspace(0, result.size - 1, _SAMPLES).astype(np.int64)
    index = tuple(map(cupy.asarray, np.unravel_index(flat, result.shape)))
    wide: Any = {"c": np.complex128, "i": np.int64}.get(result.dtype.kind, np.float64)
    x, y, got = (
        np.asarray(a if np.isscalar(a) else cupy.broadcast_to(a, result.shape)[index].get())
        .astype(result.dtype)
        .astype(wide)
        for a in (*operands, result)
    )
    with np.errstate(all="ignore"):
        wanted = np.power(x, y).astype(result.dtype).astype(wide)
    if wide is np.int64:
        return np.array_equal(got, wanted)
    limits = ml_dtypes.finfo(result.dtype)
    tolerance = float(limits.eps) * (4 if wide is np.complex128 else 1.01)
    return np.allclose(got, wanted, tolerance, float(limits.smallest_subnormal), equal_nan=True)


def verify(case: Case, operands: list[Any], result: Array) -> None:
    if isinstance(case, PowerCase):
        right = _power_is_right(operands, result)
    else:
        right = _transpose_is_right(case, operands[0], result)
    if not right:
        raise RuntimeError(f"cupyops gave a wrong result for the case {case.name!r}")
