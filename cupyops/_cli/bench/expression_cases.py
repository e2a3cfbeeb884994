"""Lines of array code to time under accelerate(). Importing them needs no GPU."""

import json
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from .suites import Values, random_shape

SURVEYED_BYTES, SURVEYED_CASES = 200e6, 300

# By the kinds of dtype that they take, in NumPy's letters.
_UFUNCS = {
    "biufc": "add multiply equal not_equal less greater_equal maximum minimum absolute",
    "iufc": "subtract negative true_divide square sign sqrt",
    "iuf": "floor_divide remainder fmin fmax logical_and logical_not",
    "biu": "bitwise_and bitwise_or bitwise_xor invert",
    "iu": "left_shift right_shift",
    "fc": "exp expm1 log log10 log1p sin cos tan arcsin arctan sinh tanh reciprocal isnan isfinite",
    "f": "exp2 log2 cbrt arctan2 hypot logaddexp copysign floor ceil rint trunc deg2rad signbit",
    "c": "conjugate",
}
_DTYPES = (
    *("bool", "int8", "uint8", "int16", "int32", "uint32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
_REDUCTIONS = {
    "biufc": "sum mean max min any all count_nonzero",
    "iufc": "prod var std argmax argmin",
    "iuf": "ptp",
    "f": "nansum nanmean nanstd nanargmax",
}
_LAYOUTS = ("contiguous", "cropped", "reversed", "permuted", "misaligned")


@dataclass(frozen=True)
class ExpressionCase:
    name: str
    arrays: dict[str, Values]
    code: str  # in which `xp` is the library
    fuses: bool = False


def _values(text: str) -> Values:
    code, *shape = text.split()
    dtype = np.dtype(code)
    return Values(tuple(map(int, shape)), dtype.name, high=127 if dtype.kind in "iu" else 1)


def listed(suite: str) -> list[ExpressionCase]:
    cases = json.loads((Path(__file__).parent / "cases" / f"{suite}.json").read_text())
    fuses = suite in ("groups", "idioms")
    return [
        ExpressionCase(x["name"], {k: _values(v) for k, v in x["arrays"].items()}, x["code"], fuses)
        for x in cases
    ]


def _operand(rng: np.random.Generator, shape: tuple[int, ...], dtype: str, layout: str) -> Values:
    view, axes, rank = [":"] * len(shape), None, len(shape)
    if layout == "cropped":
        shape, view = tuple(n + 2 for n in shape), ["1:-1"] * rank
    elif layout == "misaligned":
        shape, view[0] = (shape[0] + 1, *shape[1:]), "1:"
    elif layout == "reversed":
        view[rng.integers(rank)] = "::-1"
    elif layout == "permuted":
        axes = tuple(rng.permutation(rank).tolist())
        shape = tuple(shape[axes.index(axis)] for axis in range(rank))
    elif layout == "broadcast":
        kept = rng.permutation(rank)[: rng.integers(rank)]
        shape = tuple(n if axis in kept else 1 for axis, n in enumerate(shape))
    low, high = (1, 7) if _kind(dtype) in "iu" else (0, 2) if dtype == "bool" else (0.1, 0.9)
    return Values(shape, dtype, low, high, ",".join(view), axes=axes)


def _kind(dtype: str) -> str:
    return "f" if np.dtype(dtype) == ml_dtypes.bfloat16 else np.dtype(dtype).kind


def _draw(
    rng: np.random.Generator, functions: dict[str, str], nbytes: float
) -> tuple[str, str, tuple[int, ...]]:
    """A function, a dtype that it takes, and a shape of rank 1 to 4, all uniformly."""
    choices = [(name, kinds) for kinds, names in functions.items() for name in names.split()]
    function, kinds = choices[rng.integers(len(choices))]
    dtype = str(rng.choice([name for name in _DTYPES if _kind(name) in kinds]))
    rank = int(rng.integers(1, 5))
    return function, dtype, random_shape(rng, rank, nbytes / np.dtype(dtype).itemsize)


def random_ufuncs(
    seed: int, count: int = SURVEYED_CASES, nbytes: float = SURVEYED_BYTES
) -> list[ExpressionCase]:
    """Each operand has a layout of its own."""
    rng = np.random.default_rng(seed)
    cases = []
    for number in range(count):
        ufunc, dtype, shape = _draw(rng, _UFUNCS, nbytes)
        layouts = [str(rng.choice(_LAYOUTS))]
        if getattr(np, ufunc).nin == 2:
            layouts.append(str(rng.choice([*_LAYOUTS, "broadcast", "scalar"])))
        named = dict(zip("ab", layouts))
        arrays = {k: _operand(rng, shape, dtype, x) for k, x in named.items() if x != "scalar"}
        scalar = "True" if dtype == "bool" else "3"
        code = f"xp.{ufunc}({', '.join(k if k in arrays else scalar for k in named)})"
        name = f"{number} {ufunc} {dtype} {'x'.join(map(str, shape))} {' and '.join(layouts)}"
        cases.append(ExpressionCase(name, arrays, code))
    return cases


def random_reductions(
    seed: int, count: int = SURVEYED_CASES, nbytes: float = SURVEYED_BYTES
) -> list[ExpressionCase]:
    """Each reduces a random set of axes, of an array in a random layout."""
    rng = np.random.default_rng(seed)
    cases = []
    for number in range(count):
        function, dtype, shape = _draw(rng, _REDUCTIONS, nbytes)
        if dtype == "bfloat16" and function in ("var", "std", "nanmean", "nanstd"):
            dtype = "float16"  # CuPy's own code for these was not written for it
        layout, rank = str(rng.choice(_LAYOUTS)), len(shape)
        axes = tuple(sorted(rng.permutation(rank)[: rng.integers(1, rank + 1)].tolist()))
        name = f"{number} {function} {dtype} {'x'.join(map(str, shape))} {layout} over {axes}"
        arrays = {"a": _operand(rng, shape, dtype, layout)}
        cases.append(ExpressionCase(name, arrays, f"xp.{function}(a, {axes})"))
    return cases
