"""The fuser's rules, one by one: what joins a group, what cuts one, and what is left, and why.

A fault in one of these often leaves the answer right, since the group then runs as written. So each
case also says what the report must show.
"""

from types import ModuleType, SimpleNamespace

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate import refusals
from cupyops._accelerate.cupy.lowering import UNKNOWN_STRIDES
from cupyops._accelerate.cupy.reductions import NOT_VECTORS
from cupyops._fuse.groups import expressions
from cupyops._fuse.reading.written import is_rewritten
from cupyops._fuse.report import SCREEN_LINES
from cupyops._schedule import cuts, kernel

from ..fusing import code_that_runs
from ..helpers import gpu, host, numbers, outcome
from .programs import check_fused, program_of, variables

pytestmark = pytest.mark.usefixtures("numpy_for_kernels")
REDUCTIONS = "sum prod mean var std max min amax amin ptp argmax argmin any all count_nonzero"
ONE_KERNEL = [
    *(f"return (x {symbol} y) + 1" for symbol in "+ - * / // % ** < <= > >= == !=".split()),  # noqa: SIM905
    *(f"return (n {symbol} n.T) + 1" for symbol in ("<<", ">>", "&", "|", "^")),
    *(f"return {power} + 1" for power in ("x**2", "x**0.5", "x**-1.0", "x**2.5", "2**x", "x**k")),
    *(f"return {power} + 1" for power in ("n**2", "n**0.5", "n**2.0", "z**2", "z**-1.0", "n**3")),
    "return z**3 + 1",
    "return -x + ~n + abs(y)",
    "return xp.add(x, y, dtype='f4') * 2",
    "return xp.nanargmax(gaps * 2, axis=1) + 1",
    "return np.linalg.norm(x * 2, axis=axes) + 1",
    "return np.isneginf(x * 2) | xp.isposinf(y)",
    *(f"return xp.{name}(x * 2, 1) * y[0]" for name in REDUCTIONS.split()),
    *(f"return xp.nan{name}(gaps * 2, axis=0) + 1" for name in REDUCTIONS.split()[:5]),
    *(f"return (x * 2).{name}(axis=0, keepdims=True)" for name in ("sum", "mean", "argmin", "all")),
    "return np.sum(x * 2) + np.max(x * 2)",
    *(f"return (row * 2).{name}(dtype='f8') + 1" for name in ("sum", "prod", "mean", "var", "std")),
    "return (x * 2).var(axes, ddof=k) + 1",
    "return (x * 2).std(np.int64(1), dtype=np.float64) + 1",
    "return xp.linalg.norm(x - y, axis=1) + 1",
    "return np.linalg.norm(x - y) + 1",
    "return xp.where(x > 1, y, 0) + np.where(n, 1.5, x)",
    "return xp.clip(x * 2, 2, y + 2) + x.clip(1, 2)",
    "return np.maximum(x, y) + xp.arctan2(x, 2)",
    "return (x * 9).astype(int) + n.astype(dtype='f4') + n.astype(x.dtype)",
    "return (x + 1).copy().T + x.T.copy()",
    "return z.real * z.imag + np.real(z * 2) + xp.imag(z.conj()) + (z * 2).conjugate()",
    "return x.conj() * x.real + z.real.conj()",
    "return np.transpose(x * 2) + x.transpose(1, 0) + xp.transpose(y, axes) + y.transpose()",
    "return (cube * 2).swapaxes(0, 2) + np.moveaxis(cube, 0, -1).swapaxes(0, 1)",
    "return xp.moveaxis(cube * 2, 0, k)",
    "return xp.moveaxis(cube, 0, 2) * 2, xp.moveaxis(cube, 2, 0)",
    "return cupyops.transpose(cube * 2, (2, 0, 1), dtype='f4') + 1",
    "return cupyops.power(x * 2, y) + cupyops.power(2, x)",
    "return (x * 2)[k:, None, ::-1] + y[k, ...] + y[np.int32(1)]",
    "return x * x.shape[0] + x.size / len(x) - x[1:].ndim + len(items) + len(x[1:])",
    "return x * math.sqrt(k) + max(k, 3) - min(k, 3) + abs(-k) + float(k) + np.sqrt(k) + math.pi",
    "return x * np.float32(k) + (k < 3) + -k + 7 // k",
    "return pair.second * pair.first + axes[0] + table[3] * table['k'] + items[1] * items[0]",
    "return space.u * slotted.scale + Settings.rate + settings.rate",
    "return x * on_host[1] + on_host.size + len(on_host)",
    "t = x * 2; t += y; t *= t; return t",
    "m = k + 1; t = x * m; m -= 5; return t + m, m",
    "m = 1; t = x * 2; m += 1; return t * m",
    "t, k = x * 2, k + 1; return [t, t[1:], (k, y)], t + 1",
    "t = x * 2; u = t; return u + 1, u, t",
    "x += y * 2",
    "x[k:] *= y[k:] + 1",
    "x[...] = n * 2",
    "x.T[1] = y[0] + 1",
    "t = y[0] * 2; x[::2] = t",
    "x.real[1] += 1",
    "return (x - x.mean(1, keepdims=True)) / x.std(1)[:, None]",
    "m = x.max(1, keepdims=True); return xp.exp(x - m) / xp.sqrt(m)",
    "return x.sum(0), x.max(0), (x * y).min(0)",
    "return x.sum(0), x.mean(0), (x * y).sum(0)",
    "t = x + y; return t[1:] - t[:-1]",
]


@pytest.mark.parametrize("body", ONE_KERNEL)
def test_what_runs_as_one_kernel(body):
    group = check_fused(body)
    assert (group.kernels, group.cuts) == (1, ())


def test_a_function_of_ours_that_has_not_been_loaded_yet_is_fused(monkeypatch):
    assert cupyops.power
    monkeypatch.delattr(cupyops, "power")
    assert check_fused("return cupyops.power(x, 1.5) + 1").kernels == 1


def test_a_name_that_a_module_makes_at_its_first_use_is_fused_from_then_on():
    lazy = ModuleType("lazy")
    lazy.__getattr__ = lambda name: vars(lazy).setdefault(name, 2.5)
    fused = cupyops.fuse(lambda x: x * lazy.scale + 1)
    for _ in range(3):
        assert host(fused(gpu(np.ones(2)))).tolist() == [3.5, 3.5]
    assert fused.report().groups[0].calls == 2


MANY_SCALARS = " + ".join(f"x * {n}" for n in range(2, 20))
CUT = {
    "return x - x.mean(0)": (2, kernel.REDUCED),
    "return x - x.mean(1)": (2, kernel.REDUCED),
    "return x.sum(0) + y.sum(0)": (2, kernel.REDUCED),
    "return x.sum(0) + x.sum(1)": (2, kernel.REDUCED),
    "return (x - x.max()).sum(0)": (2, kernel.REDUCED),
    "return x.argmax(0) + x.max(0)": (2, kernel.REDUCED),
    "return x.var(0) + (x * 2).var(0)": (2, kernel.REDUCED),
    "x[0] = x.sum(0) + 1": (2, kernel.REDUCED),
    "t = x * 2; return t, t.T + 1": (2, cuts.KEPT),
    "t = xp.sin(xp.cos(xp.exp(x))); return t[1:] - t[:-1]": (2, cuts.SHARED),
    "t = x + y + gaps; return t[1:] - t[:-1]": (2, cuts.SHARED),
    f"return {MANY_SCALARS}": (2, kernel.AT_A_LIMIT),
    "return " + "-" * 70 + "x": (2, kernel.AT_A_LIMIT),
    "return " + ", ".join(f"x * {n}" for n in range(9)): (2, kernel.AT_A_LIMIT),
    "return x * 2, row + 1": (2,),
    "; ".join(["x = x - x.max(1, keepdims=True) * y"] * 7) + "; return x + 0": (
        8,
        kernel.AT_A_LIMIT,
        kernel.REDUCED,
    ),
}


@pytest.mark.parametrize("body", CUT)
def test_what_cuts_a_group(body):
    group = check_fused(body)
    assert (group.kernels, *group.cuts) == CUT[body]


def test_an_overlap_cuts_a_group(tuned):
    group = check_fused("x[1:] = x[:-1] * 2")
    assert (group.kernels, group.cuts) == (2, (cuts.OVERLAPS,))


@pytest.mark.parametrize(("body", "kernels"), [("xp.exp(row) * x", 2), ("-row * x", 1)])
def test_costly_work_is_not_repeated_across_a_large_broadcast(body, kernels, monkeypatch):
    monkeypatch.setattr(kernel, "MIN_REPEATED_ELEMENTS", 36)
    assert check_fused(f"return {body}").cuts == (kernel.BROADCAST,) * (kernels - 1)


ADVANCED, ARGUMENTS = expressions.ADVANCED_INDEX, "has arguments that cannot be fused"
LEFT = {
    "return x[n[0] > 2, :2] * 2": ADVANCED,
    "return x[[0, 1]] * 2": ADVANCED,
    "return x[axes,] * 2": ADVANCED,
    "return x[True] * 2": ADVANCED,
    "return x[n[0, 0] :] * 2": "a slice's bound is an array",
    "return x * on_host": "an operand is a numpy.ndarray",
    "return xp.add(x, [1]) * 2": "an operand is a builtins.tuple",
    "return x * settings.worked_out": ".worked_out is not a plain attribute",
    "return x * forwarding.scale": ".scale is not a plain attribute",
    "return x * watching.scale": ".scale is not a plain attribute",
    "return x * on_host.real": ".real is not a plain attribute",
    "return x * x.itemsize": ".itemsize is not a plain attribute",
    "return Settings.sqrt(x) * 2": ".sqrt is not a plain attribute",
    "return x * pair[0]": "what is indexed is no CuPy array or plain container",
    "return x * items[k - 1 :][0]": "what is indexed is no CuPy array or plain container",
    "items[0] = x * 2": "it assigns to an item of something that is no CuPy array",
    "x[0] = k * 2": "it is one call, with nothing to be fused with",
    "return +(x > 2) * 2": refusals.UNUSUAL,
    "return (np.float32(2) < x) * 2": "CuPy treats this use of < specially",
    "return xp.add(x, y, k) * 2": "cupy_add is given an out that is no CuPy array",
    "return x * float(y[0, 0])": "this call of float cannot be fused",
    "return x * table.copy()['k']": ".copy is not a plain attribute",
    "return x.sqrt() * 2": "arrays have no method sqrt that can be fused",
    "return xp.where(x > 1)[0] * 2": f"where {ARGUMENTS}",
    "return xp.where(k, x, y) * 2": "a function that needs an array was given none",
    "return x.astype('f4', 'A') * 2": f"astype {ARGUMENTS}",
    "return x.astype(k) * 2": f"astype {ARGUMENTS}",
    "return xp.add(x, y, dtype=k) * 2": "a dtype is given in an unusual form",
    "return np.argmax(x * 2, dtype=None)": f"argmax {ARGUMENTS}",
    "return (x * 2).sum(0, axis=0)": f"sum {ARGUMENTS}",
    "return (x * 2).sum(0, ddof=1)": f"sum {ARGUMENTS}",
    "return (x * 2).sum(0, keepdims=1.0)": f"sum {ARGUMENTS}",
    "return (x * 2).sum(0.0)": f"sum {ARGUMENTS}",
    "return (x * 2).max(0, dtype='f4')": f"max {ARGUMENTS}",
    "return (x * 2).var(0, ddof=0.5)": f"var {ARGUMENTS}",
    "return xp.count_nonzero(x * 2, keepdims=True)": f"count_nonzero {ARGUMENTS}",
    "return xp.linalg.norm(x * 2, 1)": f"norm {ARGUMENTS}",
    "return (x * 2).sum(items)": "an axis or a dtype is given in an unusual form",
    "return (x * 2).sum(n)": "an array stands where a plain value is needed",
    "return x.sum()": "a lone reduction of a whole array has nothing to be fused with",
    "t = x * 2": "nothing reads what it works out",
    "return x * (y * 2).shape[0]": (
        "it needs the shape or dtype of an array that it has yet to make"
    ),
    "return x * (1 / (k - 2))": "it raises an error",
    "return x[:0] * 2": "an array is empty",
    "return x + cube": refusals.UNUSUAL,
    "return x[9] * 2": refusals.UNUSUAL,
    "n += x * 2": refusals.UNUSUAL,
    "row += x * 2": refusals.UNUSUAL,
    "x[0] = y * 2": refusals.UNUSUAL,
    "x[...] = z * 2": refusals.UNUSUAL,
    "return x.imag * 2": refusals.UNUSUAL,
    "return (x * 2).conj()": UNKNOWN_STRIDES,
    "return (x * 2)[:1].astype('f4')": UNKNOWN_STRIDES,
    "return cupyops.power(n, 2) + 1": "cupyops.power's result is not real floating-point",
    "return x / 1j + 1": "its last bits are up to the compiler",
}


@pytest.mark.parametrize("body", LEFT)
def test_what_is_left_and_why(body):
    def seen(function):
        found = outcome(lambda: function(**variables(gpu, cupy)), on_warning="ignore")
        return host(found).tobytes() if isinstance(found, cupy.ndarray) else found

    fused = cupyops.fuse(program := program_of(body))
    assert seen(fused) == seen(program)
    whole = max(fused.report().groups, key=lambda group: group.last_line - group.first_line)
    assert (whole.calls, whole.kernels, whole.cuts) == (0, 0, ())
    assert whole.left == ((LEFT[body], 1),)


ENDINGS = {
    "t = x * 2; print(end=''); return t": "the call of print on line 3",
    "t = x * 2; u = id(t) + 1; return t": "the call of id on line 3",
    "t = x * 2; u = note(t) + 1; return t": "line 3: this call of note cannot be fused",
    "t = x * 2; u = t if k else x @ x; return t": "`t if k else x @ x` on line 3",
    "t = x * 2; u = on_host @ on_host; return t": f"line 3: {NOT_VECTORS}",
    "t = x * 2; u = on_host.T @ on_host; return t": "a matrix product on line 3",
    "t = x * 2; u = on_host[None, :] @ on_host; return t": "a matrix product on line 3",
    "t = x * 2; for _ in (): pass; return t": "`for _ in ():` on line 3",
    "t = x * 2; u = k; del u; return t": "`del u` on line 4",
    "if k: u = 1; t = x * 2; v = u; return t": "`u`, which may be unbound on line 4",
    "t = x * 2; space.u = 1; return t": "`space.u = 1` on line 3",
    "if k: t = x * 2; return t": "the end of its block",
    "return x * 2": "its return",
    "return id(x * 2 + 1)": "the call of id",
    "space.u = x * 2 + 1": "the assignment to `space.u`",
    "return (x * 2 + 1).get()": "the call of (x * 2 + 1).get",
    "return [x * i + 1 for i in (1, 2)]": "`[x * i + 1 for i in (1, 2)]`",
    "if (x * 2).max() > 1: pass": "the test of its value",
}


@pytest.mark.parametrize("body", ENDINGS)
def test_what_ends_a_group(body):
    (fused := cupyops.fuse(program_of(body)))(**variables(gpu, cupy))
    assert fused.report().groups[0].ended_by == ENDINGS[body]


# Each has so many calls of groups that are fused.
PLACES = {
    "try: t = x * 2 + 1; finally: u = y * 2 + 1; return t, u": 2,
    "try: 1 / 0; except ArithmeticError: return x * 2 + 1": 1,
    "try: pass; except ArithmeticError: pass; else: return x * 2 + 1": 1,
    "with quiet(): return x * 2 + 1": 1,
    "stream = quiet(); with stream: t = y; u = t * 2; v = u + 1; return v": 1,
    "with quiet(): t = y; u = t * 2 + 1; v = u + 1; return v": 2,
    "match k:;  case 2: return x * 2 + 1": 1,
    "while k:;  x = x * 2 + 1;  k -= 1; else: return x * 2": 3,
    "for t in x, y:;  u = t * 2 + 1; return u": 2,
    "if (x * 2 + 1).ndim: return 1": 1,
    "while not (x * 2 + 1).ndim: pass": 1,
    "t: int = x * 2 + 1; return t": 1,
    "return {t: x * t + 1 for t in (1, 2)}": 2,
    "return [*(x * t + 1 for t in (1, 2))]": 2,
    "return note(x) ** 2.5": 1,
    "return note(x).sum(0)": 1,
    "return note(x) + 1": 0,
    "return note(note(x) * 2 + 1) * y + 1": 2,
    "def inner(t):;  return t * k + 1; return inner(x)": 1,
    "def jit(f): return f; @jit; def inner(t):;  return t * k + 1; return inner(x)": 0,
    "class Inner:;  t = x * 2 + 1;  def f(self): return x * 2 + 1; return Inner().f()": 1,
    "import math as m; return x * m.e + 1": 1,
    "copy = note; t = x * 2; u = copy(t); return u * 2 + 1": 2,
    "sum = any = all = note; t = x * 2; u = sum(t); v = any(u * 2); return all(v * 2)": 3,
    "return len(x), x.T, xp.transpose(x), float(k)": 0,
    "return f'{(x * 2 + 1).ndim}'": 0,
}


@pytest.mark.parametrize("body", PLACES)
def test_where_groups_are_found(body):
    (fused := cupyops.fuse(program_of(body)))(**variables(gpu, cupy))
    assert sum(group.calls for group in fused.report().groups) == PLACES[body]


# In each, `t` is read again in a way that is easy to miss.
READ_LATER = [
    "for _ in 1, 2:;  if _ == 2: return t;  t = x * 2;  u = t + 1",
    "for _ in 1, 2:;  t = x * 2;  u = t + 1;  break; return t",
    "for _ in (): pass; else:;  t = x * 2;  u = t + 1; return t",
    "try:;  t = x * 2;  u = t + 1;  1 / 0;  t = None; except ArithmeticError: return t",
    "t = None; with quiet():;  t = x * 2;  u = t + 1;  [][0];  t = None; return t",
    "f = lambda: t; t = x * 2; u = t + 1; return f()",
    "t = x * 2; u = t + 1; return eval('t')",
    "t = x * 2; u = t + 1; return __import__('sys')._getframe().f_locals[chr(116)]",
    "t = x * 2; u = t + 1; with quiet(): pass; return t",
    "t = x * 2; u = t + 1; with quiet(*[note(t)][:0]): return x * 2",
    "t = x * 2; u = t + 1; try: pass; finally: return t",
    "t = x * 2; u = t + 1; while not k: pass; return t",
    "t = x * 2; u = t + 1; for v in [t]: return v",
    "t = x * 2; u = t + 1; if t.ndim: return x * 2",
    "t = x * 2; u = t + 1; match k:;  case 2: return t",
    "t = x * 2; u = t + 1; if k: pass; else: t = None; return t",
    "t = x * 2; u = t + 1; note(u); t += 0; return t",
]


@pytest.mark.parametrize("body", READ_LATER)
def test_a_variable_that_is_read_later_is_assigned(body):
    fused, given = cupyops.fuse(program_of(body)), variables(gpu, cupy)
    np.testing.assert_array_equal(host(fused(**given)), host(given["x"]) * 2)
    assert fused.report().groups[0].calls


@pytest.mark.parametrize(
    "body",
    [
        "return xp.transpose(x)",
        "return x.real, x[1:]",
        "return max(x.ndim, k)",
        "m = 2; return m * 3",
    ],
)
def test_code_that_does_no_work_on_arrays_is_not_rewritten(body):
    assert not is_rewritten(code_that_runs(cupyops.fuse(program_of(body))))


def test_an_index_that_varies_is_not_taken_for_a_constant_one():
    check_fused("return (x * 3)[0] + 1")
    check_fused("return (x * 3)[k:] + 1")


def test_functions_that_share_a_graph_each_report_their_own_plan():
    def centred(x):
        return x - x.mean(0, keepdims=True)

    def also_centred(x):
        return x - x.mean(0, keepdims=True)

    one, other = cupyops.fuse(centred), cupyops.fuse(also_centred)
    one(gpu(numbers(6)))
    other(gpu(numbers((6, 6))))
    assert [x.report().groups[0].kernels for x in (one, other)] == [1, 2]


@pytest.mark.parametrize("vector", ["row", "x[0]", "(x * 2)[0]"])
@pytest.mark.parametrize("same", ["v.T", "v.real", "np.real(v).T"])
def test_what_cupy_gives_as_the_very_same_vector_still_is(vector, same):
    fused = cupyops.fuse(program_of(f"t = y * 2; v = {vector}; return v, {same}, t + 1"))
    first, second, _ = fused(**variables(gpu, cupy))
    assert first is second
    assert fused.report().groups[0].calls == 1


def test_a_calculation_that_is_written_twice_is_done_once():
    assert check_fused("return x.var(0) - x.var(0) * x.var(0)").kernels == 1


def test_an_array_and_its_transpose_are_read_once(monkeypatch):
    twins, own = [], cuts.Cutter._put_mirror_first
    monkeypatch.setattr(cuts.Cutter, "_put_mirror_first", lambda *x: twins.append(own(*x)))
    for body in "x + x.T", "y * x.T + x", "x + y.T", "x[1:, 1:] + x[:-1, :-1].T", "x + x[::-1]":
        check_fused(f"return {body}")
    assert twins[:4] == [1, 2, None, None]


def test_the_report_is_one_screen_of_the_costliest_lines():
    lines = ["t = row * 2 + 1", "id(t)"] * 20
    lines[30:30] = ["for _ in [0] * 9: t = row * 3 + 1", "id(t)"]
    (fused := cupyops.fuse(program_of("; ".join(lines))))(**variables(gpu, cupy))
    short, full = (text.splitlines() for text in (str(fused.report()), fused.report().in_full()))
    assert "the loop ran step by step" in short[1]
    assert short[3].startswith("  9 calls ran as 1 kernel")
    assert (short[:-1], len(short) <= SCREEN_LINES, len(full)) == (full[:22], True, 44)
    assert short[-1].startswith("11 more cost less")


def test_the_report_puts_large_arrays_before_many_small_calls():
    @cupyops.fuse
    def work(small, large):
        for _ in [0, 1]:
            id(small * 2 + 1)
        return large[:1] * large[1:2] + 1

    work(gpu(numbers(3)), cupy.broadcast_to(gpu(numbers(3)), (10**8, 3)))
    assert str(work.report()).splitlines()[1].endswith("up to its return")


def test_the_report_spells_a_part_as_the_program_does():
    body = "return (lambda: space)().missing.sin(x) * 2 + 1"
    fused = cupyops.fuse(program_of(body))
    space = SimpleNamespace(missing=SimpleNamespace(sin=lambda x: x))
    fused(**variables(gpu, cupy) | {"space": space})
    assert "this call of (lambda: space)().missing.sin cannot" in fused.report().in_full()


def test_the_report_counts_calls_in_words():
    @cupyops.fuse
    def work(x, other):
        return x * other + 1

    x = gpu(numbers(3))
    for _ in range(1000):
        work(x, 2)
    outcome(work, x, None)
    assert str(work.report()).splitlines()[1:] == [
        "  1,000 calls ran as 1 kernel, up to its return",
        "  1 call ran as written: an operand is a builtins.NoneType",
    ]
