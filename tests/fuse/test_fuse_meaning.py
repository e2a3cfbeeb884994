"""fuse never changes what a function means. With no GPU, NumPy stands in for the kernels."""

import asyncio
import functools
import inspect
import math
import pickle
import sys
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from types import ModuleType

import cupy
import numpy as np
import pytest
from cupyx.scipy import special

import cupyops
from cupyops._fuse.groups import functions
from cupyops._fuse.report import sites_within
from cupyops._fuse.sites import MAX_VARIANTS, SWITCHBOARD, TOO_VARIED
from cupyops._graph import table
from tools import fuzz

from ..conftest import EMULATED
from ..fusing import X, fused_calls, reasons
from ..helpers import assert_same, gpu, host

pytestmark = pytest.mark.usefixtures("numpy_for_kernels")


def test_random_programs():
    seeds = range(120 if EMULATED else 3)
    assert sum(fuzz.check_program(seed, on_gpu=not EMULATED) for seed in seeds) > len(seeds)


@cupyops.fuse
def affine(x, scale=2, *, shift: float = 1):
    """Its own words."""
    return x * scale + shift


def plain(x):
    return x * x + 1


def test_it_keeps_its_name_signature_and_pickle():
    assert (affine.__name__, affine.__doc__) == ("affine", "Its own words.")
    assert str(inspect.signature(affine)) == "(x, scale=2, *, shift: float = 1)"
    assert pickle.loads(pickle.dumps(affine)) is affine
    assert_same(pickle.loads(pickle.dumps(cupyops.fuse(plain)))(gpu(X)), plain(X))
    assert cupyops.fuse(affine) is affine


def test_cloudpickle_sends_it_fused():
    cloudpickle = pytest.importorskip("cloudpickle")
    for fused in affine, cupyops.fuse(plain), cupyops.fuse(lambda x: x * 2 + 1):
        sent = cloudpickle.loads(cloudpickle.dumps(fused))
        before = fused_calls(sent)
        assert_same(sent(gpu(X)), fused(X))
        assert fused_calls(sent) == before + 1


@pytest.mark.parametrize("x", [3, 2.5, X, np.float32(2)], ids=lambda x: type(x).__name__)
def test_what_is_no_gpu_array_runs_as_written(x):
    np.testing.assert_array_equal(cupyops.fuse(plain)(x), plain(x), strict=True)


def test_it_fuses_while_another_thread_is_importing_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", ModuleType("torch"))
    fused = cupyops.fuse(lambda x: x * x + 1)
    assert_same(fused(gpu(X)), plain(X))
    assert fused_calls(fused) == 1


def test_a_subclass_runs_as_written():
    class Loud(cupy.ndarray):
        def __mul__(self, other):
            return 7

    assert cupyops.fuse(plain)(gpu(X).view(type=Loud)) == 8


def test_methods_closures_generators_and_coroutines():
    offset = 3

    class Base:
        def scale(self):
            return 2

    class Model(Base):
        def __init__(self):
            self.w, self.__hidden = gpu(X), 5

        @cupyops.fuse
        def forward(self, x):
            nonlocal offset
            offset += 1
            return super().scale() * self.__hidden * x + self.w * offset

    @cupyops.fuse
    def steps(x):
        while True:
            x = x * 2 + (yield x - 1)

    @cupyops.fuse
    async def later(x):
        return await asyncio.sleep(0, x) * 2 + 1

    assert_same(Model().forward(gpu(X)), 10 * X + X * 4)
    walk = steps(gpu(X))
    next(walk)
    assert_same(walk.send(1), X * 2 + 1 - 1)
    assert_same(asyncio.run(later(gpu(X))), X * 2 + 1)
    assert inspect.isgeneratorfunction(steps)
    assert all(map(fused_calls, (Model.forward, steps, later)))


def test_a_shadowed_function_is_called():
    @cupyops.fuse
    def wave(x, sqrt):
        return sqrt(x * 4) + 1

    assert_same(wave(gpu(X), cupy.sqrt), np.sqrt(X * 4) + 1)
    assert_same(wave(gpu(X), lambda x: x), X * 4 + 1)


@pytest.mark.parametrize("library", [np, cupy])
def test_a_function_that_the_program_has_replaced_is_called(library, monkeypatch):
    @cupyops.fuse
    def clipped(x, xp):
        return xp.clip(x * 2, 0, 1) * math.sqrt(4)

    @functools.wraps(library.clip)
    def clip(x, low, high):
        return x

    calls = []
    monkeypatch.setattr(library, "clip", clip)
    assert_same(clipped(gpu(X), library), X * 4)
    monkeypatch.setattr(math, "sqrt", lambda x: calls.append(x) or 3)
    assert_same(cupyops.fuse(lambda x: x * math.sqrt(5) + 1)(gpu(X)), X * 3 + 1)
    assert calls == [5]


def test_each_listed_function_is_known_in_both_libraries():
    for path, row in table.SPELLINGS.items():
        if path.startswith("."):
            assert callable(getattr(cupy.ndarray, path[1:]))
        elif path.startswith("cupyops."):
            assert functions.spelling_of(getattr(cupyops, path.partition(".")[2])) == path
        elif row.rule == "ufunc":
            assert functions.ufunc_of(getattr(cupy, path, None) or getattr(special, path))
        elif path != "asarray":  # which the emulator replaces
            # NumPy hands CuPy no call of these.
            for library in [cupy] if path in ("empty", "zeros") else [np, cupy]:
                assert table.SPELLINGS[functions.spelling_of(attrgetter(path)(library))] is row


def test_a_call_may_rebind_a_name_that_is_read_later():
    @cupyops.fuse
    def outer(x):
        y = x

        def rebind():
            nonlocal y
            y = x * 3
            return x

        return y * 2 + rebind() * y + y

    assert_same(outer(gpu(X)), outer.__wrapped__(X))


def test_locals_sees_every_variable():
    @cupyops.fuse
    def peek(x):
        t = x * 2
        u = t + 1
        return locals()

    assert sorted(peek(gpu(X))) == ["t", "u", "x"]
    assert fused_calls(peek)


def test_an_error_midway_has_its_own_line_and_the_work_before_it():
    @cupyops.fuse
    def fails(x, seen):
        try:
            t = x * 2
            u = t + x[:3]
            return u
        finally:
            seen.append(t)

    with pytest.raises(ValueError, match="broadcast") as raised:
        fails(gpu(X), seen := [])
    frames = [x for x in traceback.extract_tb(raised.tb) if x.name == "fails"]
    assert [(x.filename, x.line) for x in frames] == [(__file__, "u = t + x[:3]")]
    assert_same(seen[0], X * 2)


def test_a_numpy_scalars_warning_comes_once_from_its_own_line():
    @cupyops.fuse
    def divides(x, zero):
        return x * (1 / zero) + 1

    with warnings.catch_warnings(record=True, action="always") as caught:
        divides(gpu(X), np.float64(0))
    assert [x.filename for x in caught] == [__file__]


def test_a_loop_over_numbers_turns_its_site_off_only_for_that_call():
    @cupyops.fuse
    def iterate(x):
        for _ in range(3):
            x = x * 0.5 + 1
        return x

    assert iterate(2.0) == 2
    (site,) = (x for x in sites_within(iterate.func.__code__) if not x.source.loop)
    assert not getattr(SWITCHBOARD, site.switch)
    assert_same(iterate(gpu(X)), iterate.__wrapped__(X))
    assert fused_calls(iterate) == 3


def test_a_loop_over_numbers_calls_nothing_of_ours_once_its_sites_are_off():
    def total(numbers):
        return sum([hash(x) * 2 + x * x for x in numbers])

    def frames(function, count):
        entered = []
        sys.setprofile(lambda frame, event, _: entered.append(event))
        result = function(range(count))
        sys.setprofile(None)
        assert result == total(range(count))
        return entered.count("call")

    (fused := cupyops.fuse(total))([])
    assert frames(fused, 100) == frames(fused, 2)


def test_a_loop_fuses_the_arrays_of_a_module():
    state = ModuleType("state")
    state.u = gpu(X)

    @cupyops.fuse
    def double(state):
        for _ in range(2):
            state.u[1:] = state.u[1:] * 2

    double(state)
    assert fused_calls(double) == 2


def test_one_statement_that_cannot_be_fused_spares_the_others():
    @cupyops.fuse
    def mixed(x, words):
        t = x * 2 + 1
        label = words + words
        return t * t - 1, label

    result, label = mixed(gpu(X), "ab")
    assert_same(result, (X * 2 + 1) * (X * 2 + 1) - 1)
    assert label == "abab"
    assert fused_calls(mixed) == 2
    assert "builtins.str" in reasons(mixed)


def test_threads():
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda scale: affine(gpu(X), scale), range(40))]
    for scale, result in enumerate(results):
        assert_same(result, X * scale + 1)


def test_there_is_a_limit_to_a_groups_variants():
    @cupyops.fuse
    def scaled(x, holder):
        return x * holder.scale + 1

    for scale in range(MAX_VARIANTS + 1):
        assert_same(scaled(gpu(X), type("Holder", (), {"scale": scale})()), X * scale + 1)
    assert reasons(scaled) == TOO_VARIED


def test_a_function_with_no_source_runs_as_written_after_a_warning():
    with pytest.warns(RuntimeWarning, match="source cannot be found"):
        fused = cupyops.fuse(eval("lambda x: x * 2 + 1"))
    assert_same(fused(gpu(X)), X * 2 + 1)
    with pytest.raises(TypeError, match="takes a function"):
        cupyops.fuse(3)


def test_the_report_says_what_ended_each_group(tuned):
    @cupyops.fuse
    def work(x):
        t = x * 2 + 1
        host(t)
        t[1:] = t[:-1] * 2

    work(gpu(X))
    first = work.__wrapped__.__code__.co_firstlineno + 2
    assert str(work.report()).splitlines() == [
        f"test_fuse_meaning.py:{first + 2}",
        "  1 call ran as 2 kernels, up to the end of its block",
        "  cut because the target overlaps what is read, so one of them goes through a temporary",
        f"test_fuse_meaning.py:{first}",
        f"  1 call ran as 1 kernel, up to the call of host on line {first + 1}",
    ]


def test_a_variable_may_have_any_name():
    @cupyops.fuse
    def named(x, ONE, OTHER, BODY, FIRST0, APART, WRITTEN):  # noqa: N803
        y = x * APART + WRITTEN
        return host(y * ONE + OTHER), gpu(X) * BODY + FIRST0

    for got, wanted in zip(named(gpu(X), *range(2, 8)), ((X * 6 + 7) * 2 + 3, X * 4 + 5)):
        assert_same(got, wanted)
    assert fused_calls(named) == 3
