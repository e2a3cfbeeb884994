import re
import subprocess
import sys
import warnings
from pathlib import Path

import cupy
import ml_dtypes
import numpy as np

from cupyops._backends.cupy import arrays as cupy_arrays
from cupyops._core.layout import Layout

ROOT = Path(__file__).parents[1]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
REALS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
INTEGERS = [np.dtype(code) for code in "bBhHiIlL"]
COMPLEXES = [np.dtype("c8"), np.dtype("c16")]
FLOAT8 = [np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)]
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


def hard_to_convert(dtype):
    """Values that show a second rounding or a flushed subnormal. For a narrow dtype, all."""
    dtype = np.dtype(dtype)
    if dtype.itemsize <= 2:
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    if dtype.kind == "c":
        parts = hard_to_convert(f"f{dtype.itemsize // 2}")
        pairs = [(parts, parts[::-1]), (parts, np.zeros_like(parts)), (np.zeros_like(parts), parts)]
        return np.concatenate([np.stack(pair, 1).view(dtype)[:, 0] for pair in pairs])
    ties = [1 + 2.0**-digits for digits in (8, 11, 24, 53)] + [1, 1 - 2.0**-25, 1.5]
    if dtype.kind in "iu":
        whole = [int(tie * 2**e) + step for tie in ties for e in range(63) for step in (-1, 0, 1)]
        return np.array(whole + [-n for n in whole]).astype(dtype)
    with np.errstate(all="ignore"):
        exact = np.outer(ties, 2.0 ** np.array([*range(-152, 130), -1074, -1030])).ravel()
        exact = np.concatenate([exact, -exact, [0, -0.0, np.inf, np.nan]]).astype(dtype)
        return np.concatenate([np.nextafter(exact, to) for to in (-np.inf, exact, np.inf)])


def assert_same_bits(got, wanted):
    """But for NaNs' payloads."""
    got, wanted = _alike_on_host(got, wanted)
    if got.dtype.kind in "biu":
        np.testing.assert_array_equal(got.view(f"u{got.itemsize}"), wanted.view(f"u{got.itemsize}"))
    else:
        assert_same(got, wanted)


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


def outcome(call, *arguments, on_warning="error"):
    """The result, or the error's type and message."""
    try:
        with warnings.catch_warnings(action=on_warning):
            return call(*arguments)
    except Exception as error:
        return type(error), str(error)


def python(*arguments, **options):
    """Run a fresh interpreter, which has no emulator."""
    options.setdefault("cwd", ROOT)
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def operation_of(launch):
    """From a kernel's C++ name: "copy", which includes conversions, or such as "power"."""
    name = re.match(r"(?:untuned_)?map<(\w+?)(?:_[0-9a-f]{16})?_[0-9a-f]{8},|(\w+)", launch)
    return (name[1] or name[2]).removeprefix("cupy_").replace("convert", "copy")


def torch_capture(graph):
    """A thread of JAX's polls CUDA, and would end a capture in the global mode."""
    mode = "thread_local" if "jax" in sys.modules else "global"
    return sys.modules["torch"].cuda.graph(graph, capture_error_mode=mode)
