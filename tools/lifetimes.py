"""The stress run's trials of graphs, streaming's memory and interrupts. They need a GPU."""

import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from random import Random
from typing import Any

import cupy
import numpy as np
import psutil

import cupyops

MIB = 1 << 20


def graphs(count: int = 300) -> str:
    """Graphs with temporaries, replayed among new arrays, and then dropped."""
    random, pool = Random(0), cupy.get_default_memory_pool()
    calls: list[Callable[[Any, Any], Any]] = [
        lambda xp, x: xp.copyto(x, x.T),
        lambda xp, x: xp.power(x, x.T, out=x),
        lambda xp, x: xp.copyto(x[1:], x[:-1]),
        lambda xp, x: xp.power.accumulate(x[:3], out=x[1:4]),
    ]
    before, live = pool.used_bytes(), []
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for turn in range(count):
            side, call = random.randint(4, 700), random.choice(calls)
            wanted = np.random.default_rng(turn).integers(1, 9, (side, side), np.uint32)
            x = cupy.asarray(wanted)
            stream.begin_capture()
            call(cupyops, x)
            live.append((stream.end_capture(), call, x, wanted))
            graph, call, x, wanted = random.choice(live)
            bystanders = [cupy.full(shape, 7, np.uint32) for shape in (x.shape, (3, len(x)))]
            graph.launch(stream)
            call(np, wanted)
            if len(live) > 8:
                live.pop(random.randrange(len(live)))  # perhaps while it runs
            assert np.array_equal(x.get(), wanted), turn
            assert all((array.get() == 7).all() for array in bystanders), turn
    del live, graph, x, bystanders
    time.sleep(0.5)
    assert pool.used_bytes() <= before, f"{pool.used_bytes() - before} bytes are still held"
    return f"{count} graphs replayed rightly, and their temporaries were freed"


def streaming() -> str:
    """Rising sizes, each on a new stream, from three threads at once."""
    x, pool = np.full(66_000_000, 1.5, np.float32), cupy.get_default_memory_pool()
    outs = [np.ones_like(x) for _ in range(3)]
    cupyops.power(x[:9], x[:9], device="cuda")
    pool.free_all_blocks()
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    process = psutil.Process()
    gpu_before, host_before = pool.total_bytes(), process.memory_info().rss

    def work(out: np.ndarray) -> None:
        for size in np.linspace(34e6, x.size, 40).astype(int):
            with cupy.cuda.Stream():
                cupyops.power(x[:size], x[:size], out=out[:size], device="cuda")

    threads = [threading.Thread(target=work, args=(out,)) for out in outs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    gpu = (pool.total_bytes() - gpu_before) / MIB
    host = (process.memory_info().rss - host_before) / MIB
    assert all(np.allclose(out, 1.5**1.5) for out in outs)
    assert max(gpu, host) <= 512, (gpu, host)
    return f"120 calls took {gpu:.0f} MiB of the GPU's memory and {host:.0f} of the host's"


def _seconds_to_stop(call: Callable[[], Any], delay: float) -> float:
    sent = time.perf_counter() + delay
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call()
        raise AssertionError("the call ended before the interrupt")
    except KeyboardInterrupt:
        return time.perf_counter() - sent


def interrupts() -> str:
    """Ctrl-C during calls on 4 GiB, in each of their phases."""
    x, out = np.ones((2**15, 2**15), np.int32), np.ones((2**15, 2**15), np.int32)
    calls: list[Callable[[], Any]] = [
        lambda: cupyops.power(x, 3, out=out, device="cuda"),
        lambda: cupyops.transpose(x, out=out, device="cuda"),
        lambda: cupyops.power(x, x, out=out, device="cuda"),  # looks for negative exponents first
        lambda: cupyops.transpose(out[::-1], out=out, device="cuda"),  # copies its input first
    ]
    slowest = 0.0
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without
    for call in calls[:2]:  # compiles
        call()
    for call in calls:
        for delay in (0.01, 0.1):
            out[::64] = 0
            slowest = max(slowest, _seconds_to_stop(call, delay))
            written = np.count_nonzero(out[::64])
            time.sleep(0.2)
            assert np.count_nonzero(out[::64]) == written, "a lane went on writing"
    assert slowest < 0.3, slowest
    return f"each call stopped within {slowest:.3f} s, with no lane still writing"


def _add_odd_numbers(sums: Any, copies: Any, turns: int, seen: list[int]) -> None:
    try:
        for turn in range(1, turns):
            sums += 2 * turn - 1
            copies[:] = sums[::-1]
    finally:
        seen.append(turn)


def interrupts_in_loops() -> str:
    """Ctrl-C in a loop that runs as one kernel, until the GPU is idle too."""
    fused, slowest = cupyops.fuse(_add_odd_numbers), 0.0
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def run(*arguments: Any) -> None:
        try:
            fused(*arguments)
        finally:
            cupy.cuda.Device().synchronize()

    for size, delay in product((100, 30_000, 1_000_000), (0.02, 0.3)):
        sums, copies, seen = cupy.zeros(size), cupy.zeros(size), list[int]()
        run(sums.copy(), copies, 100, [])  # compiles
        call = partial(run, sums, copies, 10**9, seen)
        slowest = max(slowest, _seconds_to_stop(call, delay))
        assert (sums.get() == seen[0] ** 2).all(), "it stopped within a turn"
        assert (copies.get() == seen[0] ** 2).all(), "it stopped within a turn"
    assert not any(loop.left for loop in fused.report().loops)
    assert slowest < 0.2, slowest
    return f"each loop stopped between two turns, within {slowest:.3f} s"


def interrupts_in_place(tries: int = 20) -> str:
    """Ctrl-C at rising delays, during a transpose in place that takes many launches."""
    original = cupy.arange(12001 * 17003, dtype=np.uint32).reshape(12001, 17003)
    x, finished = original.copy(), 0
    out = cupyops.transpose(x, out=x.reshape(17003, 12001))  # compiles
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for turn in range(tries):
        x[...] = original
        try:
            signal.setitimer(signal.ITIMER_REAL, 2e-5 * (1 + turn))
            cupyops.transpose(x, out=out)
            time.sleep(1)
        except KeyboardInterrupt:
            whole = bool((out == original.T).all())
            assert whole or (x == original).all(), turn
            finished += whole
    assert finished
    return f"of {tries} interrupted calls, {finished} finished and the rest had not begun"
