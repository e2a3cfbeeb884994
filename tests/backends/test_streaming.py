"""Host arrays streamed through the GPU."""

import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cupyops
from cupyops._backends.host import arrays as on_host
from cupyops._backends.host import lanes
from cupyops._runtime.driver import runtime

from ..helpers import assert_same, gpu, host, numbers, python

VALUES = numbers((40, 30, 20))


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(lanes, "CHUNK_BYTES", 16 << 10)
    monkeypatch.setattr(on_host, "_BLOCK_ELEMENTS", 500)


@pytest.mark.parametrize("axes", [(2, 1, 0), (0, 2, 1), (0, 1, 2)])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, 1:, ::3], np.s_[:0]])
def test_transposes(axes, view, launches):
    result = cupyops.transpose(VALUES[view], axes, dtype="f8", device="cuda")
    assert type(result) is np.ndarray
    assert result.flags.c_contiguous
    assert_same(result, VALUES[view].transpose(axes).astype("f8"))
    assert len(launches) >= result.nbytes / lanes.CHUNK_BYTES


@pytest.mark.parametrize(
    "exponent", [2.2, VALUES[0, 0], VALUES[:, :1].astype(">f4"), VALUES.copy("F")], ids=np.shape
)
def test_powers_have_the_gpus_bits(exponent):
    wanted = host(cupyops.power(gpu(VALUES), exponent, rounding="correct"))
    assert_same(cupyops.power(VALUES, exponent, rounding="correct", device="cuda:0"), wanted)


def test_scalars_and_layouts():
    assert cupyops.power(2, 3, device="cuda") == np.int64(8)
    assert cupyops.power(VALUES.T, 2, device="cuda").flags.f_contiguous
    assert_same(
        cupyops.transpose(np.broadcast_to(VALUES[0], VALUES.shape), device="cuda")[..., 7],
        VALUES[0].T,
    )


def test_where_count_and_overlap():
    x, wanted = VALUES.copy(), VALUES.copy()
    keywords = {"where": VALUES[0] > 1, "count": 12345}
    cupyops.power(x[:-1], 2, out=x[1:], device="cuda", **keywords)
    cupyops.power(VALUES[:-1], 2, out=wanted[1:], **keywords)
    assert_same(x, wanted)


def test_memory_maps(tmp_path):
    np.save(tmp_path / "in.npy", VALUES)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", "f4", VALUES.T.shape)
    assert cupyops.transpose(np.load(tmp_path / "in.npy", "r"), out=out, device="cuda") is out
    out.flush()
    assert_same(np.load(tmp_path / "out.npy"), VALUES.T)


def test_a_late_negative_exponent_leaves_out_untouched():
    out = np.zeros(20_000, int)
    with pytest.raises(ValueError, match="negative integer powers"):
        cupyops.power(2, np.arange(19_998, -2, -1), out=out, device="cuda")
    assert not out.any()


def test_memory_is_bounded_over_any_sizes_streams_and_threads(monkeypatch):
    held, peak, sizes, lock = 0, 0, set(), threading.RLock()

    class Counted(lanes.StagingBuffer):
        def __init__(self):
            nonlocal held, peak
            super().__init__()
            with lock:
                held += 1
                peak = max(peak, held)
                sizes.update((self._pinned.size, self._remote.mem.size))

        def __del__(self):
            nonlocal held
            with lock:
                held -= 1

    def work(seed):
        with runtime().new_stream():
            for size in range(9_000 + seed, 40_000, 7_001):
                x = numbers(size, seed=seed)
                assert_same(cupyops.power(x, np.ones_like(x), device="cuda"), x)

    monkeypatch.setattr(lanes, "StagingBuffer", Counted)
    monkeypatch.setattr(lanes, "_free_lanes", threading.BoundedSemaphore(3))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (held, sizes) == (0, {lanes.CHUNK_BYTES})
    assert 0 < peak <= 3 * 3


def test_the_callers_stream_stays_current():
    before, own = runtime().current_stream(0), runtime().new_stream()
    own.use()
    try:
        cupyops.power(VALUES, 2, device="cuda")
        assert runtime().current_stream(0) is own
    finally:
        before.use()


@pytest.mark.parametrize("function", ["power", "transpose"])
def test_an_interrupt_stops_every_lane_and_says_so(function, monkeypatch):
    x, out = numbers(1_000_000), np.zeros(1_000_000, "f4")
    read, chunks = runtime().read, itertools.count()

    def slow_read(*arguments):
        if next(chunks) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.02)
        read(*arguments)

    monkeypatch.setattr(runtime(), "read", slow_read)
    arguments = (x, 2) if function == "power" else (x,)
    with pytest.raises(KeyboardInterrupt, match="out is partly written"):
        getattr(cupyops, function)(*arguments, out=out, device="cuda")
    written = np.count_nonzero(out)
    time.sleep(0.1)
    assert 0 < written == np.count_nonzero(out) < out.size / 2


def test_a_lanes_error_reaches_the_caller_and_frees_the_lanes(monkeypatch):
    def fail(*arguments):
        raise RuntimeError("the bus is down")

    with monkeypatch.context() as patch:
        patch.setattr(runtime(), "read", fail)
        for _ in range(lanes.MAX_LANES + 1):
            with pytest.raises(RuntimeError, match="bus is down"):
                cupyops.power(VALUES, 2, device="cuda")
    assert_same(cupyops.power(VALUES, 2, device="cuda"), VALUES * VALUES)


OUTLIVING = """
import threading
import numpy as np
import cupyops
import tests.conftest
{imports}

def work():
    threading.main_thread().join()
    print(cupyops.power({operand}, 2, **{keywords}).tolist())

threading.Thread(target=work).start()
"""


def test_a_thread_that_outlives_the_main_one_streams():
    script = OUTLIVING.format(imports="", operand="np.array([3.0])", keywords={"device": "cuda"})
    done = python("-c", script)
    assert done.stdout == "[9.0]\n", done.stderr


def test_a_thread_that_outlives_the_main_one_takes_jax_arrays():
    pytest.importorskip("jax")
    imports = "import jax; x = jax.numpy.array([3.0])"
    done = python("-c", OUTLIVING.format(imports=imports, operand="x", keywords={}))
    assert (done.stdout, done.returncode) == ("[9.0]\n", 0), done.stderr
