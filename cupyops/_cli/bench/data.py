"""Random GPU arrays, and checks of results, with nothing beyond NVRTC."""

from functools import cache, partial
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

import cupyops

from ..._runtime.driver import Array, runtime
from .suites import BlendCase, Case, PowerCase, TransposeCase, Values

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
    if values.real:
        array.imag = 0
    return array


def inputs(case: Case) -> list[Any]:
    return [random_array(x, i) if isinstance(x, Values) else x for i, x in enumerate(case.operands)]


def placeholders(case: Case) -> list[Any]:
    return [x.placeholder() if isinstance(x, Values) else x for x in case.operands]


def views(case: Case, arrays: list[Any]) -> list[Any]:
    return [x.seen(a) if isinstance(x, Values) else a for x, a in zip(case.operands, arrays)]


def call_of(case: Case, operands: list[Any]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """cupyops' function, arguments and keywords for a case."""
    *_, out, where = operands
    if isinstance(case, PowerCase):
        keywords: dict[str, Any] = {"rounding": case.rounding, "check": case.check}
        if case.out:
            keywords |= {"out": out, "where": where if case.where else True, "casting": "unsafe"}
        return cupyops.power, tuple(operands[:2]), keywords
    if isinstance(case, BlendCase):
        alpha, add = case.terms(operands)
        keywords = {"alpha": alpha, "add": add, "beta": case.beta, "conj": case.conj}
        return (
            cupyops.transpose,
            (operands[0], case.perm),
            keywords | {"out": out, "dtype": case.to},
        )
    if case.where:
        return cupyops.copyto, (out, operands[0].transpose(case.perm), "unsafe", where), {}
    return cupyops.transpose, (operands[0], case.perm), {"out": out, "dtype": case.to}


def differ(a: Array, b: Array) -> bool:
    found = runtime().cupy.zeros(1, bool)
    _kernels()[1](a, b, found)
    return a.shape != b.shape or bool(found.get()[0])


def _transpose_is_right(case: TransposeCase, operands: list[Any], result: Array) -> bool:
    source, out, where = operands
    view = source.transpose(case.perm)
    if not case.out:
        return not differ(view.astype(case.to) if case.to else view, result)
    # The whole buffer, so that a write to a gap or under a false mask shows.
    wanted = random_array(case.out, seed=1)
    runtime().cupy.copyto(case.out.seen(wanted), view, "unsafe", where)
    return not differ(wanted, out.base)


def _sample(a: Any, shape: tuple[int, ...]) -> Any:
    """The same elements, both ends among them, of each array that broadcasts to `shape`."""
    if a is None or np.isscalar(a):
        return a
    cupy, flat = runtime().cupy, np.linspace(0, prod(shape) - 1, _SAMPLES).astype(np.int64)
    # As bytes, since CuPy cannot index an 8-bit float.
    readable = a.view(np.uint8) if a.itemsize == 1 else a
    index = tuple(map(cupy.asarray, np.unravel_index(flat, shape)))
    return cupy.broadcast_to(readable, shape)[index].get().view(a.dtype)


def _blend_is_right(case: BlendCase, operands: list[Any]) -> bool:
    """On a call of its own, since each adds to `out` again."""
    view = operands[0].transpose(case.perm)
    t, alpha, add = (_sample(x, view.shape) for x in (view, *case.terms(operands)))
    function, arguments, keywords = call_of(case, operands)
    got = _sample(function(*arguments, **keywords), view.shape)
    wanted = function(t, **keywords | {"alpha": alpha, "add": add, "out": None})
    return (
        np.allclose(got, wanted, 0, 1e-5)
        if got.dtype.kind == "c"
        else got.tobytes() == wanted.tobytes()
    )


def _power_is_right(operands: list[Any], result: Array) -> bool:
    """Against NumPy in double precision."""
    base, exponent, _, where = operands
    sample = partial(_sample, shape=result.shape)
    x, y, got, chosen = map(sample, (base, exponent, result, True if where is None else where))
    number = cupyops.power(x, y, check=False).dtype
    wide: Any = {"c": np.complex128, "i": np.int64, "u": np.int64}.get(number.kind, np.float64)
    with np.errstate(all="ignore"):
        x, y = (np.asarray(a).astype(number).astype(wide) for a in (x, y))
        wanted = np.where(chosen, np.power(x, y).astype(number).astype(got.dtype), got)
    if got.dtype.kind in "iu":
        return np.array_equal(got, wanted)
    limits = max(ml_dtypes.finfo(number), ml_dtypes.finfo(got.dtype), key=lambda info: info.eps)
    tolerance = float(limits.eps) * (16 if wide is np.complex128 else 1.01)
    got, wanted = got.astype(wide), wanted.astype(wide)
    return np.allclose(got, wanted, tolerance, float(limits.smallest_subnormal), equal_nan=True)


def verify(case: Case, operands: list[Any], result: Array) -> None:
    if isinstance(case, PowerCase):
        right = _power_is_right(operands, result)
    elif isinstance(case, BlendCase):
        right = _blend_is_right(case, operands)
    else:
        right = _transpose_is_right(case, operands, result)
    if not right:
        raise RuntimeError(f"cupyops gave a wrong result for the case {case.name!r}")
