import subprocess
import sys
from pathlib import Path

import cupy
import ml_dtypes
import numpy as np

from cupyops._adapters import cupy_arrays
from cupyops._core.layout import Layout

ROOT = Path(__file__).parents[1]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
REALS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
INTEGERS = [np.dtype(code) for code in "bBhHiIlL"]
COMPLEXES = [np.dtype("c8"), np.dtype("c16")]
DTYPES = [np.dtype(bool), *INTEGERS, *REALS, *COMPLEXES]


def gpu(values, dtype=None):
    return cupy_arrays.upload(np.asarray(values, dtype))


def host(array):
    """A NumPy copy of any view, read without the kernels under test."""
    assert isinstance(array, cupy.ndarray)
    layout = cupy_arrays.CUPY.layout(array)
    if not array.size:
        return np.empty(array.shape, array.dtype)
    low, high = layout.bounds
    span = cupy_arrays.empty(Layout((high - low,), (1,), np.dtype("u1")), array.data + low)
    return np.ndarray(
        array.shape, array.dtype, cupy_arrays.download(span), -low, array.strides
    ).copy()


def numbers(shape, dtype="f4", low=0.5, high=3, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def _alike_on_host(*arrays):
    got, wanted = (host(a) if isinstance(a, cupy.ndarray) else np.asarray(a) for a in arrays)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    return got, wanted


def assert_same(got, wanted):
    """The same shape, dtype and values; zeros have signs, and NaNs do not."""
    got, wanted = _alike_on_host(got, wanted)
    if got.dtype in REALS + COMPLEXES:
        with np.errstate(invalid="ignore"):
            got, wanted = (a.astype(complex).ravel().view(float) for a in (got, wanted))
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))
    np.testing.assert_array_equal(got, wanted)


def assert_close(got, wanted):
    got, wanted = _alike_on_host(got, wanted)
    tolerance = 0 if got.dtype.kind in "biu" else 8 * float(ml_dtypes.finfo(got.dtype).eps)
    np.testing.assert_allclose(got.astype(complex), wanted.astype(complex), tolerance)


def python(*arguments, **options):
    """Run a fresh interpreter, which has no emulator."""
    options.setdefault("cwd", ROOT)
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
