import os
import threading
from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._runtime import background
from cupyops._runtime.driver import runtime
from cupyops._runtime.keeper import keeper

from ..conftest import EMULATED
from ..helpers import assert_same, gpu, numbers, python

VALUES = numbers((300, 200))

SLEEP = r"""
extern "C" __global__ void sleep_then_fill(float* x, int size) {
  for (long long start = clock64(); clock64() - start < 400000000;) {}
  for (int i = threadIdx.x; i < size; i += blockDim.x) x[i] = 3;
}
"""


@pytest.mark.gpu
def test_calls_queue_on_the_current_stream():
    x, slow = gpu(VALUES), cupy.RawKernel(SLEEP, "sleep_then_fill")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupyops.power(cupyops.transpose(x), 2)
        slow((1,), (256,), (x, np.int32(x.size)))
        result = cupyops.power(cupyops.transpose(x), 2)
        assert not stream.done
        assert_same(result, np.full((200, 300), 9, "f4"))


@pytest.mark.gpu
def test_warm_calls_replay_from_a_graph():
    x, exponents = gpu(VALUES), gpu([2], "i4")

    def pipeline():
        moved = cupyops.transpose(x, dtype="i4")
        return moved, cupyops.power(moved, exponents, check=False)

    with cupy.cuda.Stream(non_blocking=True) as stream:
        pipeline()
        stream.begin_capture()
        moved, result = pipeline()
        with pytest.raises(RuntimeError, match="check=False"):
            cupyops.power(moved, exponents)
        with pytest.raises(RuntimeError, match="capture"):
            cupyops.power(moved, [2])
        graph = stream.end_capture()
        for scale in (2, 5):
            cupyops.copyto(x, VALUES * scale)
            graph.launch(stream)
            assert_same(result, (VALUES * scale).T.astype("i4") ** 2)


def test_the_arrays_own_device_is_used():
    if runtime().device_count < 2:
        pytest.skip("needs two GPUs")
    with runtime().on_device(1):
        x = gpu(VALUES)
    results = (
        cupyops.transpose(x),
        cupyops.power(x, 2),
        cupyops.power(x, VALUES),
        cupyops.asarray(x).copy(),
    )
    assert [result.data.device_id for result in results] == [1] * 4
    assert runtime().current_device() == 0


THREADS = """
from concurrent.futures import ThreadPoolExecutor
import cupyops
from cupyops._runtime.driver import runtime
from tests import emulator
from tests.helpers import assert_same, gpu, numbers

def work(seed):
    with runtime().new_stream():
        for size in range(150, 155):
            values = numbers((size, 130 + seed), ("f4", "i8")[seed % 2], 1, 9, seed)
            assert_same(cupyops.power(cupyops.transpose(gpu(values)), 2), (values * values).T)

emulator.install_if_no_gpu()
with ThreadPoolExecutor(8) as pool:
    print(len(list(pool.map(work, range(8)))))
"""


def test_eight_threads_from_a_cold_cache(tmp_path):
    done = python("-c", THREADS, env=os.environ | {"CUPY_CACHE_DIR": str(tmp_path)})
    assert done.stdout == "8\n", done.stderr
    assert EMULATED or list(tmp_path.glob("*.cubin"))


def test_our_threads_take_their_callers_gpu_before_all_else(monkeypatch):
    if not EMULATED:
        pytest.skip("watches the emulator's two GPUs")
    seen, done = [], threading.Event()

    def note(*_):
        seen.append(runtime().current_device())
        done.set()

    monkeypatch.setattr(background, "compiled", note)
    monkeypatch.setattr(background, "_is_missing", lambda *_: True)
    monkeypatch.setattr(background, "_threads", {})
    monkeypatch.setattr(runtime(), "mark", lambda stream: SimpleNamespace(synchronize=note))
    with runtime().on_device(1):
        for start in (lambda: background.is_ready(None, 1), lambda: keeper().keep(None, 0)):
            done.clear()
            start()
            assert done.wait(10)
    assert seen == [1, 1]


EXITS = """
import atexit, threading
from cupyops._runtime import background, driver
from tests import emulator, families, nvrtc

emulator.install_if_no_gpu()
kernel, began = families.families()["float64 correct"].kernel, threading.Event()

def compile(kernel):
    began.set()
    nvrtc.compile_for(kernel, 90)
    print("compiled")

driver.runtime().compile = compile
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending",
    [
        "threading.Thread(target=driver.compiled, args=(kernel, 0), daemon=True).start()\n"
        "began.wait()",
        "atexit.register(lambda: background.is_ready(kernel, 0) and driver.compiled(kernel, 0))",
    ],
    ids=["on a daemon", "in an exit handler"],
)
def test_a_process_that_exits_during_a_compile(ending):
    done = python("-c", EXITS + ending)
    assert (done.returncode, done.stdout, done.stderr) == (0, "compiled\n", "")
