"""One run of the benchmark."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from platform import python_version
from typing import Any

import cupyops

from ..._runtime.driver import runtime
from . import (
    chains,
    expression_cases,
    expressions,
    frameworks,
    host_time,
    in_place,
    latency,
    new_extents,
    new_shapes,
    peers,
    processes,
    programs,
    streaming,
    survey,
    throughput,
)
from .suites import REPORTED_SEED, random_transposes, suites
from .timing import copy_rate

_OTHER_PARTS: dict[str, Callable[[], Any]] = {
    "sizes": latency.size_sweep,
    "host": host_time.measure,
    "new": new_shapes.measure,
    "extents": new_extents.measure,
    "chains": chains.measure,
    "training": frameworks.training,
    "jit": frameworks.jitted,
    "programs": programs.measure,
    "fused-programs": programs.measure_fused,
    "processes": processes.measure,
    "first-runs": programs.first_runs,
    "fused-first-runs": programs.fused_first_runs,
    "cold": latency.cold_starts,
    "streamed": streaming.measure,
}
_LISTED = "elementwise", "reductions", "groups", "idioms"
_DRAWN = {
    "ufuncs": expression_cases.random_ufuncs,
    "random-reductions": expression_cases.random_reductions,
}
PARTS = (*suites(), "first", "in-place", *_LISTED, *_DRAWN, *_OTHER_PARTS, "survey")


def run(parts: Sequence[str], rivals: Sequence[str], seed: int = REPORTED_SEED) -> dict[str, Any]:
    """The measurements of the named `parts`, ready for JSON."""
    # Otherwise the compiler's workers would start while the host's time is being measured.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    cupy = runtime().cupy
    properties = cupy.cuda.runtime.getDeviceProperties(runtime().current_device())
    modules = {"numpy", *(peers.PEERS[name] for name in rivals)} - {"cupy"}
    results = {
        "device": properties["name"].decode(),
        "versions": {
            "cupyops": cupyops.__version__,
            "python": python_version(),
            "cupy": cupy.__version__,
        }
        | {module: version(module) for module in sorted(modules)},
        "seed": seed,
        "copy_rate": copy_rate(),
    }
    cupy.get_default_memory_pool().free_all_blocks()
    chosen = {name: cases for name, cases in suites(seed).items() if name in parts}
    results["suites"] = throughput.measure(chosen, rivals) if chosen else {}
    if "first" in parts:
        results["suites"]["first"] = new_shapes.first_calls(random_transposes(seed))
    if "in-place" in parts:
        results["suites"]["in-place"] = in_place.measure()
    for name in _LISTED:
        if name in parts:
            results["suites"][name] = expressions.measure(expression_cases.listed(name), rivals)
    for name, draw in _DRAWN.items():
        if name in parts:
            results["suites"][name] = expressions.measure(draw(seed), batches=1)
    for name, measure in _OTHER_PARTS.items():
        if name in parts:
            print(f"timing: {name}", file=sys.stderr)
            results[name] = measure()
    if "survey" in parts:
        results["survey"] = survey.measure(rivals, seed)
    return results
