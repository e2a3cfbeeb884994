"""Many random permutations at three sizes, each against a flat copy, by the GPU's time alone."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import cupyops

from .._runtime.driver import Array, runtime
from . import data, peers
from .suites import TransposeCase, Values, random_transposes
from .throughput import in_workers
from .timing import seconds_per_call, wait_for_device

SIZES = {"200 MB": (200e6, 400), "12 MB": (12e6, 100), "2 MB": (2e6, 100)}  # bytes, cases
PEERS, _SIZES_WITH_PEERS = ("torch", "torch.compile"), ("12 MB", "2 MB")
# Enough in one graph that the GPU is busy for longer than the host takes to launch it.
_GRAPH_BYTES, _MAX_GRAPH_CALLS, _REPLAYS = 400e6, 50, 10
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


def _replayed(call: Callable[[], Any], calls: int) -> float:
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
    cupyops.copyto(out.ravel(), source.ravel())
    wait_for_device(None)  # the graphs have streams of their own
    stream = runtime().new_stream()
    _captured(partial(cupyops.transpose, source, case.perm, out=out), 1, stream).launch(stream)
    stream.synchronize()
    data.verify(case, [source, None, None], out)
    for name in rivals:
        if peer := _peer(name, case):
            wait_for_device(peer.function(peer.adopt(source)))


def _seconds(case: TransposeCase, rivals: Sequence[str]) -> dict[str, float]:
    source, out = _arrays(case)
    calls = min(int(_GRAPH_BYTES // source.nbytes) + 1, _MAX_GRAPH_CALLS)
    seconds = {
        "copy": _replayed(partial(cupyops.copyto, out.ravel(), source.ravel()), calls),
        "cupyops": _replayed(partial(cupyops.transpose, source, case.perm, out=out), calls),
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
