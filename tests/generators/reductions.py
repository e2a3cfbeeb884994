"""Random reductions under accelerate(), checked against NumPy in a wider dtype.

As in cases.py, a case's arrays are views of one poisoned buffer.
"""

import warnings
from random import Random
from typing import Any
from unittest.mock import patch

import cupy
import ml_dtypes
import numpy as np

import cupyops
from cupyops._backends.cupy import arrays as cupy_arrays
from cupyops._core.layout import Shape
from cupyops._graph import table
from cupyops._runtime import admission, background
from cupyops._traversals.policy import TeamShape

from .cases import Arena, Placed, random_shape

FUNCTIONS = tuple(row.name for row in table.FUNCTIONS.values() if row.reducing)
# Small arrays then take several passes, as the largest do.
MANY_PASSES: dict[str, Any] = {
    "team": TeamShape(threads=64, min_turns=1, max_turns=2, min_split_bytes=0)
}


def _wide(dtype: Any) -> Any:
    return {"c": np.clongdouble, "f": np.longdouble, "V": np.longdouble}.get(dtype.kind, dtype)


def _fill(array: np.ndarray, function: str, rng: np.random.Generator) -> None:
    """With many ties, some zeros, and NaNs: always for a function that skips them."""
    kind, shape = array.dtype.kind, array.shape
    values: Any = rng.integers(0 if kind in "bu" else -40, 2 if kind == "b" else 90, shape)
    if function in ("any", "all"):
        values = (rng.random(shape) < 10 ** rng.uniform(-4, -1)) ^ (function == "all")
    elif "prod" in function and kind in "iu":
        values |= 1  # so that wrapping never gives zero
    elif "prod" in function and kind != "b":
        values = np.where(values > 80, -1, 1) * 2.0 ** (rng.random(shape) < 4 / array.size)
    elif kind not in "biu":
        values = values / 256 + 0.0
    if kind == "c":
        values = values * rng.choice([1, 1j], shape)
    if kind not in "biu" and (function.startswith("nan") or rng.random() < 0.3):
        values = np.where(rng.random(shape) < 10 ** rng.uniform(-4, -0.5), np.nan, values)
        values.flat[rng.integers(values.size)] = np.nan
    array[...] = values


def expected(function: str, values: np.ndarray, axes: Shape, **keywords: Any) -> Any:
    """As NumPy; but a position may span several axes, and is -1 if all the elements are NaNs."""
    divides = function.endswith(("mean", "var", "std"))
    values = values.astype(_wide(np.result_type(values, "f8") if divides else values.dtype))
    if "arg" in function:
        kept = [axis for axis in range(values.ndim) if axis not in axes]
        rows = values.transpose(*kept, *sorted(axes)).reshape(*[values.shape[i] for i in kept], -1)
        empty = np.isnan(rows).all(-1) & function.startswith("nan")
        found = getattr(np, function)(np.where(empty[..., None], np.zeros_like(rows), rows), -1)
        return np.expand_dims(np.where(empty, -1, found), axes if keywords.get("keepdims") else ())
    if function == "norm":
        return np.sqrt((abs(values) ** 2).sum(axes, **keywords))
    return getattr(np, function)(values, axis=axes, **keywords)


def _arguments(random: Random, function: str, shape: Shape) -> tuple[Shape, dict[str, Any]]:
    rank = len(shape)
    count = random.choice([1, rank]) if function == "norm" else random.randint(1, rank)
    keywords: dict[str, Any] = {}
    if function != "count_nonzero" and random.random() < 0.3:
        keywords["keepdims"] = True
    if function.endswith(("var", "std")) and random.random() < 0.5:
        keywords["ddof"] = 1
    return tuple(random.sample(range(rank), count)), keywords


class LeftError(Exception):
    pass


def _refuse(name: str, reason: str, *call: Any) -> None:
    raise LeftError(reason)


def taken(function: str, array: Any, **keywords: Any) -> Any:
    """Under accelerate(), at any size. It raises where it would have left the call to CuPy."""
    with (
        patch.multiple(admission, SMALL_BYTES=0, plans=admission.TokenBucket(10**9, 1)),
        patch.object(background, "IS_ENABLED", False),
        patch("cupyops._accelerate.cupy.function_hooks.leave", _refuse),
        cupyops.accelerate("cupy"),
    ):
        if function in ("nanmax", "nanmin"):  # whose public forms go on to CuPy's isnan
            return getattr(cupy._core, function)(array, **keywords)
        return getattr(cupy.linalg if function == "norm" else cupy, function)(array, **keywords)


def _assert_close(got: np.ndarray, wanted: Any, function: str, values: np.ndarray) -> None:
    assert got.shape == np.shape(wanted)
    if got.dtype.kind in "biu":
        return np.testing.assert_array_equal(got, np.asarray(wanted).astype(got.dtype))
    epsilon = float(ml_dtypes.finfo(got.dtype).eps)
    tolerance = 0 if function.endswith(("max", "min")) else epsilon * min(got.itemsize, 8)
    # A sum's error goes by its terms, which may cancel.
    floor = tolerance * np.nanmax(abs(values.astype(complex)), initial=0)
    got = got.astype(_wide(got.dtype))
    np.testing.assert_array_equal(np.isnan(got), np.isnan(wanted))
    assert (np.isnan(wanted) | (abs(got - wanted) <= tolerance * abs(wanted) + floor)).all()
    return None


def check_reduction(random: Random, function: str, dtype: Any, max_elements: int = 30_000) -> str:
    """Returns "taken", or the reason why the call was left."""
    arena, rng = Arena(random), np.random.default_rng(random.getrandbits(32))
    shape = tuple(max(n, 1) for n in random_shape(random, max_elements)) or (5,)
    source = arena.place(tuple(n if random.random() < 0.95 else 1 for n in shape), dtype)
    before = arena.buffer()
    _fill(source.on_host(before), function, rng)
    source = Placed(source.layout.broadcast_to(shape), source.start)
    axes, keywords = _arguments(random, function, shape)
    values, axis = source.on_host(before), None if len(axes) == len(shape) else axes
    try:
        result = taken(function, source.on_gpu(cupy_arrays.upload(before)), axis=axis, **keywords)
    except LeftError as left:
        return str(left)
    with warnings.catch_warnings(action="ignore"):
        wanted = expected(function, values, axes, **keywords)
    assert result.flags.c_contiguous
    _assert_close(got := cupy_arrays.download(result), wanted, function, values)

    if function not in ("norm", "count_nonzero") and random.random() < 0.3:
        out = arena.place(got.shape, got.dtype)
        after = arena.buffer()
        after[: before.size] = before
        buffer = cupy_arrays.upload(after)
        taken(function, source.on_gpu(buffer), axis=axis, out=out.on_gpu(buffer), **keywords)
        out.on_host(after)[...] = got
        assert np.array_equal(cupy_arrays.download(buffer), after)
    return "taken"
