import os
import sys
from types import ModuleType

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._runtime import driver

from ..helpers import assert_same, gpu, python

either_place = pytest.mark.parametrize("place", [gpu, np.array])


@either_place
@pytest.mark.parametrize(
    ("axes", "error"),
    [
        ((0, 0), ValueError),
        ((0,), ValueError),
        ((0, 1, 2), ValueError),
        ((0, -3), np.exceptions.AxisError),
    ],
)
@pytest.mark.parametrize("copy", [True, False])
def test_a_bad_permutation_is_named_with_the_shape(place, axes, error, copy):
    with pytest.raises(error) as raised:
        cupyops.transpose(place(np.ones((2, 3))), axes, copy=copy)
    assert str(axes) in str(raised.value)
    assert "(2, 3)" in str(raised.value)


@either_place
@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"axes": (1, 0), "perm": (1, 0)}, TypeError, "not both"),
        ({"axes": (1.0, 0.0)}, TypeError, "integers"),
        ({"axes": (0, 1)}, ValueError, r"out has shape \(3, 2\)"),
        ({"dtype": "f4"}, TypeError, "out has dtype float64"),
        ({"copy": False}, ValueError, "view"),
        ({"device": "gpu"}, ValueError, "device must be"),
    ],
)
def test_transpose_raises_with_nothing_written(place, keywords, error, message):
    out = place(np.zeros((3, 2)))
    with pytest.raises(error, match=message):
        cupyops.transpose(place(np.ones((2, 3))), out=out, **keywords)
    assert_same(out, np.zeros((3, 2)))


@either_place
@pytest.mark.parametrize(
    ("exponent", "keywords", "error", "message"),
    [
        (np.ones(2, "i4"), {}, ValueError, r"broadcast together with shapes \(5000,\) \(2,\)"),
        (np.ones((2, 1), "i4"), {}, ValueError, "out has shape"),
        (2.5, {}, TypeError, "Cannot cast"),
        (2**31, {}, OverflowError, "out of bounds"),
        (-1, {}, ValueError, "negative integer powers"),
        (np.int8(-1), {}, ValueError, "negative integer powers"),
        (np.arange(4998, -2, -1, "i4"), {}, ValueError, "negative integer powers"),
        (np.full(1, 200, "u1"), {"dtype": "i1"}, ValueError, "negative integer powers"),
        ("2", {}, TypeError, "dtype <U1"),
        (None, {}, TypeError, "dtype object"),
        (2, {"dtype": np.longdouble}, TypeError, "supported are"),
        (2, {"where": np.ones(1, "i4")}, TypeError, "where must have dtype bool"),
        (2, {"count": 5001}, ValueError, "count must be"),
        (2, {"count": -1}, ValueError, "count must be"),
        (2, {"rounding": "exact"}, ValueError, "rounding must be"),
        (2, {"order": "X"}, ValueError, "order must be"),
        (2, {"casting": "sometimes"}, ValueError, "casting must be"),
    ],
)
def test_power_raises_with_nothing_written(place, exponent, keywords, error, message):
    x = place(np.full(5000, 3, "i4"))
    with pytest.raises(error, match=message):
        cupyops.power(x, exponent, out=x, **keywords)
    assert_same(cupyops.power(x, 2), np.full(5000, 9, "i4"))


@either_place
def test_count_needs_out(place):
    with pytest.raises(ValueError, match="count needs out"):
        cupyops.power(place(np.ones(3)), 2, count=1)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_correct_rounding_names_its_dtypes(dtype):
    with pytest.raises(ValueError, match="real results, not complex"):
        cupyops.power(gpu([1], dtype), 2, rounding="correct")


def test_correct_rounding_on_the_host_points_to_device():
    with pytest.raises(ValueError, match="device="):
        cupyops.power(np.ones(2, "f4"), 2, rounding="correct")


@pytest.mark.parametrize(
    "call", [lambda x, out: cupyops.power(x, 2, out), lambda x, out: cupyops.transpose(x, out=out)]
)
def test_an_unwritable_out_is_refused(call):
    with pytest.raises(ValueError, match="read-only"):
        call(gpu(np.ones(3)), cupy.broadcast_to(gpu([0.0]), (3,)))
    with pytest.raises(ValueError, match="read-only"):
        call(np.ones(3), np.frombuffer(bytes(24)))
    with pytest.raises(TypeError, match="must be on the GPU"):
        call(gpu(np.ones(3)), np.ones(3))
    with pytest.raises(TypeError, match="must be an array"):
        call(np.ones(3), [0, 0, 0])


def test_an_impossible_size_raises_at_once():
    one = gpu([2.0])
    column = cupy.broadcast_to(one, (2**40, 1))
    with pytest.raises(ValueError, match="too big"):
        cupyops.power(column, column.T)
    with pytest.raises(MemoryError):
        cupyops.transpose(cupy.broadcast_to(one, (2**19, 2**19)))
    assert_same(cupyops.power(one, 2), [4.0])


def test_operands_on_two_gpus():
    first = gpu(np.ones(3))
    # Only the device number matters, so one GPU's memory can stand for the other's.
    relabelled = cupy.cuda.UnownedMemory(first.data.ptr, first.nbytes, first, 1)
    second = cupy.ndarray(3, float, cupy.cuda.MemoryPointer(relabelled, 0))
    for call in (
        lambda: cupyops.power(first, second),
        lambda: cupyops.transpose(first, out=second),
    ):
        with pytest.raises(ValueError, match="different GPUs"):
            call()
    with pytest.raises(ValueError, match="operands are on cuda:0"):
        cupyops.power(first, 2, device="cpu")
    with pytest.raises(ValueError, match="there is no cuda:99"):
        cupyops.power(np.ones(3), 2, device="cuda:99")


def test_without_cupy_the_host_works_and_the_gpu_says_what_to_install():
    done = python(
        "-c",
        "import sys; sys.modules['cupy'] = None\n"
        "from cupyops import *\n"
        "print(power([2], 3), transpose([[1, 2]]).shape, explain(transpose, [[1, 2]]).variant)\n"
        "power([2], 3, device='cuda')",
    )
    assert done.stdout == "[8] (2, 1) flat\n"
    assert "needs CuPy" in done.stderr
    assert 'pip install "cupy-cuda13x>=14.2,<15"' in done.stderr


@pytest.mark.parametrize("name", ["torch", "jax", "scipy.sparse", "xarray", "pandas", "dask.array"])
def test_a_library_that_another_thread_is_importing_breaks_no_call(monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, ModuleType(name))
    for x in (np.ones((2, 3), "f4"), gpu(np.ones((2, 3), "f4"))):
        assert cupyops.transpose(cupyops.power(x, 2)).shape == (3, 2)


def test_optional_libraries_are_not_imported():
    optional = "{'cupy', 'torch', 'jax', 'dask', 'xarray', 'pandas', 'scipy'}"
    script = f"import cupyops, sys; cupyops.power([2], 3); print({optional} & set(sys.modules))"
    assert python("-c", script).stdout == "set()\n"


@pytest.mark.parametrize("missing", ["driver", "NVRTC"])
def test_a_missing_part_of_cuda_is_named(monkeypatch, missing):
    def count_devices():
        if missing == "driver":
            raise cupy.cuda.runtime.CUDARuntimeError(35)
        return 1

    def load_nvrtc():
        raise RuntimeError("libnvrtc.so: cannot open shared object file")

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", count_devices)
    monkeypatch.setattr(cupy.cuda.nvrtc, "getVersion", load_nvrtc)
    real = next(kind for kind in type(driver.runtime()).__mro__ if kind.__name__ == "Runtime")
    with pytest.raises(RuntimeError, match=f"(?s){missing}.*install"):
        real()


def test_a_kernel_cache_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"CUPY_CACHE_DIR": str(tmp_path / "file" / "cache")}
    done = python("-c", "import cupyops; cupyops.power([2], 3, device='cuda')", env=environment)
    assert "Set CUPY_CACHE_DIR" in done.stderr.splitlines()[-1]


@pytest.mark.gpu
def test_our_kernels_need_no_room_in_the_kernel_cache(tmp_path):
    script = """
import cupy, cupyops, numpy, os, pytest
x, cache = cupy.asarray(numpy.ones((3, 4))), os.environ["CUPY_CACHE_DIR"]
os.rmdir(cache)
open(cache, "w").close()
with cupyops.accelerate("cupy"):
    print(x.sum(0).get(), cupyops.power(x[0], 3).get())
pytest.raises(OSError, cupy.sin, x)
"""
    done = python("-c", script, env=os.environ | {"CUPY_CACHE_DIR": str(tmp_path / "cache")})
    assert (done.stdout, done.stderr) == ("[3. 3. 3. 3.] [1. 1. 1. 1.]\n", "")


def test_a_high_rank_on_an_old_driver_names_the_version(monkeypatch, launches):
    monkeypatch.setattr(driver.runtime(), "driver_version", lambda: 12000)
    cupyops.transpose(gpu(np.ones((200, 200), "f4")))
    with pytest.raises(RuntimeError, match="version 530"):
        cupyops.transpose(gpu(np.ones((2,) * 20, "c16")))
    assert len(launches) == 1
