"""Every ufunc and loop of the installed CuPy, bit for bit with and without accelerate().

python -m tools.ufuncs [WORD ...] picks those whose names have one of the words. It needs a GPU.
"""

import gc
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import import_module
from itertools import product
from multiprocessing import get_context
from typing import Any, NamedTuple

import cupy
import ml_dtypes
import numpy as np

import cupyops
from cupyops._core.dtypes import NUMBERS, DType
from tests.generators.policies import AT_ONCE, KERNELS, policy

from .judges import take_everything

SHAPE = 131, 257  # odd, and large enough for a tile of bytes
_MIXED = (
    *("complex64 float32", "float64 complex64", "complex128 int32", "bool complex64"),
    *("float32 float64", "float16 float32", "bfloat16 float32", "uint8 float32", "int64 float16"),
    *("int8 uint8", "int64 uint64"),
)
_MIXING = ("add", "multiply", "true_divide", "less", "maximum", "copy")
# The values of argument i on which CuPy's own loop never ends, or takes minutes.
_ENDLESS: dict[str, Callable[[np.ndarray, int], Any]] = {
    "cupy_round_neg_uint": lambda x, i: (x < 1) & (i == 1),
    "cupyx_scipy_fdtri": lambda x, i: (x > 0) & (x.astype(float) < 1e-300),
    "cupyx_scipy_special_exp1": lambda x, i: np.isnan(x),
}


class Case(NamedTuple):
    ufunc: int  # its place among all of them
    dtypes: tuple[str, ...]
    layouts: tuple[str, ...]
    out: str | None = None  # a dtype to cast the result to


@cache
def ufuncs() -> list[Any]:
    """The private ones too, such as that of `where`, in an order that every process agrees on."""
    import_module("cupyx.scipy.special")
    found = [x for x in gc.get_objects() if isinstance(x, cupy.ufunc)]
    return sorted(found, key=lambda x: (x.name, x.types, [str(op.routine) for op in x._ops.ops]))


def _forms(count: int, rounds: bool) -> list[tuple[str, ...]]:
    """A compiler may round differently round a scalar, or round a value that a vector shares."""
    plain, mixed = ("flat",) * count, ("transposed", "column", "reversed", "row", "one")[:count]
    if count == 1:
        return [plain, mixed] if rounds else [plain]
    scalars = [("flat", *["scalar"] * (count - 1)), ("scalar", *["flat"] * (count - 1))]
    return [plain, mixed, *scalars] if rounds else [("reversed", *scalars[0][1:]), mixed]


def cases(words: list[str]) -> Iterator[Case]:
    for place, ufunc in enumerate(ufuncs()):
        if words and not any(word in ufunc.name for word in words):
            continue
        loops = {tuple(x.name for x in op.in_types) for op in ufunc._ops.ops if op.routine}
        mixes = ufunc.name.removeprefix("cupy_") in _MIXING
        pairs = [tuple(pair.split()) for pair in _MIXED] if mixes else []
        for dtypes in sorted(loops | set(pairs if ufunc.nin == 2 else ())):
            rounds = any("float" in name or "complex" in name for name in dtypes)
            is_ours = ufunc is cupy.power and "float" in dtypes[0]  # and so are its bits
            if set(dtypes) <= set(NUMBERS) and not is_ours:
                yield from (Case(place, dtypes, form) for form in _forms(ufunc.nin, rounds))
        if ufunc.name in ("cupy_copy", "cupy_add"):
            sources, form = (
                ("bool", "int64", "float16", "float32", "float64"),
                ("flat",) * ufunc.nin,
            )
            for source, out in product(sources, ("bool", "uint8", "int64", "float16", "complex64")):
                yield Case(place, (source,) * ufunc.nin, form, out)


def hard_values(dtype: DType, seed: int, tame: bool) -> np.ndarray:
    """Ordinary numbers, special ones, and any bits. Some series end only if they are `tame`."""
    rng, size = np.random.default_rng(seed), SHAPE[0] * SHAPE[1]
    if dtype.kind == "c":
        part = np.dtype(f"f{dtype.itemsize // 2}")
        return np.stack([hard_values(part, 2 * seed + i + 9, tame) for i in (0, 1)], -1).view(
            dtype
        )[..., 0]
    if dtype.kind == "b":
        # A view of bytes may hold any, and all but 0 are true.
        return rng.choice(np.array([0, 0, 0, 0, 1, 1, 2, 255], np.uint8), SHAPE).view(bool)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        ordinary = rng.integers(max(limits.min, -12), 20, size).astype(dtype)
        special = np.array([0, 1, 2] + ([] if tame else [limits.min, limits.max]), dtype)
    else:
        info = ml_dtypes.finfo(dtype)
        ordinary = (rng.standard_normal(size) * rng.choice([0.01, 0.5, 0.5, 8], size)).astype(dtype)
        sizes = [0, 0.5, 1, 2, np.nan, info.smallest_subnormal, info.smallest_normal]
        special = np.array(sizes + ([] if tame else [info.max, np.inf]), dtype)
        special = np.concatenate([special, -special])
    any_bits = ordinary if tame else np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
    chosen = rng.random(size)
    mixed = np.where(chosen < 0.25, rng.choice(special, size), any_bits)
    return np.where(chosen < 0.5, mixed, ordinary).reshape(SHAPE)


def _operands(values: np.ndarray, layout: str) -> list[Any]:
    """Several, for a scalar."""
    if layout == "scalar":
        return list(values[0, :24])
    if layout == "transposed":
        return [cupy.asarray(values.T.copy()).T]
    views = {"flat": (), "column": np.s_[:, :1], "row": 0, "one": np.s_[:1, 0]}
    return [cupy.asarray(values)[views.get(layout, np.s_[::-1, ::-1])]]


def _bits(result: Any) -> bytes:
    """But for NaNs' payloads."""
    values = result.get()
    if values.dtype.kind not in "biu":
        values = values.view(values.real.dtype)
        values[values != values] = np.nan
    return bytes(values.tobytes())


def _outcome(ufunc: Any, operands: tuple[Any, ...], out: str | None) -> Any:
    keywords = {"out": cupy.empty(SHAPE, out), "casting": "unsafe"} if out else {}
    try:
        found = ufunc(*operands, **keywords)
    except cupy.cuda.compiler.CompileException as error:  # its message names a temporary file
        return (type(error),)
    except Exception as error:
        return type(error), str(error)
    return [(x.dtype, x.strides, _bits(x)) for x in (found if ufunc.nout > 1 else [found])]


def check(case: Case) -> str:
    """Returns "same", how it "differs", "refused" by CuPy, or why the call was left."""
    ufunc = ufuncs()[case.ufunc]
    tame = "round" in ufunc.name or (ufunc.nin > 1 and ufunc.name.startswith("cupyx"))
    values = [hard_values(np.dtype(name), seed, tame) for seed, name in enumerate(case.dtypes)]
    if is_endless := _ENDLESS.get(ufunc.name):
        values = [np.where(is_endless(x, i), x.dtype.type(1), x) for i, x in enumerate(values)]
    choices = list(map(_operands, values, case.layouts))
    calls = [tuple(x[i % len(x)] for x in choices) for i in range(max(map(len, choices)))]
    with warnings.catch_warnings(action="ignore"):
        wanted = [_outcome(ufunc, operands, case.out) for operands in calls]
        for kind, changes in KERNELS.items():
            with policy(**AT_ONCE, **changes), cupyops.accelerate("cupy") as use:
                if [_outcome(ufunc, operands, case.out) for operands in calls] != wanted:
                    return f"differs, {kind}"
    if all(type(outcome) is tuple for outcome in wanted):
        return "refused"
    return "same" if use.report().taken else f"left: {use.report().left[0].reason}"


def main() -> None:
    listed, counts = list(cases(sys.argv[1:])), Counter[str]()
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn"), take_everything) as pool:
        for case, outcome in zip(listed, pool.map(check, listed)):
            counts[outcome] += 1
            if outcome != "same":
                print(ufuncs()[case.ufunc].name, *case[1:], outcome, flush=True)
    print(f"{len({case.ufunc for case in listed})} ufuncs, {len(listed):,} cases: {dict(counts)}")
    sys.exit(any(outcome.startswith("differs") for outcome in counts))


if __name__ == "__main__":
    main()
