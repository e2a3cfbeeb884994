"""Timing work on an asynchronous device."""

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

from ..._runtime import admission, background
from ..._runtime.driver import device_facts, runtime
from ..._traversals.policy import policy_for
from .data import random_array
from .suites import Values

BATCHES, BATCH_CALLS, BATCH_SECONDS = 3, 60, 0.02
COPY_BYTES = 1 << 30


def wait_for_device(result: Any) -> None:
    if hasattr(result, "block_until_ready"):  # JAX queues work from a thread of its own
        result.block_until_ready()
    runtime().cupy.cuda.runtime.deviceSynchronize()


def settle(call: Callable[[], Any], out: Any = None) -> Any:
    """Repeat one of cupyops' calls until it has the plan that it keeps. Returns its last result."""
    policy, result = policy_for(device_facts(runtime().current_device())), call()
    result_bytes = max(getattr(result if out is None else out, "nbytes", 0), policy.min_tiled_bytes)
    del result
    for _ in range(policy.first_calls(result_bytes)):
        call()
    return call()


def settle_accelerated(call: Callable[[], Any]) -> Any:
    """The same for a program under accelerate(), whose kernels compile on other threads."""
    calls = admission.SMALL_CALLS_LEFT + policy_for(device_facts(0)).calls_before_search + 2
    before, kernels = -1, background.wait_for_all()
    while kernels > before:
        admission.refill()
        for _ in range(calls):
            call()
        before, kernels = kernels, background.wait_for_all()
    return call()


def _batch(call: Callable[[], Any], calls: int) -> float:
    start = perf_counter()
    for _ in range(calls - 1):
        call()
    wait_for_device(call())
    return (perf_counter() - start) / calls


def seconds_per_call(
    call: Callable[[], Any], calls: int = BATCH_CALLS, batches: int = BATCHES
) -> float:
    """The median of a few batches of back-to-back calls, each timed until the device is idle."""
    _batch(call, 2)
    calls = max(3, min(calls, int(BATCH_SECONDS / _batch(call, 1))))
    return median(_batch(call, calls) for _ in range(batches))


def side_by_side(
    ours: Callable[[], Any], theirs: Callable[[], Any], rounds: int = 5
) -> tuple[float, float]:
    """Seconds per warm call. The two alternate, to share any drift."""
    settle(ours)
    times = [[seconds_per_call(call, 300, 1) for call in (ours, theirs)] for _ in range(rounds)]
    return median(pair[0] for pair in times), median(pair[1] for pair in times)


def copy_rate() -> float:
    """The memory limit: bytes read and written per second by the driver's copy of 1 GiB."""
    source = random_array(Values((COPY_BYTES,), "uint8", high=256))
    target = runtime().cupy.empty_like(source)

    def copy() -> None:
        target.data.copy_from_device_async(source.data, COPY_BYTES)

    return 2 * COPY_BYTES / seconds_per_call(copy, batches=7)
