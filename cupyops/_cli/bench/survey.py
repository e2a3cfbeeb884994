"""Many random permutations at three sizes, each against a flat copy, by the GPU's time alone."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from statistics import median
from typing import Any

import cupyops

from ..._runtime.driver import Array, runtime
from . import data, peers
from .report import EAGER
from .suites import TransposeCase, Values, random_transposes
from .throughput import in_workers
from .timing import BATCHES, seconds_per_call, settle, wait_for_device

SIZES = {"200 MB": (200e6, 400), "12 MB": (12e6, 100), "2 MB": (2e6, 100)}  # bytes, cases
PEERS, _SIZES_WITH_PEERS = ("torch", "torch.compile"), ("12 MB", "2 MB")
# Enough in one graph that the GPU is busy for longer than the host takes to launch it.
_GRAPH_BYTES, _MAX_GRAPH_CALLS, _REPLAYS = 400e6, 50, 10
_DELAYING_COPIES = 4  # of a block, which keep the GPU busy while the host queues eager calls
_NO_NAN = 0x7C  # bytes under this make no NaN, whatever their dtype

_peer = cache(peers.peer)


def _captured(call: Callable[[], Any], calls: int, stream: Any) -> Any:
    with stream:
        stream.begin_capture()
        try:
            for _ in range(calls):
                call()
        finally:
            graph = stream.end_capture()
    return graph


def replayed(call: Callable[[], Any], calls: int) -> float:
    """Seconds for each of that many calls in a graph."""
    stream = runtime().new_stream()
    return (
        seconds_per_call(partial(_captured(call, calls, stream).launch, stream), _REPLAYS) / calls
    )


def _replayed_by_torch(call: Callable[[], Any], calls: int) -> float:
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):  # torch.cuda.graph would collect garbage first
        graph.capture_begin()
        for _ in range(calls):
            call()
        graph.capture_end()
    return seconds_per_call(graph.replay, _REPLAYS) / calls


def _queued(call: Callable[[], Any], calls: int) -> float:
    """The same for eager calls, which the host has queued before the GPU comes to them."""
    cuda, (source, out) = runtime().cupy.cuda, _blocks()
    start, end, seconds = cuda.Event(), cuda.Event(), []
    for _ in range(BATCHES):
        for _ in range(_DELAYING_COPIES):
            cupyops.copyto(out, source)
        call()  # to fill the cache again
        start.record()
        for _ in range(calls):
            call()
        end.record()
        end.synchronize()
        seconds.append(cuda.get_elapsed_time(start, end) / 1e3 / calls)
    return median(seconds)


@cache
def _blocks() -> list[Array]:
    """Every case's memory, since freeing some would slow the kernels that came next."""
    room = 2 * max(nbytes for nbytes, _ in SIZES.values())
    return [data.random_array(Values((int(room),), "uint8", high=_NO_NAN), seed) for seed in (0, 1)]


def _arrays(case: TransposeCase) -> list[Array]:
    """Its source and its result."""
    shapes = case.source.shape, [case.source.shape[axis] for axis in case.perm]
    return [
        runtime().cupy.ndarray(shape, case.source.dtype, block.data)
        for shape, block in zip(shapes, _blocks())
    ]


def _check(case: TransposeCase, rivals: Sequence[str]) -> None:
    """Which also compiles all that `_seconds` needs."""
    warnings.simplefilter("ignore")  # the peers' own
    source, out = _arrays(case)
    settle(transpose := partial(cupyops.transpose, source, case.perm, out=out), out)
    cupyops.copyto(out.ravel(), source.ravel())
    wait_for_device(None)  # the graphs have streams of their own
    stream = runtime().new_stream()
    _captured(transpose, 1, stream).launch(stream)
    stream.synchronize()
    data.verify(case, [source, None, None], out)
    for name in rivals:
        if peer := _peer(name, case):
            wait_for_device(peer.function(peer.adopt(source)))


def _seconds(case: TransposeCase, rivals: Sequence[str]) -> dict[str, float]:
    source, out = _arrays(case)
    calls = min(int(_GRAPH_BYTES // source.nbytes) + 1, _MAX_GRAPH_CALLS)
    copy = partial(cupyops.copyto, out.ravel(), source.ravel())
    transpose = partial(cupyops.transpose, source, case.perm, out=out)
    seconds = {
        "copy": replayed(copy, calls),
        "cupyops": replayed(transpose, calls),
        f"{EAGER} copy": _queued(copy, calls),
        EAGER: _queued(transpose, calls),
    }
    for name in rivals:
        if peer := _peer(name, case):
            seconds[name] = _replayed_by_torch(partial(peer.function, peer.adopt(source)), calls)
    return seconds


def cases(size: str, seed: int) -> list[TransposeCase]:
    nbytes, count = SIZES[size]
    return random_transposes(seed + 1, count, nbytes)  # or they would begin with the random suite


def measure(rivals: Sequence[str], seed: int) -> dict[str, dict[str, dict[str, float]]]:
    """size -> case -> library, or "copy" -> seconds."""
    listed = [(size, case) for size in SIZES for case in cases(size, seed)]
    chosen = [name for name in PEERS if name in rivals]
    jobs = [(case, chosen if size in _SIZES_WITH_PEERS else ()) for size, case in listed]
    results: dict[str, dict[str, dict[str, float]]] = {size: {} for size in SIZES}
    for (size, case), seconds in zip(listed, in_workers(_check, _seconds, jobs)):
        results[size][case.name] = seconds
    return results
