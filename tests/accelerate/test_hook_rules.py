"""The hooks' rules, one by one, as they follow from CuPy's source. None needs a kernel."""

import sys
from functools import partial
from types import SimpleNamespace

import cupy
import cupyx.scipy.special
import numpy as np
import pytest

import cupyops
from cupyops._accelerate import refusals
from cupyops._accelerate.cupy import (
    function_hooks,
    join_hooks,
    loops,
    operator_hooks,
    reductions,
    ufunc_hook,
    ufuncs,
    values,
)
from cupyops._accelerate.cupy.loops import Loop, loop_of
from cupyops._core.layout import contiguous
from cupyops._graph.expression import leaves_of
from cupyops._graph.table import FUNCTIONS
from cupyops._runtime import admission, entry, tally
from cupyops._schedule.plan import FallbackError, Plan

from ..families import reduction_plan
from ..helpers import BFLOAT16, DTYPES, ROOT, gpu, numbers, outcome

F4, F8, C8, BOOL = map(np.dtype, ("f4", "f8", "c8", "?"))
MATRIX = contiguous((5, 9), F4)


def kinds_where(holds):
    return "".join(dict.fromkeys(dtype.kind for dtype in DTYPES if holds(dtype)))


@pytest.mark.parametrize(
    ("functions", "kinds"),
    [
        ("any all count_nonzero", "biufVc"),
        ("nanargmax nanargmin", "iufVc"),
        ("argmax argmin sum prod nansum nanprod max min nanmax nanmin ptp", "iu"),
        ("mean var std nanmean nanvar nanstd norm", ""),
    ],
)
def test_the_reductions_that_cupy_may_run_meanwhile(functions, kinds):
    for function in functions.split():
        is_exact = partial(reductions.has_library_bits, FUNCTIONS[function], wanted=None)
        assert kinds_where(is_exact) == kinds
    assert not reductions.has_library_bits(FUNCTIONS["sum"], np.dtype("i4"), F4)


def resolved(function, source, axes=None, dtype=None, ddof=0):
    return reduction_plan(function, source, axes, dtype and np.dtype(dtype), ddof)


@pytest.mark.parametrize(
    ("function", "source", "wanted"),
    [
        *(("mean", "f4", x) for x in ("i4", "u1", "?")),
        ("mean", "i4", "i8"),
        ("nanmean", BFLOAT16, None),
        *((x, BFLOAT16, None) for x in ("var", "std", "norm")),
        ("norm", "i4", None),
        ("var", "i4", "f8"),
        ("var", "f4", "f2"),
        ("nanstd", "f4", "f8"),
        ("sum", "f4", ">f8"),
        ("sum", "f4", "longdouble"),
        ("argmax", "f4", "i4"),
        ("ptp", "?", None),
        ("nanmax", "c8", None),
        ("nanmin", "c16", None),
    ],
)
def test_the_dtypes_whose_reductions_are_left(function, source, wanted):
    with pytest.raises(FallbackError, match=refusals.UNUSUAL):
        resolved(function, contiguous((5, 9), np.dtype(source)), dtype=wanted)


@pytest.mark.parametrize(
    ("function", "length", "ddof", "is_taken"),
    [
        ("var", 2, 1, True),
        ("var", 9, 8, True),
        ("var", 9, 9, False),
        ("var", 9, -1, False),
        ("nanvar", 9, 1, True),
        ("nanvar", 9, 2, False),
        ("sum", 1, 0, False),
        ("std", 2**34, 0, True),
        *((name, 2**34 + 1, 0, name == "sum") for name in ("var", "std", "sum")),
    ],
)
def test_the_lengths_and_degrees_of_freedom_that_are_taken(function, length, ddof, is_taken):
    found = outcome(lambda: resolved(function, contiguous((length,), F4), ddof=ddof))
    assert isinstance(found, Plan) == is_taken


@pytest.mark.parametrize(
    ("function", "source", "axes", "flushes"),
    [
        *((name, MATRIX, (1,), False) for name in ("max", "min", "sum", "var")),
        *((name, MATRIX, (1,), True) for name in ("ptp", "nanmax", "argmax", "argmin", "any")),
        *((name, MATRIX, (0, 1), False) for name in ("max", "argmax", "argmin")),
        ("nanargmax", MATRIX, (0, 1), True),
        ("min", MATRIX, (0,), True),
        ("min", MATRIX.reversed(), (0,), False),
        ("min", MATRIX.reversed(), (1,), True),
        ("min", MATRIX._replace(strides=(72, 4)), (1,), True),
        ("max", contiguous((2**31 - 1,), F4), (0,), False),
        ("max", contiguous((2**31,), F4), (0,), True),
        ("max", contiguous((5, 9), F8), (0,), False),
        *((name, contiguous((9,), BFLOAT16), (0,), True) for name in ("max", "min", "ptp")),
    ],
)
def test_subnormals_are_flushed_unless_cub_would_run(function, source, axes, flushes):
    row = FUNCTIONS[function].reducing
    assert reductions._flushes(row, source, axes, True) == flushes
    if source.dtype == F4 and function not in ("sum", "var"):
        assert reductions._flushes(row, source, axes, False)


@pytest.mark.parametrize(
    ("function", "shape", "axes", "is_left"),
    [
        ("sum", (4, 5, 6), (0,), True),
        ("sum", (4, 5, 6), (0, 1), False),
        ("sum", (4, 5, 6), (1,), False),
        ("argmax", (4, 5, 6), (0, 1), True),
        ("argmax", (2, 2), (0, 1), True),
        ("argmax", (4, 1, 6), (0, 1), False),
    ],
)
def test_a_result_that_cub_would_give_in_fortran_order_is_left(function, shape, axes, is_left):
    found = outcome(resolved, function, contiguous(shape[::-1], F4).reversed(), axes)
    assert (found == (FallbackError, reductions.FORTRAN_ORDER)) == is_left


@pytest.mark.parametrize("exponent", [2, 2.0, -1.0, 0.5, 3, -1, 3.0, True, np.float32(2)], ids=repr)
def test_the_power_operator_calls_the_ufunc_that_cupys_does(exponent, monkeypatch):
    def chosen():
        return [gpu(np.ones(2, dtype)) ** exponent for dtype in DTYPES]

    def note(ufunc, *arguments, dtype=None):
        return ufunc, len(arguments), dtype

    watching = SimpleNamespace(is_fusing=lambda: True, call_ufunc=note)
    monkeypatch.setattr(cupy._core._kernel, "_fusion_thread_local", watching)
    monkeypatch.setitem(operator_hooks._SHARED, "is_fusing", lambda: True)
    monkeypatch.setitem(operator_hooks._SHARED, "call_ufunc", note)
    wanted, undo = chosen(), operator_hooks.hook_operators()
    try:
        assert chosen() == wanted
    finally:
        undo()


def loop(routine, *dtypes, preamble=""):
    *inputs, output = map(np.dtype, dtypes)
    return Loop("own", preamble, routine, tuple(inputs), (output,))


SERIES = "float f(float x) { return logf(x); }"


@pytest.mark.parametrize(
    ("own", "scalars", "reason"),
    [
        (loop("out0 = in0 + i", "f4", "f4"), [], loops.BY_POSITION),
        (loop("out0 = in0 || in1", "f4", "f4", "?"), [], loops.UP_TO_THE_COMPILER),
        (loop("out0 = in0 && in1", "c8", "c8", "?"), [], loops.UP_TO_THE_COMPILER),
        (loop("out0 = in0 && in1", "f8", "f8", "?"), [], ""),
        (loop("out0 = f(in0)", "f4", "f4", preamble=SERIES), [float], loops.UP_TO_THE_COMPILER),
        (loop("out0 = f(in0)", "f4", "f4", preamble=SERIES), [], ""),
        (loop("out0 = f(in0)", "i4", "u4", preamble=SERIES), [int], ""),
        (loop("out0 = f(in0)", "?", "f4", preamble=SERIES), [BOOL], loops.UP_TO_THE_COMPILER),
        (loop("out0 = f(in0)", "f4", "f4"), [float], ""),
        (loop("out0 = in0 * in1", "c8", "c8", "c8"), [complex], ""),
    ],
)
def test_the_loops_whose_bits_cannot_be_promised(own, scalars, reason):
    assert own.reason_to_leave(scalars) == reason


@pytest.mark.parametrize(
    ("own", "arrays", "origins", "has_a_loop"),
    [
        (loop("out0 = in0 + in1", "f4", "f4", "f4"), (F4, None), "ANYWHERE LAUNCH", False),
        (loop("out0 = in0 < in1", "f4", "f4", "?"), (F4, F4), "ANYWHERE ANYWHERE", True),
        (loop("out0 = in0 < in1", "f8", "f8", "?"), (F8, F8), "ANYWHERE ANYWHERE", False),
        (loop("out0 = in0 < in1", "f8", "f8", "?"), (F4, F8), "ANYWHERE ANYWHERE", True),
        (loop("out0 = in0", "f4", "?"), (F4,), "ANYWHERE", True),
        (loop("out0 = exp(in0)", "f4", "f4"), (F4,), "MEMORY", False),
        (loop("out0 = exp(in0)", BFLOAT16, BFLOAT16), (BFLOAT16,), "MEMORY", True),
        (loop("out0 = sin(in0)", "f4", "f4"), (F4,), "MEMORY", True),
        (loop("out0 = sin(in0)", "f8", "f8"), (F4,), "MEMORY", True),
        (loop("out0 = in0 / in1", "f8", "f8", "f8"), (F8, None), "MEMORY LAUNCH", True),
        (loop("out0 = in0 / in1", "i4", "i4", "i4"), (F8, None), "ANYWHERE LAUNCH", False),
        (loop("out0 = in0 * in1", "D", "D", "D"), (C8, F8), "MEMORY_BY_PARTS MEMORY", False),
        (loop("out0 = -in0", "c8", "c8"), (C8,), "MEMORY", False),
        (loop("out0 = sin(in0)", "D", "D"), (np.dtype("D"),), "MEMORY", True),
    ],
)
def test_borrowed_code_gets_the_surroundings_that_it_has_in_cupy(own, arrays, origins, has_a_loop):
    found, own_loops = loops._surroundings(own, arrays, own.outputs)
    assert (found, own_loops != "NONE") == (origins.split(), has_a_loop)


def test_conversions_are_spelt_as_cupy_spells_them():
    assert loops._cast("x", BOOL, F4) == "(x ? 1 : 0)"
    assert loops._cast("x", C8, BOOL) == "(x != decltype(x)())"
    assert loops._cast("x", C8, F4) == "x.real()"
    assert {loops._cast("x", *pair) for pair in ((BOOL, BOOL), (C8, C8), (F4, BOOL))} == {"x"}


def test_only_code_that_needs_complex_numbers_parses_their_header():
    def has_it(ufunc, dtype):
        own = loop_of(ufunc, [np.dtype(dtype)] * ufunc.nin, None)
        return any("complex" in header for header in loops._headers(own, own.inputs))

    assert not any(has_it(cupy.add, dtype) for dtype in "?bHfd")
    assert all(has_it(cupy.add, dtype) for dtype in "Fe")
    assert has_it(cupyx.scipy.special.gamma, "f4")


def test_the_conversions_that_run_cupys_own_code():
    def sources(result):
        real = [x for x in leaves_of(DTYPES) if x.dtype.kind != "c"]
        nodes = {x.dtype.name: ufuncs.conversion(x, np.dtype(result)) for x in real}
        return [name for name, node in nodes.items() if node.operation == "borrowed"]

    assert sources(BFLOAT16) == ["int32", "uint32", "int64", "uint64", "float64"]
    assert sources("u1") == sources("i8") == [x.name for x in DTYPES if x.kind in "fV"]
    assert sources("f2") == sources("?") == []


@pytest.mark.parametrize(
    ("dtype", "taken", "left"),
    [
        ("f2", [65504, -np.inf, np.nan, True], [65505, -1e5, 10**30]),
        ("i8", [2**63 - 1, -(2**63)], [2**63, -(2**63) - 1]),
        ("u8", [2**63 - 1], [2**63, -1]),
        ("f8", [1e308, 2**63 - 1], [2**63, -(2**63) - 1]),
        ("c8", [3e38j], [1e39j]),
    ],
)
def test_a_scalar_that_cupy_would_refuse_or_warn_of_is_left(dtype, taken, left):
    convert = partial(values.converted, dtype=np.dtype(dtype))
    for value in taken:
        np.testing.assert_array_equal(convert(value), np.array(value, dtype), strict=True)
    assert {outcome(convert, value) for value in left} == {(FallbackError, refusals.UNUSUAL)}


UNUSUAL, NOT_PLAIN = refusals.UNUSUAL, refusals.NOT_PLAIN
CALLS = {
    "a mask with no out": (UNUSUAL, lambda x: cupy.add(x, x, _where=gpu(True))),
    "a mask on the host": (UNUSUAL, lambda x: cupy.add(x, x, x, _where=True)),
    "a mask of numbers": (UNUSUAL, lambda x: cupy.add(x, x, x, _where=x)),
    "casting=None": (UNUSUAL, lambda x: cupy.add(x, x, casting=None)),
    "too many outs": (UNUSUAL, lambda x: cupy.negative(x, x, x)),
    "a longer out tuple": (UNUSUAL, lambda x: cupy.negative(x, out=(x, x))),
    "a broadcast out": (UNUSUAL, lambda x: cupy.negative(x, cupy.broadcast_to(x[0], x.shape))),
    "several results of a list": (NOT_PLAIN, lambda x: cupy.modf([1.5])),
    "several results of a scalar": (NOT_PLAIN, lambda x: cupy.modf(1.5)),
    "several results on the host": (NOT_PLAIN, lambda x: cupy.modf(x, None, np.ones(x.shape))),
    "no input": (NOT_PLAIN, lambda x: cupy.add(x, None)),
    "a scalar as out": (NOT_PLAIN, lambda x: cupy.negative(x, 1.5)),
    "another byte order": ("an array's dtype is >f4", lambda x: -x.view(">f4")),
    "several results that do not fit": (UNUSUAL, lambda x: cupy.divmod(x, x[:, :3])),
    "several results of no loop": (UNUSUAL, lambda x: cupy.modf(x.view("c8"))),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_forms_of_a_ufuncs_call_that_are_left(name, monkeypatch):
    reason, call = CALLS[name]
    monkeypatch.setattr(ufunc_hook, "leave", lambda name, reason, *_: reason)
    x = gpu(numbers((512, 512)))
    with cupyops.accelerate("cupy"):
        assert call(x) == reason


def test_the_report_is_a_table_with_the_most_bytes_first():
    start = {("cupy", "add", ""): (1, 10**6), ("cupy", "idle", ""): (5, 5)}
    end = {
        ("cupy", "idle", ""): (5, 5),
        ("cupy", "sum", "a reason"): (1, 9 * 10**9),
        ("cupy", "add", ""): (1201, 3 * 10**6),
        ("cupy", "special_gammainc", ""): (2, 4_500_000),
        ("torch", "copy", ""): (1, 1),
    }
    assert str(tally.report_between(start, end, {"cupy"})).splitlines() == [
        "cupyops                   calls    MB written",
        "cupy special_gammainc         2           4.5  taken",
        "cupy add                  1,200           2.0  taken",
        "cupy sum                      1       9,000.0  left: a reason",
    ]
    assert str(tally.report_between(end, end, {"cupy"})) == "cupyops saw no call that it could take"


MANUAL = (ROOT / "docs" / "accelerate.md").read_text("utf-8")


@pytest.mark.parametrize(
    "reason",
    [
        *(admission.NOT_REPEATED, admission.TOO_MANY, admission.PAUSED, entry.COMPILING),
        *(refusals.SMALL_TENSOR, refusals.NOT_REAL, refusals.OVERLAP, refusals.UNUSUAL),
        refusals.NOT_PLAIN.removeprefix("an operand is "),
        *(loops.BY_POSITION, loops.UP_TO_THE_COMPILER),
        *(reductions.FORTRAN_ORDER, function_hooks.AS_FAST),
    ],
)
def test_the_manual_explains_each_reason(reason):
    assert reason in MANUAL


def test_the_manual_has_the_rations():
    plans, misses = admission.plans, admission.misses
    assert f"{plans.at_once} plans in quick succession, at most {plans.a_second} are" in MANUAL
    assert f"{misses.at_once:,} such calls in quick succession" in MANUAL
    assert f"looks at about {misses.a_second:,} each second" in MANUAL
    assert f"up to {join_hooks._MAX_JOINED} arrays" in MANUAL
    assert f"array of under {function_hooks._CUB_FACTOR} MiB" in MANUAL


def given(*arguments, **keywords):
    return arguments, keywords


def test_a_function_that_is_left_gets_its_arguments(monkeypatch):
    x, dtype = gpu(numbers((512, 512))), np.dtype("f8")
    assert join_hooks._roll(given, x, 1.5, 0) == given(x, 1.5, 0)
    assert join_hooks._roll(given, x, 1) == given(x, 1, None)
    assert join_hooks._asfortranarray(given, x, dtype) == given(x, dtype)
    for array in x.T, x[:9], [1]:
        assert join_hooks._asfortranarray(given, array) == given(array, None)
    assert function_hooks._whole_norm(given, x, "nuc", (0, 1), True) == given(
        x, "nuc", (0, 1), True
    )
    assert function_hooks._whole_norm(given, x, None, 0) == given(x, None, 0, False)
    hooked = function_hooks._hooked(FUNCTIONS["sum"], given)
    for call in given(a=x), given([1], 0), given(x, [0], keepdims=True), given(x.view("c8"), ()):
        assert hooked(*call[0], **call[1]) == call
    monkeypatch.setattr(cupy._core, "concatenate_method", given)
    with cupyops.accelerate("cupy"):
        join = cupy._core.concatenate_method
        assert join([x, x], 1, x, dtype, "safe") == given([x, x], 1, x, dtype, "safe")
        for arrays, axis in ([x], 0), ([x] * 257, 0), ([x, x], None), (x, 0), ([x, 1], 0):
            assert join(arrays, axis) == given(arrays, axis, None, None, "same_kind")


@pytest.mark.parametrize(
    ("function", "array", "is_left"),
    [
        *((name, np.ones(9999, "f4"), True) for name in ("sum", "mean", "max", "min")),
        ("sum", np.ones(8193, "f8"), True),
        ("sum", np.ones(8192, "f8"), False),
        ("var", np.ones(9999, "f4"), False),
        ("sum", np.ones(9999, "f2"), False),
        ("sum", np.ones((99, 99), "f4").T, False),
    ],
)
def test_the_whole_arrays_that_are_left_to_cub(function, array, is_left, monkeypatch):
    monkeypatch.setattr(function_hooks, "take", lambda *_: "taken")
    monkeypatch.setattr(function_hooks, "leave", lambda name, reason, *_: reason)
    fate = function_hooks._hooked(FUNCTIONS[function], given)(gpu(array))
    assert fate == (function_hooks.AS_FAST if is_left else "taken")


def test_accelerating_a_pytorch_that_is_not_installed_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(
        ModuleNotFoundError, match=r"^accelerating PyTorch needs it, and it is not installed$"
    ):
        cupyops.accelerate("torch")
