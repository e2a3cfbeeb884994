"""The profile's estimate of what `run` and `run --fuse` gain."""

import atexit
import re
import sys
from contextlib import contextmanager
from functools import partial
from itertools import count
from textwrap import dedent
from time import perf_counter_ns
from types import SimpleNamespace

import cupy
import pytest

import cupyops
from cupyops._cli.profile import (
    advice,
    attribution,
    calls,
    cupti,
    delay,
    groups,
    profiler,
    session,
    trials,
)
from cupyops._cli.profile.delay import Delay
from cupyops._cli.profile.figures import Estimate, Profile, Times
from cupyops._cli.profile.kinds import BYTES_TO_A_CALL, Kind
from cupyops._cli.profile.loops import Loops
from cupyops._runtime import entry, launcher
from cupyops._runtime.nvrtc import hook
from tools import verdicts

from ..conftest import EMULATED
from ..emulator.numpy_stand_ins import plans_by_numpy
from ..helpers import gpu, numbers

pytestmark = pytest.mark.usefixtures("every_call_taken", "watched_launches")

NBYTES = 8 * 64  # of each of a program's arrays
STOCK_SECONDS, OUR_SECONDS = 30e-6, 10e-6  # to a call


class Tracer:
    """Stands in for CUPTI's. Each launch takes the GPU a nanosecond."""

    running = None

    def __init__(self, queued, finished, delay):
        self._queued, self._finished, self._numbers = queued, finished, count(1)

    def start(self):
        Tracer.running = self

    def flush(self):
        pass

    def stop(self):
        Tracer.running = None

    @staticmethod
    def launch(kernel):
        if self := Tracer.running:
            self._queued(number := next(self._numbers))
            self._finished(number, kernel, now := perf_counter_ns(), now + 1)


@pytest.fixture
def watched_launches(monkeypatch, tests_as_a_library):
    """NumPy runs the calls that are taken."""
    if not EMULATED:
        pytest.skip("test_profile.py has the real profiler")
    monkeypatch.setattr(profiler, "Tracer", Tracer)
    monkeypatch.setattr(profiler.Profiler, "_yardsticks_to_a_launch", lambda _: 0)
    with plans_by_numpy():
        own = launcher.Launcher.run
        monkeypatch.setattr(launcher.Launcher, "run", lambda *a: (Tracer.launch("map"), own(*a)))
        yield


@contextmanager
def recording():
    """What it gives is filled in at the end."""
    with cupyops.accelerate("cupy"):
        recorder, found = calls.Recorder(own := profiler.Profiler()), SimpleNamespace()
        try:
            yield found
        finally:
            made, found.profile = recorder.take_recording(), own.stop()
            found.kinds, found.groups, found.estimate = *made, made.estimate


@pytest.fixture
def run(tmp_path):
    def run(source):
        (file := tmp_path / "program.py").write_text(source := dedent(source))
        installed = {"__name__": "own.tools"}
        exec(compile("def mix(x): return x * x + x", "/site-packages/own.py", "exec"), installed)
        names = {"cp": cupy, "fft": partial(Tracer.launch, "fft"), "mix": installed["mix"]}
        names |= {name: gpu(numbers(64, "f8")) for name in "abc"}
        with recording() as recorder:
            exec(compile(source, str(file), "exec"), names)
        return recorder

    return run


@pytest.fixture
def known_times(monkeypatch):
    """In place of the trials' clock."""

    def seconds(call, batches):
        return OUR_SECONDS if "__add__" in vars(cupy.ndarray) else STOCK_SECONDS

    monkeypatch.setattr(trials, "seconds_per_call", seconds)


def shapes_of(recorder):
    """Each group's first line, its calls and its runs."""
    found = recorder.groups.items()
    return [(group.origin.line, len(group.kinds), own.runs) for group, own in found]


@pytest.mark.parametrize(
    "code",
    [
        *("x + y", "2 * x", "x < y.T", "-x[::-2, 1:]", "x.__imul__(y[0])", "x**1.5", "x**2"),
        *("cp.add(x, y, dtype='f4')", "cp.exp(x, out=y)", "cp.modf(x)", "x.T.astype('i2')"),
        *("cp.copyto(x, y, where=m)", "cp.where(m, x, 0.5)", "x.T.copy()", "x[:, 1].fill(3)"),
        *("x.sum()", "x.max(1, keepdims=True)", "x.var((0, 1), ddof=1)", "x.mean(0, 'f4')"),
        *("cp.nanmax(x, 0)", "cp.nansum(x)", "cp.count_nonzero(m, 0)", "cp.linalg.norm(x)"),
        *("x[0] @ y[:, 0]", "cp.concatenate([x, y, x], 1)", "cp.roll(x, 2, 1)", "cp.isneginf(x)"),
    ],
)
def test_a_trial_makes_the_call_that_the_program_made(code, monkeypatch):
    monkeypatch.setattr(cupy, "asanyarray", lambda x: x)  # which would ask for the device
    monkeypatch.setattr(cupy.ndarray, "__bool__", lambda _: False)
    names = {"x": gpu(numbers((6, 6), "f8")), "y": gpu(numbers((6, 6), "f8")), "cp": cupy}
    names["m"] = gpu(numbers((6, 6), "f8") > 1)
    with recording() as program:
        eval(code, names)
    sample = next(iter(program.kinds)).sample
    with cupyops.accelerate("cupy"):
        call = trials.call_like(sample)
    with recording() as trial:
        call()
    again = next(iter(trial.kinds)).sample
    assert again._replace(is_operator=sample.is_operator) == sample
    assert again.is_operator == (sample.is_operator and code != "x**2")


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("d = a * b + c\ne = d - 1", [(1, 3, 1)]),
        ("d = a * b\nfft()\ne = d - 1 + c", [(1, 1, 1), (3, 2, 1)]),
        ("for _ in (1, 2, 3):\n  a += b", [(2, 1, 3)]),
        ("def f(x): return x * x + 1\nd = f(a) * f(b)", [(1, 2, 2), (2, 1, 1)]),
        ("d = (a * b).sum() + c", [(1, 2, 1), (1, 1, 1)]),
        ("d = a * b\nd += 1\nc += d\nd += c", [(1, 3, 1), (4, 1, 1)]),
        ("d = a + 1\ne = mix(d) * 2", [(1, 1, 1), (2, 1, 1)]),
        ("d = a" + " + b" * 70, [(1, 64, 1), (1, 6, 1)]),
        ("import cupyops\nd = cupyops.transpose(a + b) + c", [(2, 1, 2)]),
    ],
)
def test_a_group_ends_where_fuse_would_end_it(source, wanted, run):
    assert shapes_of(run(source)) == wanted


@pytest.mark.parametrize(
    ("source", "apart", "fused"),
    [
        ("d = a * b + c", 6, 4),
        ("d = a * 2; e = a + 1", 4, 3),
        ("a += 2 * b", 5, 3),
        ("d = a[::-1] + a[:] * a", 6, 2),
    ],
)
def test_a_group_moves_only_what_it_does_not_make_for_itself(source, apart, fused, run):
    (traffic,) = run(source).groups.values()
    assert (traffic.bytes_apart, traffic.bytes_fused) == (apart * NBYTES, fused * NBYTES)


@pytest.mark.parametrize(
    ("header", "last", "is_one_kernel"),
    [
        ("for _ in range(2):", "pass", True),
        ("for _ in range(2):", "b = cp.sqrt(step(b))", True),
        ("for _ in range(2):", "fft()", False),
        ("for _ in range(2):", "transform()", False),
        ("for _ in range(2):", "mix(a)", False),
        ("for _ in range(2):", "str(_)", False),
        ("for _ in range(2):", "break", False),
        ("for _ in [0, 1]:", "pass", False),
    ],
)
def test_a_loop_counts_if_nothing_in_it_stops_its_kernel(header, last, is_one_kernel, run):
    functions = "def step(x): return x * 0.5 + 1\ndef transform(): fft()\n"
    recorder = run(f"{functions}{header}\n  a = step(a)\n  {last}\nfft()\nc + 1")
    in_the_loop, *_, after = (group.origin for group in recorder.groups)
    loops = Loops(recorder.profile.totals)
    assert (loops.have(in_the_loop), loops.have(after)) == (is_one_kernel, False)


@pytest.mark.usefixtures("known_times")
def test_the_estimate_adds_up_the_trials(run, monkeypatch):
    monkeypatch.setattr(calls, "_MAX_SECONDS_TO_A_CALL", 0)
    recorder = run("for _ in [0] * 50:\n  d = (a * b + a) * b + a")
    with cupyops.accelerate("cupy"):
        found = recorder.estimate(recorder.profile._replace(times=Times(1, 0.01, 0, 0)))
    # Each turn has four calls, which move twelve arrays, or three once they are fused.
    stock, fused = 0.01 + 200 * (STOCK_SECONDS - OUR_SECONDS), 0.01 - 150 * OUR_SECONDS
    assert found == pytest.approx(Estimate(stock, 0.01, fused))


@pytest.mark.usefixtures("known_times")
def test_the_calls_are_not_taken_to_last_longer_than_the_program(run, monkeypatch):
    monkeypatch.setattr(calls, "_MAX_SECONDS_TO_A_CALL", 0)
    recorder = run("d = (a * b + a) * b + a")
    with cupyops.accelerate("cupy"):
        found = recorder.estimate(recorder.profile._replace(times=Times(1, 4e-6, 0, 0)))
    assert found == pytest.approx(Estimate(12e-6, 4e-6, 1e-6))


@pytest.mark.usefixtures("known_times")
def test_a_group_saves_most_of_the_hosts_time_after_its_first_call(run, monkeypatch):
    monkeypatch.setattr(calls, "_MAX_SECONDS_TO_A_CALL", 15e-6)  # which the emulator always takes
    recorder = run("d = a + b + c")
    with cupyops.accelerate("cupy"):
        found = recorder.estimate(recorder.profile._replace(times=Times(1, 28e-6, 0, 0, 1e-6)))
    assert found.fused == pytest.approx(14e-6 + 0.15 * 14e-6)


def test_the_profilers_own_delay_is_left_out(monkeypatch):
    with_and_without = iter([3, 1])
    monkeypatch.setattr(Delay, "mean_yardstick", lambda _: 1e-4)
    monkeypatch.setattr(
        profiler.Profiler, "_yardsticks_to_a_launch", lambda _: next(with_and_without)
    )
    monkeypatch.setattr(profiler, "perf_counter", lambda: 0)
    own = profiler.Profiler(seconds_so_far=100)
    for number, start in enumerate(range(10**9, 2 * 10**9, 10**6)):
        own.work.finished(number, "kernel", start, start + 10**5)
    own.delay.seconds = 0.3
    wall, working, _, busy, to_a_launch = own.stop().times
    assert (busy, working, to_a_launch) == pytest.approx((0.1, 0.4991, 2e-4))
    assert wall == pytest.approx(99.5)


def test_the_untimed_delay_follows_the_hosts_speed(monkeypatch):
    clock = SimpleNamespace(now=0, slowness=2)

    def call():
        clock.now += 3 * clock.slowness

    monkeypatch.setattr(delay, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(delay, "_yardstick", lambda: clock.slowness)
    (own := Delay()).add_since(0)
    clock.slowness = 5  # after the program has ended
    assert own.rest_of(call) * own.mean_yardstick() == 6


@pytest.mark.parametrize(
    ("times", "function", "wanted"),
    [(Times(9, 8, 0, 2), "", 3.5), (Times(3, 2, 0, 2), "", 1.25), (Times(9, 8, 0, 2), "own.f", 8)],
)
def test_a_write_by_a_mask_loses_its_scan_and_its_wait(times, function, wanted):
    line = partial(attribution.Origin, "own.py", fate=attribution.NOT_OURS, function=function)
    kernels = "cupy_scatter_update_mask__float32", "cupy_scan_naive", cupti.TRANSFER
    totals = {line(1, reason=attribution.kind_of_work(x)): (1 / 3, 10) for x in kernels}
    totals[line(2, reason="FFTs")] = 1, 10
    assert calls.Recording([], {}).estimate(Profile(totals, times)).fused == pytest.approx(wanted)


def test_a_compile_before_the_first_launch_is_not_taken_from_the_time_after_it():
    own = profiler.Profiler(seconds_so_far=100)
    for number, (start, end) in enumerate([(0, 5), (7, 7.25)]):
        hook.told_of_waits[-1](start, end)
        own.work.queued(number)
        own.work.finished(number, "kernel", launch := (number + 1) * 10**9, launch + 1)
    times = own.stop().times
    assert (times.compiling, times.working) == pytest.approx((5.25, 0.75))


@pytest.mark.usefixtures("known_times")
def test_a_loops_kernel_saves_the_hosts_time_between_calls_too(run, monkeypatch):
    monkeypatch.setattr(calls, "_MAX_SECONDS_TO_A_CALL", 15e-6)  # which the emulator always takes
    recorder = run("for _ in range(100):\n  a[1:] += b[:-1]")
    with cupyops.accelerate("cupy"):
        found = recorder.estimate(recorder.profile._replace(times=Times(1, 15e-4, 0, 0)))
    assert found.fused == pytest.approx(100 * 2e-6, rel=0.01)


@pytest.mark.usefixtures("known_times")
def test_a_call_that_was_left_while_its_kernel_compiled_is_ours_next_time(monkeypatch):
    x = gpu(numbers(64, "f8"))
    monkeypatch.setattr("cupyops._accelerate.cupy.ufunc_hook.leave", lambda *_: None)
    with recording() as recorder, monkeypatch.context() as compiling:
        compiling.setattr(entry, "compile_plan", lambda *_: _raise(entry.COMPILING))
        cupy.add(x, x)
    with cupyops.accelerate("cupy"):
        found = recorder.estimate(Profile({}, Times(1, 1e-4, 0, 0)))
    assert found == pytest.approx(Estimate(1e-4, 8e-5, 8e-5))


def _raise(reason):
    raise entry.NotYetError(reason)


def test_calls_of_nearly_one_size_share_a_trial_and_the_kinds_are_bounded(run, monkeypatch):
    program = "for n in range(1, 64):\n  a[:n] + 1"
    assert len(run(program).kinds) == 6
    monkeypatch.setattr(calls, "MAX_KINDS", 4)
    monkeypatch.setattr(groups, "MAX_GROUPS", 3)
    recorder = run(program)
    assert (len(recorder.kinds), shapes_of(recorder)) == (4, [(2, 1, 1), (2, 1, 2), (2, 1, 4)])


def test_a_kind_that_is_not_timed_gets_the_mean(monkeypatch):
    def trial(kind):
        if not kind.sample:
            raise MemoryError
        return trials.Rates(kind.sample, 1)

    monkeypatch.setattr(trials, "_trial", trial)
    kinds = [Kind(rate, 1, work * BYTES_TO_A_CALL) for rate, work in [(0, 4), (2, 3), (6, 1)]]
    assert [*trials.rates_of(kinds).values()] == [(3, 1), (2, 1), (6, 1)]
    with pytest.raises(RuntimeError, match="no memory"):
        trials.rates_of(kinds[:1])


@pytest.mark.parametrize(
    ("estimate", "wall", "wanted"),
    [
        ((10, 5, 4.5), 5, ["2.00 times", "2.22 times", "Use `run`. `--fuse` would add little."]),
        ((10, 5, 1), 5, ["Use `run --fuse`."]),
        ((10, 9, 8), 9, ["Use `run --fuse`."]),
        ((10, 9.5, 9), 9.5, ["Neither gains a fifth.\nThe lines at the top"]),
        ((1, 0.5, 0.1), 9.5, ["9.900 s in CuPy", "Neither", "up to 2.00 and 10.00 times"]),
        ((0.2, 0.1, 0.1), 0.4, ["0.400 s in CuPy", "Neither"]),
    ],
)
def test_the_verdict_says_which_to_use(estimate, wall, wanted):
    profile = Profile({}, Times(wall, estimate[1], 0, 0))
    text = "\n".join(advice.verdict(profile, Estimate(*estimate)))
    assert [words for words in wanted if words not in text] == []


@pytest.mark.usefixtures("known_times")
@pytest.mark.parametrize("why_not", ["", "of a flag"])
def test_a_session_ends_with_its_verdict_and_leaves_the_hooks_on(why_not, monkeypatch, capsys):
    monkeypatch.setattr(cupti, "load", lambda: None)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    monkeypatch.setattr(atexit, "register", lambda _: None)
    own, x = session.Session(why_not), gpu(numbers(64, "f8"))
    with cupyops.accelerate("cupy") as use:
        own._watch()
        x * x + x
        own._finish()
        before = sum(row.calls for row in use.report().taken)
        x + x
        assert sum(row.calls for row in use.report().taken) == before + 1
    printed = capsys.readouterr().err
    assert len(re.findall(r"s (in CuPy alone|under `run)", printed)) == (0 if why_not else 3)
    assert ("no estimate of the gain, because of a flag" in printed) == bool(why_not)


def test_an_estimate_is_right_on_the_measured_side_of_a_fifth():
    jobs = [verdicts.Job("loops", name) for name in ("wave", "viterbi")]
    figures = [[(1.1, 0.9), (9, 30)], [(1.25, 1.15), (1.2, 1.3)]]
    text = verdicts.table(jobs, [[verdicts.Outcome(*x) for x in row] for row in figures])
    assert text.splitlines()[2:] == [
        "| **right** | 1 of 2 | 2 of 2 |",
        "| `loops: wave` | 1.10 / 0.90 | 9.00 / 30.00 |",
        "| `loops: viterbi` | 1.25 / 1.15, wrong | 1.20 / 1.30 |",
    ]
