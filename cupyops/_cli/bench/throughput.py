"""Runs the suites: each case checked, then timed beside its peers.

Worker processes compile the peers' kernels in parallel, then take turns alone on the GPU.
"""

import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from functools import cache, partial
from itertools import cycle
from time import sleep
from typing import Any

from tqdm import tqdm

import cupyops

from ..._runtime.driver import runtime
from . import data, peers
from .suites import SUITES_WITH_PEERS, Case, Values
from .timing import seconds_per_call, settle, wait_for_device

_WORKER_BYTES = 5 << 30  # a case's arrays in each library's pool, and a CUDA context
# After memory is freed, kernels run a sixth slower for about 3 ms a gigabyte. This is twice that.
_SETTLING_SECONDS_PER_BYTE = 6e-12

_peer = cache(peers.peer)


def _calls(case: Case, names: Sequence[str]) -> tuple[dict[str, Callable[[], Any]], dict[str, Any]]:
    """Each library's call, warm; and facts about the case."""
    arrays = data.inputs(case)
    operands = data.views(case, arrays)
    function, arguments, keywords = data.call_of(case, operands)
    *_, out, _ = operands
    calls: dict[str, Callable[[], Any]] = {"cupyops": partial(function, *arguments, **keywords)}
    pool = runtime().cupy.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    result = calls["cupyops"]()
    plan = cupyops.explain(function, *arguments, **keywords)
    # DRAM takes whole sectors, so one that is partly written has to be read.
    reread = out.nbytes if case.where else 0
    facts = {
        "bytes": plan.bytes_moved + reread,
        "variant": plan.variant,
        "peak_bytes": pool.total_bytes() - before,
    }
    data.verify(case, operands, result)
    del result
    data.verify(case, operands, settle(calls["cupyops"], out))
    for name in names:
        try:
            if peer := _peer(name, case):
                own = [
                    peer.adopt(a) for a, x in zip(arrays, case.operands) if isinstance(x, Values)
                ]
                wait_for_device(peer.function(*own))
                calls[name] = partial(peer.function, *own)
        except Exception as error:  # a peer's limits, such as its rank, are not ours to list
            facts.setdefault("failed", {})[name] = str(error).strip().partition("\n")[0][:120]
    return calls, facts


def release_memory() -> None:
    pool = runtime().cupy.get_default_memory_pool()
    freed = pool.total_bytes()
    pool.free_all_blocks()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()
    sleep(freed * _SETTLING_SECONDS_PER_BYTE)


def _warm(case: Case, names: Sequence[str]) -> None:
    warnings.simplefilter("ignore")  # the peers' own
    _calls(case, names)
    release_memory()


def _measure(case: Case, names: Sequence[str]) -> dict[str, Any]:
    calls, facts = _calls(case, names)
    facts["seconds"] = {name: seconds_per_call(call) for name, call in calls.items()}
    del calls
    release_memory()
    return facts


def in_workers(
    prepare: Callable[..., Any], time: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]
) -> list[Any]:
    """``prepare(*job)`` for all jobs at once; then ``time(*job)`` in turn, in the same process."""
    free_bytes = runtime().cupy.cuda.runtime.memGetInfo()[0]
    count = max(min(os.cpu_count() or 1, free_bytes // _WORKER_BYTES, len(jobs)), 1)
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in range(count)]
        assigned = list(zip(cycle(workers), jobs))
        preparing = [worker.submit(prepare, *job) for worker, job in assigned]
        for done in tqdm(as_completed(preparing), "compiling", len(jobs), mininterval=1):
            done.result()
        turns = tqdm(assigned, "timing", mininterval=1)
        return [worker.submit(time, *job).result() for worker, job in turns]


def side_by_side(jobs: Sequence[tuple[Case, Sequence[str]]]) -> list[dict[str, Any]]:
    """For each case and its peers: bytes moved, variant, peak bytes, and each library's seconds."""
    return in_workers(_warm, _measure, jobs)


def measure(suites: dict[str, list[Case]], names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """suite -> case -> what `side_by_side` gives."""
    listed = [(suite, case) for suite in suites if suite != "large" for case in suites[suite]]
    jobs = [(case, names if suite in SUITES_WITH_PEERS else ()) for suite, case in listed]
    results: dict[str, dict[str, Any]] = {suite: {} for suite in suites}
    for (suite, case), facts in zip(listed, side_by_side(jobs)):
        results[suite][case.name] = facts
    # These need the memory that the workers held.
    for case in tqdm(suites.get("large", []), "timing large arrays", disable="large" not in suites):
        try:
            results["large"][case.name] = _measure(case, ())
        except MemoryError:
            tqdm.write(f"skipped {case.name}: not enough GPU memory")
    return results
