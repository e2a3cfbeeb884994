"""Many random permutations at three sizes, each against a flat copy, by the GPU's time alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tqdm import tqdm

import cupyops

from .._exec.runtime import runtime
from . import data, peers
from .suites import TransposeCase, random_transposes
from .timing import seconds_per_call, wait_for_device

SIZES = {"200 MB": (200e6, 400), "12 MB": (12e6, 100), "2 MB": (2e6, 100)}  # bytes, cases
_PEERS, _SIZES_WITH_PEERS = ("torch", "torch.compile"), ("12 MB", "2 MB")
# Enough in one graph that the GPU is busy for longer than the host takes to launch it.
_GRAPH_BYTES, _MAX_GRAPH_CALLS = 400e6, 50


def _replayed(call: Callable[[], Any], calls: int) -> float:
    """Seconds for each of that many calls in a graph."""
    with runtime().new_stream() as stream:
        stream.begin_capture()
        try:
            for _ in range(calls):
                call()
        finally:
            graph = stream.end_capture()
        return seconds_per_call(partial(graph.launch, stream), 10) / calls


def _replayed_by_torch(call: Callable[[], Any], calls: int) -> float:
    import torch

    call()  # compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    return seconds_per_call(graph.replay, 10) / calls


def _seconds(case: TransposeCase, rivals: Sequence[str]) -> dict[str, float]:
    cupy, source = runtime().cupy, data.random_array(case.source)
    out = cupy.empty([source.shape[axis] for axis in case.perm], source.dtype)
    wait_for_device(None)  # the graphs have streams of their own
    calls = min(int(_GRAPH_BYTES // source.nbytes) + 1, _MAX_GRAPH_CALLS)
    seconds = {
        "copy": _replayed(partial(cupyops.copyto, out.ravel(), source.ravel()), calls),
        "cupyops": _replayed(partial(cupyops.transpose, source, case.perm, out=out), calls),
    }
    data.verify(case, [source], out)
    for name in rivals:
        if peer := peers.peer(name, case):
            seconds[name] = _replayed_by_torch(partial(peer.function, peer.adopt(source)), calls)
    return seconds


def measure(rivals: Sequence[str], seed: int) -> dict[str, dict[str, dict[str, float]]]:
    """size -> case -> library, or "copy" -> seconds."""
    results = {}
    for size, (nbytes, count) in SIZES.items():
        chosen = [name for name in _PEERS if name in rivals and size in _SIZES_WITH_PEERS]
        # The next seed, or it would begin with the random suite's cases.
        cases = tqdm(random_transposes(seed + 1, count, nbytes), size, mininterval=1)
        results[size] = {case.name: _seconds(case, chosen) for case in cases}
    return results
