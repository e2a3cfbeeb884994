"""A loop means what it did as written. With no GPU, NumPy stands in for the kernels."""

import gc
import math
import traceback
import weakref
from dataclasses import dataclass

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._fuse.groups.launching import MORE_MEMORY
from cupyops._fuse.loop_sites import TOO_FEW
from cupyops._fuse.report import report_of
from cupyops._fuse.sites import SITES
from cupyops._fuse.source.modules import compile_fused
from examples import wave
from tools import fuzz, fuzz_loops

from ..conftest import EMULATED
from ..fusing import check_as_written, fused_turns, reasons_of_loops
from ..helpers import assert_same, gpu, host, numbers

pytestmark = pytest.mark.usefixtures("numpy_for_kernels")

TURNS = 40
V, M = numbers((TURNS,), "f8"), numbers((TURNS, TURNS), "f8")


def test_random_loops():
    seeds = range(32 if EMULATED else 4)
    assert sum(fuzz_loops.check_loop(seed, EMULATED) for seed in seeds) > 10 * len(seeds)


def test_random_groups_in_a_loop():
    seeds = range(40 if EMULATED else 4)
    with fuzz_loops.every_loop_taken():
        for seed in seeds:
            fuzz.check_program(seed + 10**6, not EMULATED, in_a_loop=True)
    files = {f"<program {seed + 10**6}>" for seed in seeds}
    loops = report_of(x for x in SITES.values() if x.source.file in files).loops
    assert sum(bool(loop.turns) for loop in loops) >= len(seeds) // 8


def swapping(u, v, turns):
    kept = u
    for i in range(turns):
        v[1:-1] = (u[2:] + u[:-2]) / 2
        u, v = v, u
        row = u[i % 3 :: 20]
        alias = row
    return u, v, kept, i, row, alias


def made_afresh(u, v, turns):
    first = before = u
    for _ in range(turns):
        before, u = u, 0.5 * u - 0.25 * before + v
    return first, before, u


def on_numbers(u, v, turns):
    t, count = 0, 2**62
    for i in range(turns, 0, -1):
        t += 0.1
        count += count // i
        u += math.cos(3 * t) * v
    return t, str(count), i


def triangular(u, v, turns):
    for i in range(turns):
        total = 0
        for j in range(i):
            total += v[j] * u[j]
        u[i] = cupy.tanh(u[i] - total)
    return total, j


def branching(u, v, turns, mode="add"):
    for i in range(turns):
        if mode == "add" and i % 3:
            u += v
        elif mode is not None:
            last = u[i] * 2
            v[i] = last
    return (last,)


@pytest.mark.parametrize("function", [swapping, made_afresh, on_numbers, triangular, branching])
@pytest.mark.parametrize("turns", [TURNS - 1, TURNS])
def test_every_variable_ends_as_it_would_have(function, turns):
    fused = check_as_written(function, V, V[::-1], turns)
    assert fused_turns(fused) >= turns - 1


@pytest.mark.parametrize("views", [lambda x: (x, x), lambda x: (x[1:], x[:-1])])
def test_arrays_that_overlap_after_a_call_with_some_that_did_not(views):
    fused = cupyops.fuse(swapping)
    fused(*(x.copy() for x in views(gpu(V))), TURNS)
    got, wanted = (own(*views(gpu(V)), TURNS)[0] for own in (fused, swapping))
    assert_same(got, host(wanted))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_an_integer_that_changes_is_converted_as_cupy_converts_it(dtype):
    def program(u):
        count = 2**24 + 1
        for i in range(len(u)):
            u[i] *= count
            count = -2 * count - 1  # which is near the end of int64 in the last turn

    assert fused_turns(check_as_written(program, np.ones(TURNS - 1, dtype))) == TURNS - 1


def test_a_column_that_ravel_copies():
    def program(u, m):
        for i in range(TURNS):
            m[i] += u
            u += m[:, i].ravel() / 99

    check_as_written(program, V, M)


def test_the_example():
    fused = check_as_written(wave.shake, np.zeros((TURNS, TURNS)), TURNS)
    assert fused_turns(fused) == TURNS


def past_the_end(u, v, seen):
    try:
        for i in range(100):
            v += 1
            u[i] = v[0]
    finally:
        seen.append(i)


def by_zero(u, v, seen):
    try:
        for i in range(100):
            v += 1
            u *= 1 / (i - 35)
    finally:
        seen.append(i)


@pytest.mark.parametrize("function", [past_the_end, by_zero])
def test_an_error_comes_at_the_same_turn_and_line_with_the_same_writes(function):
    logs, fused = [], cupyops.fuse(function)
    for own in function, fused:
        u, v, seen = gpu(V), gpu(V), []
        with pytest.raises((IndexError, ZeroDivisionError)) as caught:
            own(u, v, seen)
        lines = [x.lineno for x in traceback.extract_tb(caught.tb) if x.name == function.__name__]
        logs.append([repr(caught.value), lines, *fuzz.facts_of([u, v, *seen])])
    fuzz.check_agreement(*logs, function.__name__)
    assert fused_turns(fused) >= 35


def test_a_name_with_no_value_raises_only_where_it_is_read():
    def program(u, is_set):
        if is_set:
            scale = 2
        for i in range(TURNS):
            u[i] += 1
            if i == 3:
                u *= scale

    u = gpu(np.zeros(TURNS))
    with pytest.raises(UnboundLocalError):
        cupyops.fuse(program)(u, False)
    assert_same(u, 1.0 * (np.arange(TURNS) <= 3))


@dataclass(slots=True)
class Spring:
    x: object
    v: object
    time: float = 0.0

    def force(self, stiffness=2.0, *, damping=0.1):
        return -stiffness * self.x - damping * self.v

    def step(self, dt):
        self.v = self.v + dt * self.force()
        self.x += dt * self.v
        self.time += dt


def bouncing(x, v):
    spring = Spring(x, v)
    for _ in range(TURNS):
        spring.step(0.01)
    return spring.x, spring.v, spring.time


def test_methods_and_the_attributes_that_they_set():
    assert fused_turns(check_as_written(bouncing, V, V[::-1])) == TURNS


def test_an_attribute_keeps_its_array_through_the_steps_before_it_is_next_read():
    def program(u, v):
        spring = Spring(u * 2, v)
        for _ in range(TURNS):
            for _ in range(3):
                u = u / 2 + v
            u, spring.x = spring.x, u
        return u, spring.x

    assert fused_turns(check_as_written(program, V, V[::-1])) == TURNS


def test_a_called_function_that_changes_is_read_again(monkeypatch):
    check_as_written(bouncing, V, V)
    monkeypatch.setattr(Spring.force, "__defaults__", (5.0,))
    check_as_written(bouncing, V, V)
    monkeypatch.setattr(Spring, "force", lambda self: self.x * self.x)
    check_as_written(bouncing, V, V)


def test_a_function_that_reads_the_loops_own_variable_sees_it_change(tmp_path):
    source = "def grow():\n    return u * rate\nfor rate in range(40):\n    u += grow() / 99\n"
    (file := tmp_path / "script.py").write_text(source)
    codes = compile(source, str(file), "exec"), compile_fused(source.encode(), str(file))
    wanted, got = ({"u": gpu(V)} for _ in codes)
    for code, names in zip(codes, (wanted, got)):
        exec(code, names)
    assert_same(got["u"], host(wanted["u"]))
    assert got.keys() == wanted.keys()


def with_a_break(u, m):
    for i in range(TURNS):
        u += u * 2
        if i > 50:
            break


def with_a_print(u, m):
    for _ in range(TURNS):
        u += u * 2
        print(end="")


def with_a_test_on_the_gpu(u, m):
    for i in range(TURNS):
        if u[i] > 0:
            u[i] = 0


def with_a_shrinking_matrix(u, m):
    for i in range(TURNS):
        m[i:, i:] += 1


def with_a_moving_shift(u, m):
    for i in range(TURNS):
        u += cupy.roll(u, i)


def with_few_turns(u, m):
    for i in range(5):
        u[i] += m[i, i]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (with_a_break, "it has `break` on line"),
        (with_a_print, "this call of print cannot be fused, since it is not written in Python"),
        (with_a_test_on_the_gpu, "`u[i] > 0` is no test of plain values on the host"),
        (with_a_shrinking_matrix, "is not a plain vector"),
        (with_a_moving_shift, "a shift or a function changes from turn to turn"),
        (with_few_turns, TOO_FEW),
    ],
)
def test_the_report_says_what_stopped_a_loop(function, reason):
    fused = check_as_written(function, V, M)
    assert not fused_turns(fused)
    assert reason in reasons_of_loops(fused)
    assert "the loop ran step by step" in str(fused.report())


def test_short_loops_are_fused_once_they_have_repaid_a_trace():
    def program(u):
        for i in range(5):
            u[i] += 1

    fused, u = cupyops.fuse(program), gpu(np.zeros(5))
    for _ in range(10):
        fused(u)
    assert_same(u, np.full(5, 10.0))
    assert 0 < fused_turns(fused) < 50


def test_whether_a_sum_is_fused_never_depends_on_earlier_calls():
    def program(u, turns):
        for i in range(turns):
            u[i] = (u * u).sum() / 1e6

    fused = cupyops.fuse(program)
    for turns in TURNS, *[10] * 5:
        fused(gpu(V), turns)
    assert fused_turns(fused) == TURNS


def test_a_loop_that_would_hold_more_memory_runs_step_by_step():
    def program(u):
        u = u + 1
        for _ in range(TURNS):
            u = u + 1
        return (u,)

    assert MORE_MEMORY in reasons_of_loops(check_as_written(program, np.zeros(1 << 17)))


@pytest.mark.parametrize("function", [swapping, made_afresh, triangular])
def test_no_array_outlives_its_variables(function):
    def program(u, v):
        for _ in range(2):
            function(u, v, TURNS)

    u, v = gpu(V), gpu(V)
    references = [weakref.ref(x) for x in (u, v)]
    gc.disable()
    try:
        with fuzz_loops.every_loop_taken():
            cupyops.fuse(program)(u, v)
        del u, v
        assert not any(x() is not None for x in references)
    finally:
        gc.enable()
