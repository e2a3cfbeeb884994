"""CuPy's ufuncs under accelerate(). The emulator builds only their simpler code."""

import linecache
import operator
import re
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cupy
import cupyx.scipy.special
import numpy as np
import pytest

import cupyops
from cupyops._accelerate.cupy import operator_hooks
from cupyops._accelerate.cupy.loops import Loop, borrowed_from, loop_of
from cupyops._accelerate.cupy.lowering import prepare_ufunc
from cupyops._core.device import H100
from cupyops._core.layout import contiguous
from cupyops._graph.expression import apply, expression_of, leaves_of
from cupyops._runtime import cache
from cupyops._runtime.driver import runtime
from cupyops._schedule.plan import Spec
from cupyops._traversals.policy import Target
from tools import ufuncs

from ..conftest import EMULATED
from ..helpers import BFLOAT16, assert_close, assert_same, gpu, host, numbers, outcome
from ..nvrtc import compile_for, ptx_of_cupys

pytestmark = pytest.mark.usefixtures("every_call_taken")
X, Y = numbers((130, 130)), numbers((130, 130), low=-2, seed=1)
COPY = cupy._core.elementwise_copy
FLOAT = np.dtype("f4")


def of(xp, values, dtype=None):
    return gpu(values, dtype) if xp is cupy else np.array(values, dtype)


CALLS = {
    "an operator": lambda xp, x, y: x + y,
    "a scalar on the right": lambda xp, x, y: x * 2.5,
    "a scalar on the left": lambda xp, x, y: 3 - x,
    "a NumPy scalar": lambda xp, x, y: np.float64(0.1) * x,
    "np.*": lambda xp, x, y: np.add(x, y),
    "a comparison": lambda xp, x, y: x > 1,
    "a unary operator": lambda xp, x, y: -x,
    "in place": lambda xp, x, y: x.__iadd__(y),
    "in place on a view": lambda xp, x, y: (x[1:-1, 1:-1].__imul__(2), x)[1],
    "out, cast": lambda xp, x, y: xp.add(x, y, out=(of(xp, X, "f8"),)),
    "out, cast unsafely": lambda xp, x, y: xp.add(x, y, of(xp, X, "i2"), casting="unsafe"),
    "out, larger than the inputs": lambda xp, x, y: xp.add(x[0], 1, y),
    "dtype": lambda xp, x, y: xp.add(x, y, dtype="f8"),
    "mixed dtypes": lambda xp, x, y: of(xp, Y > 0) * x,
    "bytes": lambda xp, x, y: of(xp, X * 80, "u1") & of(xp, X.T * 80, "u1")[::-1],
    "a table of bytes": lambda xp, x, y: of(xp, X * 80, "u1") / 3,
    "float16": lambda xp, x, y: of(xp, X, "f2") + of(xp, Y, "f2"),
    "complex": lambda xp, x, y: of(xp, X + 1j * Y) + y,
    "complex by a real scalar": lambda xp, x, y: of(xp, X + 1j * Y, "c16") / 4,
    "a rolled loop": lambda xp, x, y: x / 3,
    "broadcast": lambda xp, x, y: x[:, :1] - y[0],
    "a tile": lambda xp, x, y: x + y.T,
    "Fortran order": lambda xp, x, y: x.T + y.T,
    "no axes": lambda xp, x, y: x[0, 0, ...] + y[0, 0, ...],
    "where": lambda xp, x, y: xp.where(x > 1, x, y),
    "clip": lambda xp, x, y: x.clip(1, 2),
    "a fill": lambda xp, x, y: (xp.copyto(x[::2], 7.5), x)[1],
    "floats to integers": lambda xp, x, y: y.astype("i2"),
    "an integer power": lambda xp, x, y: of(xp, X, "i4") ** 3,
    "a square root": lambda xp, x, y: x**0.5,
}


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("form", CALLS)
def test_each_form_is_taken(form):
    with cupyops.accelerate("cupy") as use:
        got = CALLS[form](cupy, gpu(X), gpu(Y))
    assert use.report().taken
    assert not use.report().left
    assert type(got) is cupy.ndarray
    assert got.flags.c_contiguous
    assert_same(got, CALLS[form](np, X.copy(), Y.copy()))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("ufunc", "inputs"), [(cupy.add, (X, Y)), (COPY, (X,)), (COPY, (X.T.astype("i2"),))]
)
def test_a_mask_leaves_the_other_elements_alone(ufunc, inputs):
    out, chosen = gpu(Y), Y[0] > 0
    with cupyops.accelerate("cupy") as use:
        assert ufunc(*map(gpu, inputs), out, _where=gpu(chosen)) is out
    assert not use.report().left
    assert_same(out, np.where(chosen, sum(inputs), Y))


@pytest.mark.usefixtures("either_way")
def test_several_results():
    x, given = gpu(Y), gpu(X.T.copy()).T
    with cupyops.accelerate("cupy") as use:
        results = *cupy.frexp(x), *cupy.modf(x, out=(None, given))
    assert [row.calls for row in use.report().taken] == [1, 1]
    assert results[3] is given
    for got, wanted in zip(results, (*np.frexp(Y), *np.modf(Y)), strict=True):
        assert_same(got, wanted)


def test_a_refused_scalar_is_left_even_when_warm():
    x = gpu(X, "u1")
    wanted = outcome(operator.add, x, 300)
    with cupyops.accelerate("cupy") as use:
        x + 3
        assert outcome(operator.add, x, 300) == wanted
        assert_same(x + 4, host(x) + 4)
    assert [row.calls for row in (*use.report().taken, *use.report().left)] == [2, 1]


def test_cupys_warning_names_the_programs_line():
    class Warns(cupy.ufunc):
        __call__ = staticmethod(warnings.warn)  # compiled, as CuPy's own is

    with cupyops.accelerate("cupy"), pytest.warns(UserWarning, match="its own") as caught:
        cupy.ufunc.__call__(Warns("own", 1, 1, cupy.exp._ops), "its own")
    assert caught[0].filename == __file__
    assert "cupy.ufunc.__call__" in linecache.getline(__file__, caught[0].lineno)


def test_cupys_error_is_not_chained_to_ours():
    with cupyops.accelerate("cupy"), pytest.raises((ValueError, RuntimeError)) as caught:
        gpu(X) + gpu(X[:7])
    assert caught.value.__context__ is None


@pytest.mark.parametrize("other", [2, 2.5, True, np.int8(2), "array"], ids=repr)
def test_each_operator_calls_the_ufunc_that_cupys_does(other, monkeypatch):
    x, seen = gpu(X), []
    other = gpu(Y) if other == "array" else other

    def note(ufunc, *arguments):
        seen.append((ufunc, list(map(id, arguments))))

    def calls():
        for name in names:
            getattr(x, name)(*[other] * (name not in ("__neg__", "__abs__", "__invert__")))
        return [seen.pop() for _ in names]

    with cupyops.accelerate("cupy"):
        names = vars(cupy.ndarray).keys() & vars(cupy.ndarray.__base__).keys()
        hooks = {name: getattr(vars(cupy.ndarray)[name], "__globals__", None) for name in names}
        names = [name for name in names if hooks[name] is operator_hooks._SHARED]
        monkeypatch.setitem(operator_hooks._SHARED, "is_fusing", lambda: True)
        monkeypatch.setitem(operator_hooks._SHARED, "call_ufunc", note)
        ours = calls()
    assert len(names) == 42
    watching = SimpleNamespace(is_fusing=lambda: True, call_ufunc=note)
    monkeypatch.setattr(cupy._core._kernel, "_fusion_thread_local", watching)
    assert calls() == ours


def test_operators_still_defer_to_other_types():
    class Reflecting:
        __array_ufunc__ = None
        __radd__ = __rpow__ = __gt__ = lambda self, other: "its own"

    class Overriding(cupy.ndarray):
        __radd__ = __gt__ = lambda self, other: "its own"

    x = gpu(X)
    with cupyops.accelerate("cupy"):
        for other in (Reflecting(), x.view(type=Overriding)):
            assert (x + other, x < other) == ("its own", "its own")
        assert x ** Reflecting() == "its own"
        assert outcome(hash, x)[0] is TypeError


@pytest.mark.parametrize("operate", [operator.add, operator.eq, operator.pow])
def test_compiled_code_can_import_from_under_an_operator(operate):
    """NumPy does, to word its errors. Python then looks in the globals of the nearest frame."""

    class Importing:
        __array_ufunc__ = time.strptime
        __eq__ = __hash__ = None

    wanted = outcome(operate, x := gpu(X), Importing())
    with cupyops.accelerate("cupy"):
        assert outcome(operate, x, Importing()) == wanted
    assert "strptime" in wanted[1]


def test_an_array_on_another_gpu_is_left_even_when_warm():
    if runtime().device_count < 2:
        pytest.skip("needs two GPUs")
    x = gpu(X)
    with cupyops.accelerate("cupy") as use:
        x + x
        with runtime().on_device(1):
            outcome(operator.add, x, x)
    assert [row.calls for row in (*use.report().taken, *use.report().left)] == [1, 1]


def test_threads_take_and_leave_at_once():
    x = gpu(X)

    def work(number):
        outcome(operator.add, x, x[:7], on_warning="default")
        assert_same(x + number, X + number)

    with cupyops.accelerate("cupy") as use:
        work(0)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(99)))
    assert use.report().taken[0].calls > 90  # the counts have no lock


def test_code_that_does_not_compile_is_left():
    ufunc = cupy._core.create_ufunc("own", ("f->f",), "out0 = in0", "struct Pack {};")
    with cupyops.accelerate("cupy") as use:
        got = outcome(ufunc, gpu(X))
    assert [row.reason for row in use.report().left] == ["its kernel did not compile"]
    if not EMULATED:
        assert_same(got, X)


def test_a_borrowed_result_is_sealed_before_another_operation_reads_it():
    multiply = borrowed_from(loop_of(cupy.multiply, [FLOAT] * 2, None), (FLOAT,) * 2, (FLOAT,))
    x, y = leaves_of([FLOAT] * 2)
    total = expression_of((x, y), apply("add", FLOAT, apply(multiply, FLOAT, x, y), x))
    assert [node.operation for node in total.nodes[1:]] == ["seal", "add"]


def test_cost_follows_the_code():
    def cost(routine, dtype="f4", preamble=""):
        return Loop("", preamble, routine, (np.dtype(dtype),), (FLOAT,)).cost.instructions

    assert cost("out0 = max(in0, 1)") == cost("out0 = in0 * in0", "c8") < cost("out0 = exp(in0)")
    assert cost("out0 = exp(in0)") == cost("out0 = 1 / in0") < cost("out0 = abs(in0)", "c8")
    assert cost("out0 = f(in0)", preamble="#include <cupy/xsf/f.h>") > cost("out0 = f(in0)")


def compiled(ufunc, *dtypes, architecture=90):
    inputs = [contiguous((999_999,), np.dtype(x)) if type(x) is str else x for x in dtypes]
    spec = Spec((ufunc, None, None), (None, *inputs), {}, Target.of(H100))
    return compile_for(prepare_ufunc(spec).steps[0].launch.kernel, architecture, "-Xptxas=-v")


@pytest.mark.parametrize("architecture", [75, 90])
@pytest.mark.parametrize(
    ("ufunc", "dtypes"),
    [
        (cupy.tanh, ["float16"]),
        (cupy.add, ["bfloat16", float]),
        (cupy.true_divide, ["complex128", "int8"]),
        pytest.param(cupyx.scipy.special.digamma, ["float64"], marks=pytest.mark.slow),
    ],
)
def test_cupys_code_compiles_under_ours(ufunc, dtypes, architecture):
    log = compiled(ufunc, *dtypes, architecture=architecture).log
    assert set(re.findall(r"(\d+) bytes spill stores", log)) == {"0"}


@pytest.mark.parametrize(
    ("source", "spelt"), [("f8", "double"), pytest.param("i4", "int", marks=pytest.mark.slow)]
)
def test_wide_numbers_are_rounded_to_bfloat16_as_the_installed_cupy_does(source, spelt):
    """CuPy 14.2 rounds them to float32 first, and 14.3 does not."""
    out, x = contiguous((999,), BFLOAT16), contiguous((999,), np.dtype(source))
    plan = prepare_ufunc(Spec((COPY, None, None), (out, x), {}, Target.of(H100)))
    (rounding,) = re.findall(r"cvt\.rn\.bf16\.\w+", ptx_of_cupys("x[0]", spelt))
    assert rounding in compile_for(plan.steps[0].launch.kernel, 90).ptx


@pytest.mark.parametrize("ufunc", [cupy.absolute, cupy.sqrt, cupy.exp, cupy.true_divide])
def test_code_that_gets_no_loop_of_its_own_compares_no_floats(ufunc):
    ptx = compiled(ufunc, *["float32", "int8"][: ufunc.nin], architecture=90).ptx
    assert "nounroll" not in ptx
    assert not re.search(r"\b(setp|set|slct|min|max)\.[\w.]*f32", ptx)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_plain_operators_need_none_of_cupys_code(dtype):
    for ufunc in cupy.add, cupy.multiply, cupy.true_divide, cupy.square, cupy.greater_equal:
        loop = loop_of(ufunc, arrays := [np.dtype(dtype)] * ufunc.nin, None)
        assert loop.operator(arrays, loop.outputs) == ufunc.name
        assert not loop.operator([np.dtype("i2"), *arrays[1:]], loop.outputs)
        assert not loop.operator(arrays, [np.dtype("f2")])


@pytest.mark.gpu
@pytest.mark.parametrize("exponents", [range(120, 135), range(60, 75), range(180, 195), range(256)])
def test_quotients_have_cupys_bits(exponents):
    """Whole vectors must be in range to take the short way, which mixed values seldom are."""
    rng = cupy.random.RandomState(exponents.start)
    low, high = exponents.start << 23, exponents.stop << 23
    a, b = rng.randint(low, high, (2, 1 << 24), "u4").view("f4")
    near_one = rng.randint(126 << 23, 128 << 23, 1 << 24, "u4").view("f4")
    for pair in (a, b), (-a, near_one), (near_one, b), (a, 1.25), (a, 2 - 2**-23), (1000.0, b):
        wanted = cupy.true_divide(*pair)
        with cupyops.accelerate("cupy") as use:
            got = cupy.true_divide(*pair)
        assert use.report().taken
        assert ((got.view("u4") == wanted.view("u4")) | (cupy.isnan(wanted))).all()
        assert (cupy.isnan(got) == cupy.isnan(wanted)).all()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("word", "dtype"),
    [
        ("cupy_multiply", "complex64"),
        *(
            (f"cupy_{name}", "float32")
            for name in ("subtract", "true_divide", "less_equal", "hypot")
        ),
        ("cupy_log1p", "complex128"),
        ("cupy_heaviside", "float32"),
        ("cupy_remainder", "float32"),
        ("cupy_tanh", "float16"),
        ("cupy_frexp", "bfloat16"),
        ("special_ndtr", "float64"),
        *((f"cupy_{name}", "bool") for name in ("bitwise_and", "equal", "copy", "where")),
    ],
)
def test_some_loops_have_cupys_bits(word, dtype):
    """tools.ufuncs has them all."""
    cases = [case for case in ufuncs.cases([word]) if set(case.dtypes) == {dtype}]
    assert set(map(ufuncs.check, cases)) == {"same"}


@pytest.mark.gpu
@pytest.mark.parametrize("word", ["spherical_dyn", "nbdtri"])
def test_lanes_that_leave_a_recursive_function_apart_all_keep_their_results(word):
    cases = [case for case in ufuncs.cases([word]) if set(case.layouts) == {"flat"}]
    assert {ufuncs.check(case) for case in cases if "int" in case.dtypes[0]} == {"same"}


@pytest.mark.gpu
def test_what_is_not_a_ufunc_stays_cupys():
    x, double = gpu(X), cupy.ElementwiseKernel("T x", "T y", "y = 2 * x")
    with cupyops.accelerate("cupy") as use:
        assert_same(double(x), 2 * X)
        assert_close(cupy.fuse(kernel_name="fused")(lambda a: cupy.exp(a) * 2)(x), np.exp(X) * 2)
    assert not use.report().taken


def test_a_graph_replays_taken_calls():
    x = gpu(X)
    with cupyops.accelerate("cupy") as use, runtime().new_stream() as stream:
        x * 2.5 + x
        cache.clear()
        stream.begin_capture()
        scaled = x * 2.5
        result = scaled + x
        stream.end_capture().launch(stream)
        assert_same(result, X * 2.5 + X)
    assert not use.report().left
