"""CUDA graphs: on the GPU where there is one, and on the emulator's streams always."""

import gc
import time
import weakref
from functools import partial

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._runtime import launcher
from cupyops._runtime.driver import runtime

from ..generators.policies import policy
from ..helpers import assert_close, assert_same, gpu, numbers, torch_capture

VALUES = numbers((130, 130), "f4", 0.9, 1.1)


@pytest.fixture
def stream():
    with runtime().new_stream() as stream:
        yield stream
        stream.synchronize()


def captured(stream, call):
    stream.begin_capture()
    try:
        call()
    finally:
        graph = stream.end_capture()
    return graph


WITH_TEMPORARIES = {
    "a copy of its own transpose": lambda xp, x: xp.copyto(x, x.T),
    "a power of its own transpose": lambda xp, x: xp.power(x, x.T, out=x),
    "a shift": lambda xp, x: xp.copyto(x[1:], x[:-1]),
    "reduce": lambda xp, x: cupyops.power.reduce(x[:3], out=x[5], initial=1.5),
    "accumulate": lambda xp, x: xp.power.accumulate(x[:3], out=x[5:8]),
}


@pytest.mark.parametrize("name", WITH_TEMPORARIES)
def test_a_replay_leaves_later_arrays_alone(name, stream):
    call, x, wanted = WITH_TEMPORARIES[name], gpu(VALUES), VALUES.copy()
    graph = captured(stream, lambda: call(cupyops, x))
    gc.collect()
    later = [gpu(np.full(shape, 7, "f4")) for shape in (VALUES.shape, (3, 130), (4, 130))]
    for _ in range(2):
        graph.launch(stream)
        call(np, wanted)
    assert_close(x, wanted)
    for array in later:
        assert_same(array, np.full(array.shape, 7, "f4"))


def test_a_graphs_calls_share_a_workspace_that_ends_with_it(stream, monkeypatch):
    class Block:
        def __init__(self, size):
            self.memory = pooled(size)
            self.ptr = self.memory.ptr
            alive.add(self)

    x, pooled, alive = gpu(VALUES), runtime().pooled, weakref.WeakSet()
    monkeypatch.setattr(runtime(), "pooled", Block)
    graph = captured(stream, lambda: [cupyops.copyto(x, x.T) for _ in range(5)])
    graph.launch(stream)
    assert_same(x, VALUES.T)
    time.sleep(0.2)
    assert len(alive) == 1
    del graph
    deadline = time.monotonic() + 5
    while alive and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not alive


@pytest.mark.parametrize("scalar", [1.0, 1, True, np.float64(1), np.array(1, "i2")], ids=repr)
def test_a_fill_is_captured(scalar, stream):
    x = gpu(VALUES)
    graph = captured(stream, lambda: cupyops.copyto(x, scalar))
    assert_same(x, VALUES)
    graph.launch(stream)
    assert_same(x, np.ones_like(VALUES))


@pytest.mark.parametrize(
    ("shape", "dtype", "walk"),
    [((301, 203), "u1", "Tile"), ((67, 5, 131), "f4", "Tile"), ((3, 9001), "f8", "Linear")],
)
def test_a_small_copy_is_specialised_for_a_graph_at_once(shape, dtype, walk, stream, monkeypatch):
    kernels, compiled = [], launcher.compiled
    monkeypatch.setattr(launcher, "compiled", lambda k, d: kernels.append(k) or compiled(k, d))
    values = numbers(shape, dtype, 0, 200)
    x, out = gpu(values), gpu(np.zeros_like(values.T, order="C"))
    with policy(max_gathered_lines=100):
        assert_same(cupyops.transpose(x), values.T)
        assert not any(kernel.specialised_words for kernel in kernels)
        captured(stream, lambda: cupyops.transpose(x, out=out)).launch(stream)
        assert_same(out, values.T)
        assert kernels[-1].specialised_words
        assert walk in kernels[-1].name


WAITING = {
    "check=False": lambda n: cupyops.power(n, n),
    "an unsigned or a floating-point dtype=": cupyops.power.reduce,
    "floating-point dtype=": cupyops.power.accumulate,
    "power with out= and where=": lambda n: cupyops.power.at(n, [0], 2),
    "put it on the GPU first": lambda n: cupyops.power(n, [[1], [2]]),
}


@pytest.mark.parametrize("advice", WAITING)
def test_a_call_that_must_wait_names_the_way_round(advice, stream):
    n = gpu([[2], [3]], "i4")
    with pytest.raises(RuntimeError, match=f"capture.*{advice}"):
        captured(stream, lambda: WAITING[advice](n))


def test_the_advice_for_reduce_works(stream):
    n, out = gpu([[2], [3]], "i4"), gpu([0], "i4")
    captured(stream, lambda: cupyops.power.reduce(n, dtype="u4", out=out)).launch(stream)
    assert_same(out, np.array([8], "i4"))


@pytest.mark.gpu
class TestWithTorch:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    def test_cupys_current_stream_is_left_alone(self, torch):
        t, before, own = (
            torch.ones(9, device="cuda"),
            cupy.cuda.get_current_stream(),
            cupy.cuda.Stream(),
        )
        own.use()
        try:
            cupyops.power(t, gpu([2], "f4"))
            cupyops.power.at(t, [0], 2)
            assert cupy.cuda.get_current_stream() is own
        finally:
            before.use()

    def test_a_cupy_capture_of_tensors(self, torch, stream):
        t = torch.from_numpy(VALUES).cuda()
        for _ in range(3):
            cupyops.power(t, 2)
        torch.cuda.synchronize()
        for out in (None, t):
            with pytest.raises(RuntimeError, match="CuPy's current stream is capturing"):
                captured(stream, partial(cupyops.power, t, 2, out=out))
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            graph = captured(stream, lambda: cupyops.copyto(t, t.T))
            later = torch.full_like(t, 7)
            assert_same(t.cpu().numpy(), VALUES)
            graph.launch(stream)
            assert_same(t.cpu().numpy(), VALUES.T)
            assert (later == 7).all()

    def test_a_torch_capture_with_a_cupy_operand(self, torch):
        t, two = torch.from_numpy(VALUES).cuda(), gpu([2], "f4")
        graph = torch.cuda.CUDAGraph()
        with torch_capture(graph):
            with pytest.raises(RuntimeError, match="PyTorch's current stream is capturing"):
                cupyops.power(t, two)
            with pytest.raises(RuntimeError, match="put it on the GPU first"):
                cupyops.power(t, [2.0])
            with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
                result = cupyops.power(t, two)
        graph.replay()
        assert_same(result.cpu().numpy(), VALUES * VALUES)

    def test_a_temporary_and_a_new_kernel_in_a_torch_capture(self, torch):
        t, graph = torch.from_numpy(VALUES).cuda(), torch.cuda.CUDAGraph()
        with torch_capture(graph):
            cupyops.copyto(t, t.T)
            converted = cupyops.transpose(t, dtype="u2")  # a kernel that no other test compiles
        later = torch.full_like(t, 7)
        graph.replay()
        assert_same(t.cpu().numpy(), VALUES.T)
        assert_same(converted.cpu().numpy(), VALUES.astype("u2"))
        assert (later == 7).all()
