"""What becomes of a fused call depends on that call alone, and an interrupt never splits it."""

import signal
import sys
from contextlib import suppress
from itertools import count, permutations
from types import ModuleType, SimpleNamespace

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._fuse import sites
from cupyops._fuse.report import sites_within

from ..conftest import EMULATED
from ..fusing import X, code_that_runs, fused_calls, reasons
from ..helpers import assert_same, gpu, host

pytestmark = pytest.mark.usefixtures("numpy_for_kernels")


def fresh(function):
    """Fused, with sites that have seen no call."""
    fused = cupyops.fuse(function)
    for site in sites_within(code_that_runs(fused)):
        site.__init__(site.key, site.source)
    return fused


def calls_fused_by(fused, *arguments):
    before = fused_calls(fused)
    fused(*arguments)
    return fused_calls(fused) - before


INDICES = [(0, slice(None)), ((0, 2), (1, 3)), (slice(1, 3), None), (slice(None), (0, 1)), ()]


@pytest.mark.parametrize("indices", [*permutations(INDICES, 2)], ids=str)
def test_an_index_may_change_from_a_view_to_a_copy_and_back(indices):
    def update(grid, x, at):
        grid[at] += x * 2

    def read(x, at):
        return (x * 2)[at] + 1

    fused_update, fused_read, grid, wanted = fresh(update), fresh(read), gpu(X), X.copy()
    for at in indices:
        is_view = np.shares_memory(X[at], X)
        assert calls_fused_by(fused_update, grid, gpu(X[at]), at) == is_view
        update(wanted, X[at], at)
        assert_same(grid, wanted)
        assert_same(fused_read(gpu(X), at), read(X, at))


@pytest.mark.parametrize("exponents", [*permutations([2.0, 0.5, -1.0, 3.0], 2), (2, 3), (3, 2)])
def test_each_exponent_that_cupy_treats_apart_is_guarded(exponents):
    def raised(x, exponent):
        return x**exponent * 1

    fused, x = fresh(raised), np.array([-np.inf, -0.0, 0.25, 4])
    for exponent in exponents:
        with np.errstate(all="ignore"):
            wanted = np.sqrt(x) if exponent == 0.5 else np.power(x, np.full(4, exponent))
        assert_same(fused(gpu(x), exponent), wanted)
    assert fused_calls(fused) == 2


def test_numpys_own_scalars_warn_as_the_programs_error_state_says():
    fused = fresh(lambda x, step: x * (1 / step) + 1)
    assert_same(fused(gpu(X), np.float64(4)), X * (1 / np.float64(4)) + 1)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        fused(gpu(X + 1), np.float64(0))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        fused(gpu(X + 1), np.float64(0))
    assert (fused_calls(fused), np.geterr()["divide"]) == (1, "warn")


def test_a_change_in_place_reaches_the_arrays_other_names():
    @cupyops.fuse
    def aliased(x):
        t = x * 2
        u = t
        t += 1
        return u + t

    @cupyops.fuse
    def viewed(x):
        t = x * 2
        v = t.T
        v += 1
        return t * 1

    assert_same(aliased(gpu(X)), aliased.__wrapped__(X))
    assert_same(viewed(gpu(X)), viewed.__wrapped__(X))


@pytest.mark.parametrize("name", ["var", "std"])
def test_a_reductions_options_are_guarded(name):
    def spread(x, var, axis, ddof, keepdims, dtype):
        return var(x * 2, axis=axis, ddof=ddof, keepdims=keepdims, dtype=dtype) + 1

    fused, values, first = fresh(spread), X.astype("f4"), (0, 0, False, None)
    others = (1, 0, False, None), (0, 2, False, None), (0, 0, True, None), (0, 0, False, "f8")
    for options in first, *others, ((0, 1), 1, False, None), ((1,), 1, False, None), first:
        got = host(fused(gpu(values), getattr(cupy, name), *options))
        np.testing.assert_allclose(
            got, spread(values, getattr(np, name), *options), 1e-5, strict=True
        )
    assert fused_calls(fused) == 8


def test_a_power_is_fused_after_any_number_of_combinations_of_types():
    def raised(x, holder):
        return (x * holder.scale) ** 2.2

    fused, kinds = fresh(raised), [type("Holder", (), {"scale": 2}) for _ in range(80)]
    assert all(calls_fused_by(fused, gpu(X), kind()) for kind in kinds + kinds[:9])
    (site,) = sites_within(code_that_runs(fused))
    assert len(site._variants) == len(site.traced) == sites.MAX_VARIANTS


def power_of_each(items):
    for x in items:
        y = x**2.2
    return y


def power_in_place(items):
    for x in items:
        x **= 2.2


def power_of_a_call(items):
    return [same(x) ** 2.2 for x in items]


def sum_of_each(items):
    for x in items:
        y = np.sum(x * 2)
    return y


def power_after_other_work(items):
    for x in items:
        holder = SimpleNamespace(x=x, words=["a"])
        label = holder.words + holder.words
        y = holder.x**2.2
    return y, label


def same(x):
    return x


@pytest.mark.parametrize("first", [1.0, X], ids=["a number", "a NumPy array"])
@pytest.mark.parametrize(
    "loop", [power_of_each, power_in_place, power_of_a_call, sum_of_each, power_after_other_work]
)
def test_the_turns_before_do_not_decide_whether_a_power_or_a_sum_is_fused(loop, first):
    assert calls_fused_by(fresh(loop), [first * 1, gpu(X)]) == 1


def test_what_was_called_before_does_not_decide_what_is_fused():
    def wave(x, xp):
        return xp.sqrt(x) ** 2.2

    lacking, odd, bound = ModuleType("lacking"), SimpleNamespace(), SimpleNamespace()
    lacking.__getattr__ = lambda name: same
    odd.sqrt, bound.sqrt = same, {}.get
    fused = fresh(wave)
    for other in lacking, odd, bound:
        with suppress(TypeError):
            fused(gpu(X), other)
    for xp in cupy, SimpleNamespace(sqrt=np.real), SimpleNamespace(sqrt=abs):
        assert calls_fused_by(fused, gpu(X), xp) == 1


def test_a_sum_under_another_name_is_never_fused():
    def total(x, sqrt):
        return sqrt(x * 2) + 1

    fused = fresh(total)
    assert not calls_fused_by(fused, gpu(X), cupy.sum)
    assert "another name" in reasons(fused)


def _interrupting_at(number):
    """A profiler that raises where a signal handler could: at a call, and at a C function's end."""
    events, inside = count(), []

    def profile(frame, event, _):
        # On a GPU, a launch and freeing an array are compiled calls, in which no handler runs.
        is_emulated = frame.f_code.co_filename.endswith(("numpy_stand_ins.py", "weakref.py"))
        if is_emulated and event in ("call", "return"):
            inside.append(frame) if event == "call" else inside.pop()
        elif not inside and event in ("call", "c_return") and next(events) == number:
            raise KeyboardInterrupt

    return profile


def stepping(state, turns):
    t, u, shifted = state
    try:
        for _ in range(turns):
            t = t + 1
            u += 1
            t = t + 0
            shifted[1:] = shifted[:-1] * 0 + t[1:]
    finally:
        state[0] = t


def assert_whole(state):
    t, u, shifted = (host(x).flat[-1] for x in state)
    assert t >= u >= shifted >= t - 1


def test_an_interrupt_at_any_point_leaves_a_state_that_the_code_could_have():
    fused = fresh(stepping)
    fused([gpu(np.zeros(4)) for _ in range(3)], 2)
    for number in count():
        state = [gpu(np.zeros(4)) for _ in range(3)]
        sys.setprofile(_interrupting_at(number))
        try:
            fused(state, 2)
            break
        except KeyboardInterrupt:
            assert_whole(state)
        finally:
            sys.setprofile(None)
    assert number > 20
    assert not reasons(fused)


@pytest.mark.skipif(EMULATED, reason="the emulator's launches are Python, which a signal can stop")
def test_a_signal_handler_sees_a_state_that_the_code_could_have():
    fused = fresh(stepping)
    fused([gpu(np.zeros(4)) for _ in range(3)], 2)
    former = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for turn in range(300):
            state = [gpu(np.zeros(4)) for _ in range(3)]
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 1e-3 + turn * 1e-6)
                fused(state, 10**6)
            assert_whole(state)
    finally:
        signal.signal(signal.SIGALRM, former)
