"""accelerate() on CuPy arrays. With no GPU, only the calls that it takes can run."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller
from types import SimpleNamespace

import cupy
import cupyx.scipy.special
import numpy as np
import pytest

import cupyops
from cupyops._accelerate import refusals
from cupyops._runtime import admission
from cupyops._runtime.driver import runtime

from .. import programs
from ..helpers import (
    BFLOAT16,
    DTYPES,
    assert_close,
    assert_same,
    assert_same_bits,
    gpu,
    hard_to_convert,
    host,
    numbers,
    operation_of,
    outcome,
    python,
)

VALUES = numbers((30, 20, 16))
pytestmark = pytest.mark.usefixtures("every_call_taken", "tuned")


def assigned(xp, x):
    target = (gpu if xp is cupy else np.array)(np.zeros((16, 20, 32), "f4"))
    target[..., 1:-1] = x.T
    return target


def in_place(xp, x):
    x **= 2.5
    return x


def needs_gpu(*case):
    return pytest.param(*case, marks=pytest.mark.gpu)


CALLS = [
    ("copy", "astype", lambda xp, x: x.T.astype("f8")),
    ("copy", "ascontiguousarray", lambda xp, x: xp.ascontiguousarray(x[:, ::2])),
    ("copy", "assignment", assigned),
    ("copy", "asfortranarray", lambda xp, x: xp.asfortranarray(x, "f2")),
    needs_gpu("copy", "a Fortran matrix", lambda xp, x: xp.asfortranarray(x[0])),
    needs_gpu("copy", "copy", lambda xp, x: x.T.copy()),
    needs_gpu("copy", "copyto", lambda xp, x: (xp.copyto(x[0], x[1, ::-1], where=x[2] > 1), x)[1]),
    needs_gpu("copy", "reshape", lambda xp, x: x.T.reshape(-1, 6)),
    needs_gpu("copy", "ravel", lambda xp, x: x.T.ravel()),
    needs_gpu("copy", "pad", lambda xp, x: xp.pad(x, 2)),
    needs_gpu("copy", "tensordot", lambda xp, x: xp.tensordot(x, x, ([1], [1]))),
    needs_gpu("copy", "einsum", lambda xp, x: xp.einsum("abc,dbe->aced", x, x)),
    needs_gpu("copy", "matmul", lambda xp, x: x[..., ::2] @ x[:, ::2, ::2].mT),
    needs_gpu("copy", "fft", lambda xp, x: xp.fft.fft(x.astype("c16"), axis=0).astype("c8")),
    ("power", "**", lambda xp, x: x.T**x.T),
    ("square", "** 2", lambda xp, x: x**2),
    ("power", "** a NumPy scalar", lambda xp, x: x ** np.float64(2.2)),
    ("power", "2 **", lambda xp, x: 2**x),
    ("power", "**=", in_place),
    ("power", "cupy.power", lambda xp, x: xp.power(x, 0.5, dtype="f8")),
    ("power", "cupy.pow", lambda xp, x: xp.pow(x, 3, x)),
    ("power", "np.power", lambda xp, x: np.power(x, x[0], out=x)),
]


@pytest.mark.parametrize(("operation", "name", "call"), CALLS)
def test_each_hook_catches_its_calls(operation, name, call, launches):
    x = gpu(VALUES)
    with cupyops.accelerate("cupy") as use:
        result = call(cupy, x)
    assert type(result) is cupy.ndarray
    assert operation in map(operation_of, launches)
    assert operation in [row.operation for row in use.report().taken]
    wanted = call(np, VALUES.copy())
    assert result.dtype == wanted.dtype
    np.testing.assert_allclose(host(result), wanted, 1e-5, 1e-5 * (name == "fft"))


def hooked_names():
    hooks = cupy._core._kernel._fusion_thread_local, cupy._core.concatenate_method
    return *hooks, cupy.roll.__code__, cupy.asfortranarray.__code__, "__pow__" in vars(cupy.ndarray)


def test_uses_nest_and_the_last_leaves_cupy_as_it_was(launches):
    before, x = hooked_names(), gpu(VALUES)
    outer = cupyops.accelerate("cupy")
    with cupyops.accelerate("cupy", "cupy") as inner:
        x**2.5
    inner.stop()
    x**2.5
    assert len(launches) == 2
    assert not any(now is then for now, then in zip(hooked_names(), before))
    outer.stop()
    assert hooked_names() == before
    assert [use.report().taken[0].calls for use in (inner, outer)] == [1, 2]
    assert str(outer.report()).splitlines()[1].split() == ["cupy", "power", "2", "0.1", "taken"]


def test_ufuncs_stay_cupys_own_objects(launches):
    power, x = cupy.power, gpu(VALUES)
    with cupyops.accelerate("cupy"):
        assert cupy.power is power
        assert pickle.loads(pickle.dumps(cupy.asfortranarray)) is cupy.asfortranarray
        power(x, 2.5)
    assert len(launches) == 1


def test_a_missing_hook_is_named_and_the_rest_work(monkeypatch, launches):
    monkeypatch.delattr(cupy._core, "concatenate_method")
    with (
        pytest.warns(RuntimeWarning, match="concatenate in cupy") as caught,
        cupyops.accelerate("cupy"),
    ):
        gpu(VALUES) ** 2.5
    assert (len(caught), len(launches)) == (1, 1)
    before = cupy.roll.__code__
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        cupyops.accelerate("cupy")
    assert cupy.roll.__code__ is before


def test_an_unknown_library_is_named():
    with pytest.raises(ValueError, match="not 'jax'"):
        cupyops.accelerate("jax")


class Own(cupy.ndarray):
    pass


LEFT = [
    (refusals.NOT_PLAIN, lambda x: x.view(type=Own) ** 2.5),
    (refusals.NOT_PLAIN, lambda x: cupy.power(x, VALUES)),
    (refusals.UNUSUAL, lambda x: x**10**30),
    (refusals.UNUSUAL, lambda x: x ** x[:7]),
    (refusals.UNUSUAL, lambda x: cupy.power(x, 2, out=gpu(VALUES, "i4"))),
    (refusals.UNUSUAL, lambda x: gpu(VALUES, "c8").astype("f4")),
    (refusals.NOT_PLAIN, lambda x: x.view(type=Own) + x),
    (refusals.NOT_PLAIN, lambda x: cupy.add(x, None)),
    (refusals.NOT_PLAIN, lambda x: cupy.add(x, x, out=VALUES)),
    (refusals.NOT_PLAIN, lambda x: cupy.add(1, 2)),
    (refusals.UNUSUAL, lambda x: x + x[:7]),
    (refusals.UNUSUAL, lambda x: x[0].__iadd__(x)),
    (refusals.UNUSUAL, lambda x: x & x),
    (refusals.UNUSUAL, lambda x: -gpu([True])),
    (refusals.UNUSUAL, lambda x: gpu([1], "u1") + 300),
    (refusals.UNUSUAL, lambda x: gpu([1], "u8") + 2**63),
    (refusals.UNUSUAL, lambda x: x * 1e300),
    (refusals.UNUSUAL, lambda x: gpu([1]).__imul__(2.5)),
    (refusals.UNUSUAL, lambda x: cupy.add(x, 1j, x, casting="unsafe")),
    (refusals.UNUSUAL, lambda x: cupy.add(x, x, x, casting="none of them", dtype="f8")),
    (refusals.UNUSUAL, lambda x: cupy.add(x, x, x, out=x)),
    (refusals.UNUSUAL, lambda x: cupy.add(x, x, x, x)),
    (refusals.UNUSUAL, lambda x: cupy.add(x)),
    (refusals.UNUSUAL, lambda x: cupy.add(x, x, where=x)),
    (refusals.UNUSUAL, lambda x: cupy.add(x, x, dtype="no such thing")),
    (refusals.UNUSUAL, lambda x: cupy.modf(x, out=x)),
    ("up to the compiler", lambda x: cupy.logical_and(x, x)),
    ("up to the compiler", lambda x: x / (1 + 2j)),
    ("up to the compiler", lambda x: 2j**x),
    ("up to the compiler", lambda x: cupyx.scipy.special.gammainc(2.5, x)),
    ("position", lambda x: cupy.arange(9)),
    ("overlap", lambda x: cupy.modf(x, x, x)[1]),
    ("overlap", lambda x: (x[1:].__iadd__(x[:-1]), x)[1]),
    ("overlap", lambda x: (x[1:].__setitem__(..., x[:-1, ::-1]), x)[1]),
]


@pytest.mark.parametrize(("reason", "call"), LEFT)
def test_what_would_change_is_left(reason, call, launches):
    wanted = outcome(call, gpu(VALUES))
    with cupyops.accelerate("cupy") as use:
        got = outcome(call, gpu(VALUES))
    assert any(reason in row.reason for row in use.report().left)
    assert type(got) is type(wanted)
    if type(wanted) is tuple:
        assert got == wanted
    else:
        assert_same(got, wanted)
    assert set(map(operation_of, launches)) <= {"copy"}  # CuPy sets an overlapped input aside


@pytest.mark.gpu
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_conversions_have_cupys_bits(source):
    x = gpu(np.tile(hard_to_convert(source), (2, 1)))
    calls = [cupy.asfortranarray, *(methodcaller("astype", dtype, "F") for dtype in DTYPES)]
    for call in calls:
        wanted = outcome(call, x, on_warning="ignore")
        with cupyops.accelerate("cupy"):
            got = outcome(call, x, on_warning="ignore")
        if type(wanted) is tuple:
            assert got == wanted
        else:
            assert_same_bits(got, wanted)


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        (np.float32(1e-40), np.False_),
        (np.float32(-1e-40), np.float64(-0.0)),
        (np.complex128(1e-40 + 1j), np.complex64(1j)),
    ],
)
def test_conversions_flush_as_cupys_do(value, wanted):
    with cupyops.accelerate("cupy") as use:
        assert_same(gpu([value]).astype(wanted.dtype), [wanted])
    assert use.report().taken


def test_a_copy_that_needs_cupys_conversion_is_still_one_kernel(launches):
    values = numbers((70, 90), "i4", -999, 999)
    with cupyops.accelerate("cupy"):
        assert_same(gpu(values).T.astype(BFLOAT16, "C"), values.T.astype(BFLOAT16))
    assert len(launches) == 1


def test_threads_side_streams_and_graphs():
    def work(seed):
        values = numbers((130, 140 + seed), seed=seed)
        with runtime().new_stream() as stream:
            x = gpu(values)
            assert_close(cupy.ascontiguousarray(x.T) ** 2.5, values.T**2.5)
            stream.begin_capture()
            moved = cupy.ascontiguousarray(x.T)
            result = moved**3
            stream.end_capture().launch(stream)
            assert_close(result, values.T**3)

    with cupyops.accelerate("cupy") as use, ThreadPoolExecutor(4) as pool:
        work(0)  # compiles
        list(pool.map(work, range(1, 8)))
    assert [row.calls for row in use.report().taken] == [16, 16]


def test_a_powers_bits_do_not_depend_on_its_size(monkeypatch):
    monkeypatch.setattr(admission, "plans", admission.TokenBucket(0, 1, np.inf))
    x = gpu(numbers(300_000, "f4", 1e-25, 1e-18))
    with cupyops.accelerate("cupy"):
        for exponent in (3, 1.7):
            assert_same(x[:9] ** exponent, host(x**exponent)[:9])


@pytest.mark.gpu
def test_fuse_and_jit_still_take_the_ufuncs():
    from cupyx import jit

    x = gpu(VALUES)
    with cupyops.accelerate("cupy") as use:

        @cupy.fuse
        def fused(a, out):
            out[...] = cupy.copy(a) ** 2.5 + cupy.power(a, 2)

        @jit.rawkernel()
        def kernel(a):
            a[0] = cupy.power(a[1], a[2])

        out, three = cupy.empty_like(x), gpu([0, 2, 3], "f4")
        fused(x, out)
        kernel[1, 1](three)
        assert "power" not in [row.operation for row in use.report().taken]
        assert_close(cupy.power.outer(x[0, 0], x[0, 1]), np.power.outer(VALUES[0, 0], VALUES[0, 1]))
    assert_close(out, VALUES**2.5 + VALUES**2)
    assert float(three[0]) == pytest.approx(8)


@pytest.mark.gpu
@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_dtypes_stay_cupys(first):
    def dtypes():
        x = cupy.empty(0, first)
        others = [
            *(cupy.empty(0, dtype) for dtype in DTYPES),
            2,
            3,
            2.0,
            -1.0,
            2.5,
            True,
            np.float32(2),
        ]
        calls = (lambda y: (x**y).dtype, lambda y: (y**x).dtype, lambda y: x.__ipow__(y).dtype)
        return [outcome(call, other) for other in others for call in calls]

    wanted = dtypes()
    with cupyops.accelerate("cupy"):
        assert dtypes() == wanted


CUPY = SimpleNamespace(
    permute=lambda x, axes: x.transpose(list(axes)),
    broadcast_to=cupy.broadcast_to,
    copy=lambda x: x.copy("K"),
    contiguous=cupy.ascontiguousarray,
    convert=lambda x, dtype: x.astype(dtype),
    zeros=cupy.zeros,
    power=lambda *arguments, out: cupy.power(*arguments, out=out),
)


def twin_of(x):
    """The same layout over a copy of the memory."""
    own = cupy.empty(x.data.mem.size, "u1")
    own.data.copy_from_device_async(cupy.cuda.MemoryPointer(x.data.mem, 0), own.size)
    return cupy.ndarray(x.shape, x.dtype, own.data + (x.data.ptr - x.data.mem.ptr), x.strides)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(24))
def test_random_programs_are_the_same_with_it_on_and_off(seed):
    values, steps = programs.random_program(
        seed, ["f4", "f8", "f2", "i4", BFLOAT16][: 2 + seed % 4]
    )
    x = gpu(values)
    for step in steps:
        if step[0] == "power in place" and 0 in x.strides:
            continue  # a race, in CuPy
        twin = twin_of(x)
        wanted = outcome(programs.take_step, CUPY, x, step)
        with cupyops.accelerate("cupy"):
            got = outcome(programs.take_step, CUPY, twin, step)
        if type(wanted) is tuple:
            assert got == wanted, step
            continue
        assert (type(got), got.dtype, got.strides) == (
            type(wanted),
            wanted.dtype,
            wanted.strides,
        ), step
        assert (got.data.mem is twin.data.mem) == (wanted.data.mem is x.data.mem), step
        programs.assert_same_but_last_bits(host(got), host(wanted), x.dtype)
        x = wanted


def test_it_imports_no_package_that_cupy_has_not():
    program = """
import sys, cupy
before = set(sys.modules)
import cupyops
cupyops.accelerate("cupy")
own = {"cupyops", *sys.stdlib_module_names}
print([name for name in sys.modules.keys() - before if name.partition(".")[0] not in own])
"""
    assert python("-c", program).stdout == "[]\n"
