"""fuse frees what a function would have freed, and keeps what it would have kept."""

import sys
import weakref
from contextlib import suppress
from functools import partial

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._fuse.groups import launching
from tools import fuzz

from ..conftest import EMULATED
from ..fusing import check_as_written
from ..helpers import gpu, numbers

X = numbers((16, 16), "f8")


@pytest.fixture(autouse=True)
def _to_the_byte(numpy_for_kernels, monkeypatch):
    monkeypatch.setattr(launching, "SMALL_BYTES", 1)


class Lease:
    def __init__(self, memory):
        self.memory = memory


def peak_of(function):
    leases, peaks, own = weakref.WeakKeyDictionary(), [0], cupy.cuda.get_allocator()

    def allocate(size):
        leases[lease := Lease(own(size))] = size
        peaks.append(sum(leases.values()))
        memory = cupy.cuda.UnownedMemory(lease.memory.ptr, size, lease, 0)
        return cupy.cuda.MemoryPointer(memory, 0)

    with cupy.cuda.using_allocator(allocate):
        function()
    return max(peaks)


def rebound_and_never_read():
    x = gpu(np.stack([X] * 8))
    x = x[0] * 2
    y = x + 1
    return y, gpu(np.stack([X] * 8))


def replaced_by_a_smaller_array():
    x, w = gpu(np.stack([X] * 16)), gpu(np.stack([X] * 8))
    x = x[0] * 2
    y = w * 2 + 1
    return x, y


def updates():
    x, y, z, w, rate = (gpu(X) for _ in range(5))
    x = x + 0.1 * rate
    y = y + 0.1 * rate
    z = z + 0.1 * rate
    w = w + 0.1 * rate
    return x, y, z, w


def results_of_the_last_turn():
    x = gpu(X)
    for _ in range(2):
        p = x * 2
        q = x * 3
        r = x * 4
        assert p is not q is not r


def chain_with_cuts():
    x = gpu(X)
    x = np.exp(x)
    x = x[1:] + x[:-1]
    x = np.sin(x)
    x = x[1:] + x[:-1]
    return np.cos(x)


def narrowed_first():
    y = gpu(X)
    return (gpu(X) > 1) * y


@pytest.mark.parametrize(
    "function",
    [
        rebound_and_never_read,
        replaced_by_a_smaller_array,
        updates,
        results_of_the_last_turn,
        chain_with_cuts,
        narrowed_first,
    ],
)
def test_its_peak_is_no_higher(function):
    assert peak_of(cupyops.fuse(function)) <= peak_of(function)


def test_a_group_that_would_need_more_is_fused_in_parts():
    (fused := cupyops.fuse(updates))()
    first, *others = fused.report().groups
    assert first.ended_by.endswith(launching.MORE_MEMORY)
    assert others
    assert {(x.kernels, x.left) for x in (first, *others)} == {(1, ())}


def test_updates_that_need_no_more_stay_together():
    @cupyops.fuse
    def react(u, v):
        growth = u * v * v
        u = u - 0.1 * growth
        v = v + 0.1 * growth
        return u, v

    react(gpu(X), gpu(X))
    assert [(x.calls, x.left) for x in react.report().groups] == [(1, ())]


def test_a_name_that_only_keeps_an_array_alive_is_assigned():
    @cupyops.fuse
    def step():
        x = gpu(X)
        alive = weakref.ref(x)
        y = x * 2
        in_use_elsewhere = x  # noqa: F841
        x = y + 1
        return alive() is not None, x

    assert step()[0]
    assert [x.calls for x in step.report().groups] == [1]


@pytest.mark.parametrize(
    "kept",
    ["arrays[0]", "arrays[0][1:]", "arrays[0].T", "arrays[0].conj()", "arrays[0], x * 3", "arrays"],
)
def test_a_name_that_nothing_reads_keeps_any_existing_memory_alive(kept):
    source = f"""def program(make, x, is_alive):
    arrays = [make()]
    y = x * 2
    keep = {kept}
    z = y + 1
    arrays = None
    return is_alive(), z
"""
    leases, own = weakref.WeakSet(), gpu(X)

    def make():
        leases.add(lease := Lease(own))
        memory = cupy.cuda.UnownedMemory(own.data.ptr, own.nbytes, lease, 0)
        return cupy.ndarray(X.shape, X.dtype, cupy.cuda.MemoryPointer(memory, 0))

    fused = cupyops.fuse(fuzz.function_of(source, f"<keeping {kept}>", []))
    assert fused(make, own, lambda: len(leases))[0] == 1
    assert [(x.first_line, x.last_line, x.calls) for x in fused.report().groups] == [(3, 5, 1)]


def test_an_array_that_no_variable_is_left_with_lives_until_the_launches():
    def program(u, v):
        t = v * 2
        u[:] = t[::-1] + u
        v[:] = u[::-1]
        t = t + 1
        return t

    assert [x.calls for x in check_as_written(program, X, X).report().groups] == [1]


def test_a_new_array_that_nothing_reads_is_not_made():
    @cupyops.fuse
    def step(x, peek):
        t = x * 2
        u = t + 1
        return peek(), u

    assert step(gpu(X), lambda: sorted(sys._getframe(1).f_locals))[0] == ["peek", "u", "x"]


def test_a_calls_result_is_freed_as_early_where_nothing_is_fused():
    alive, seen = weakref.WeakSet(), []

    class Operand:
        def __init__(self):
            alive.add(self)

        def __add__(self, other):
            seen.append(len(alive))
            return Operand()

    cupyops.fuse(lambda: Operand() + 1 + 2 + 3)()
    assert seen == [1, 1, 1]


@pytest.mark.skipif(not EMULATED, reason="on a GPU each program would compile its kernels")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_programs(monkeypatch):
    monkeypatch.setattr("cupyops._schedule.builder._TEMPORARY_ALIGNMENT", 1)

    def run(function, seed):
        with suppress(Exception):
            function(*fuzz.arguments_of(seed, 0, []))

    for seed in range(60):
        source = fuzz.source_of(seed, sums=True)
        written = fuzz.function_of(source, f"<memory {seed}>", [])
        most = peak_of(partial(run, written, seed))
        assert peak_of(partial(run, cupyops.fuse(written), seed)) <= most, source
