"""A statement that cannot be fused cuts its group there, and a call joins by what it holds."""

import linecache
import signal
import weakref
from contextlib import suppress
from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._fuse import sites
from cupyops._fuse.groups import launching
from cupyops._fuse.groups.expressions import ADVANCED_INDEX
from cupyops._fuse.protocol import Postponed

from ..fusing import X, fused_calls
from ..helpers import assert_same, gpu, host
from .programs import program_of, variables

pytestmark = pytest.mark.usefixtures("numpy_for_kernels")
BEFORE, AFTER = "t = x * 2; u = t + y", "v = u * t; w = v - 1; return w * w"


def run_both(body):
    """Returns the groups, once the results have been found the same."""
    fused = cupyops.fuse(program := program_of(body))
    got, wanted = (function(**variables(gpu, cupy)) for function in (fused, program))
    assert_same(got, host(wanted))
    return fused.report().groups


def spans(groups):
    return [(x.first_line, x.last_line) for x in groups if x.calls]


OBSTACLES = {
    "y = y * settings.worked_out": ".worked_out is not a plain attribute",
    "y = y[[0, 1, 2, 3, 4, 5]] * 2": ADVANCED_INDEX,
    "y = y[:0] * 2": "an array is empty",
    "y = z / 1j": "its last bits are up to the compiler",
    "y = note(y)": "this call of note cannot be fused",
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_the_statements_on_each_side_stay_whole(obstacle):
    groups = run_both(f"{BEFORE}; {obstacle}; {AFTER}")
    assert spans(groups) == [(2, 3), (5, 7)]
    assert groups[0].ended_by == f"line 4: {OBSTACLES[obstacle]}"
    left = [(x.first_line, x.last_line, x.left) for x in groups if x.left]
    assert left == ([] if "note" in obstacle else [(4, 4, ((OBSTACLES[obstacle], 1),))])


@pytest.mark.parametrize("alias", ["t", "t[0]", "t.real", "t.conj()", "t.conj()[0]"])
def test_an_alias_sees_a_change_in_place(alias):
    groups = run_both(f"t = x * 2; u = {alias}; t += 1; v = u * t; return v + 1")
    assert (spans(groups) == [(2, 6)]) == ("conj" not in alias)  # which may or may not copy


def test_a_group_goes_on_after_a_write_through_an_alias():
    groups = run_both(f"{BEFORE}; q = y; q += 1; {AFTER}")
    assert spans(groups) == [(2, 8)]


@pytest.mark.parametrize("failing", ["x + cube", "x * (1 / (k - 2))", "x * table['none']"])
def test_what_comes_before_an_error_is_done(failing):
    body = f"try:;  t = x * 2;  u = t + y;  v = {failing};  u = v + 1"
    groups = run_both(f"{body}; except (ValueError, LookupError, ArithmeticError): return u")
    assert spans(groups)[0] == (3, 4)


def test_the_work_round_a_call_that_is_the_programs_own_is_still_fused():
    groups = run_both("t = x * 2 + 1; u = note(t * y + 1) * y - 2; return u * u + t")
    assert spans(groups) == [(2, 2), (3, 3), (3, 4)]


@pytest.mark.parametrize(
    "statement",
    [
        "t = note(x) * 2",
        "t = x.T @ y * 2",
        "t = x; t += note(y) * 2",
        "t = y; t[0] = xp.sum(x @ y * 2, 0)",
    ],
)
def test_the_work_after_such_a_call_joins_the_statements_that_follow(statement):
    *_, group = run_both(f"{statement}; u = t + 1; return u * u")
    assert (group.last_line - group.first_line, group.calls, group.left) == (2, 1, ())


def test_a_reduction_of_such_a_calls_result_is_fused():
    (group,) = run_both("return id(t := xp.sum(note(n) * 2, 1)) and t")
    assert (group.calls, group.kernels, group.left) == (1, 1, ())


@pytest.mark.parametrize(
    "body",
    [
        "f = xp.tanh; t = f(x * 2); return f(t) + 1",
        "box = Pair(np.sqrt, 0); return box.first(x * 2) + 1",
        "pick = xp.where; t = x > 1; return pick(t, x, y * 2)",
        "f = xp.tanh; print(end=''); return [f(x * 2) + 1, id(x)][0]",
    ],
)
def test_a_function_joins_under_any_name(body):
    (group,) = run_both(body.replace("Pair", "type(pair)"))
    assert (group.calls, group.kernels) == (1, 1)


def test_the_same_call_is_fused_only_while_it_holds_a_ufunc():
    def apply(x, function):
        t = x * 2
        return function(t) + 1

    fused, seen = cupyops.fuse(apply), []
    for function in np.tanh, lambda t: seen.append(t) or t, cupy.floor, np.tanh:
        assert_same(fused(gpu(X), function), host(apply(gpu(X), function)))
    assert len(seen) == 2
    assert [x.calls for x in fused.report().groups if x.first_line < x.last_line] == [3]


@pytest.mark.parametrize(("exponent", "gives_up"), [("2", True), ("2.5", False)])
def test_wrong_guesses_are_given_up_unless_bits_depend_on_it(exponent, gives_up):
    fused, given = cupyops.fuse(program_of(f"return k(x) ** {exponent} + 1")), variables(gpu, cupy)
    for function in *[lambda x: x] * sites.MAX_WRONG_GUESSES, np.sqrt:
        fused(**given | {"k": function})
    fused_with_the_call = [x for x in fused.report().groups if x.calls == 1]
    assert bool(fused_with_the_call) != gives_up


def test_a_global_that_a_call_first_binds_is_not_read_before_it():
    source = "def start(x):\n global scale\n scale = 3\n return x\n"
    source += "def work(x):\n t = start(x * 2)\n return t * scale + start(t) * scale\n"
    linecache.cache["<late>"] = len(source), None, source.splitlines(keepends=True), "<late>"
    exec(compile(source, "<late>", "exec"), names := {})
    assert_same(cupyops.fuse(names["work"])(gpu(X)), X * 2 * 3 + X * 2 * 3)


def test_while_a_group_waits_no_part_of_it_is_planned(monkeypatch):
    tried = []

    def run(*call):
        tried.append(call)
        raise launching.NotYetError("soon")

    monkeypatch.setattr(launching, "RUNNERS", dict.fromkeys(range(20), run))
    (group,) = run_both(f"{BEFORE}; {AFTER}")
    assert (len(tried), group.left) == (1, ((Postponed("soon"), 1),))


def test_a_value_is_let_go_as_soon_as_its_name_is():
    def replace(x, probe):
        t = x * 2
        u = t + 1
        t = probe(t)
        u = probe(u)
        return t * u

    arrays = []

    def probe(array):
        assert not any(earlier() is not None for earlier in arrays)
        arrays.append(weakref.ref(array))
        return 1

    (fused := cupyops.fuse(replace))(gpu(X), probe)
    assert (len(arrays), fused_calls(fused)) == (2, 1)


def test_a_signal_finds_all_of_a_chains_names_bound_or_none(monkeypatch):
    @cupyops.fuse
    def count(state, a, b, c):
        try:
            while True:
                a = a + state.step
                b = b + state.step
                c = c + state.step
        finally:
            state.seen = {a, b, c}

    def run(site, a, *_):
        return ((3, (a + 1, (a + 1, (a + 1, ())))),)

    monkeypatch.setattr(sites.Site, "run", run)
    former = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for turn in range(200):
            state = SimpleNamespace(step=1, seen={0})
            count.report()
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 1e-3 + turn * 1e-6)
                count(state, 0, 0, 0)
            assert len(state.seen) == 1
    finally:
        signal.signal(signal.SIGALRM, former)
