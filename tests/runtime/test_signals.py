"""Signal handlers that raise, or that call cupyops, in the middle of a call."""

import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import cupyops
from cupyops._backends.host import lanes
from cupyops._runtime import cache
from cupyops._runtime.driver import runtime

from ..generators.policies import SMALL_WORKSPACE, policy
from ..helpers import assert_same, gpu, numbers

pytestmark = pytest.mark.usefixtures("launches")  # for its empty cache


@contextmanager
def handling(handler):
    previous = signal.signal(signal.SIGUSR1, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, previous)


def signal_before(monkeypatch, owner, name, turn, number=signal.SIGUSR1):
    """Send the process a signal just before that call of a function."""
    function, calls = getattr(owner, name), []

    def signalling(*arguments, **keywords):
        calls.append(None)
        if len(calls) == turn:
            os.kill(os.getpid(), number)
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, signalling)


def time_out():
    raise TimeoutError


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGUSR1, TimeoutError)]
)
@pytest.mark.parametrize("where", ["gpu", "host", "streamed", "streamed through a copy"])
def test_a_transpose_in_place_finishes_first(monkeypatch, where, number, error):
    values = numbers((211, 307))
    x = gpu(values) if where == "gpu" else values.copy()
    step = (np, "copyto") if where == "host" else (runtime(), "launch_kernel")
    signal_before(monkeypatch, *step, 2, number)
    monkeypatch.setattr(lanes, "CHUNK_BYTES", 1 << 13)
    before, out = signal.getsignal(signal.SIGINT), x.reshape(307, 211)
    workspace = {} if "copy" in where else SMALL_WORKSPACE
    with policy(**workspace), handling(time_out), pytest.raises(error):
        cupyops.transpose(x, out=out, device="cuda" if "streamed" in where else None)
    assert_same(out, values.T)
    assert signal.getsignal(signal.SIGINT) is before


def test_a_handlers_call_on_the_same_layout(monkeypatch):
    x, other, found = gpu([2.0]), gpu([3.0]), []
    signal_before(monkeypatch, runtime(), "launch_kernel", 1)
    with handling(lambda: found.append(cupyops.power(other, 3))):
        assert_same(cupyops.power(x, 2), [4.0])
    assert_same(*found, [27.0])


def test_a_handlers_call_while_the_cache_is_being_written(monkeypatch):
    x, found = gpu([2.0]), []
    monkeypatch.setattr(cache, "MAX_ENTRIES", 1)
    cupyops.power(x, x)
    signal_before(monkeypatch, cache._random, "randrange", 1)
    with handling(lambda: found.append(cupyops.power(3, x))):
        assert_same(cupyops.power(x, 2), [4.0])
    assert_same(*found, [9.0])


def test_a_handlers_call_while_every_lane_is_taken(monkeypatch):
    found = []
    monkeypatch.setattr(lanes, "_free_lanes", threading.BoundedSemaphore(1))
    signal_before(monkeypatch, lanes, "Thread", 1)
    with handling(lambda: found.append(cupyops.power([3.0], 3, device="cuda"))):
        assert_same(cupyops.power([2.0], 2, device="cuda"), [4.0])
    assert_same(*found, [27.0])


def test_a_handlers_call_does_not_share_a_graphs_workspace(monkeypatch):
    x, other = gpu(np.arange(9.0)), gpu(np.ones(9))
    signal_before(monkeypatch, runtime(), "launch_kernel", 2)
    with runtime().new_stream() as stream, handling(lambda: cupyops.copyto(other[1:], other[:-1])):
        runtime().order(0, stream.ptr)
        stream.begin_capture()
        cupyops.copyto(x[1:], x[:-1])
        stream.end_capture().launch(stream)
        assert_same(x, np.float64([0, *range(8)]))
