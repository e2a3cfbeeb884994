"""Benchmarks that need a GPU, and skip without one.

asv's own timer does not wait for the device, and it starts a process for each figure. So each
class measures its part once in `setup_cache`, with the project's timer, and tracks the figures.
"""

import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cupyops._cli.bench import (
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
    report,
    streaming,
    suites,
)
from cupyops._cli.bench.run import run
from cupyops._runtime.driver import runtime

SAVED_RUN = "CUPYOPS_BENCH_JSON"  # names a file from `bench --json`, to use in place of measuring
Results = dict[str, Any]


def missing_parts(saved: Results, parts: Iterable[str]) -> list[str]:
    return [part for part in parts if part not in saved and part not in saved["suites"]]


def _measure(*parts: str) -> Results:
    if SAVED_RUN in os.environ:
        saved = dict(json.loads(Path(os.environ[SAVED_RUN]).read_text()))
        # An earlier release measured fewer parts.
        return {} if missing_parts(saved, parts) else saved
    try:
        runtime()
    except RuntimeError:
        return {}
    return run(parts, peers.installed())


def _names(suite: str) -> list[str]:
    return [case.name for case in suites.suites()[suite]]


class _OnGpu:
    timeout = 1800
    unit = "seconds"

    def setup(self, results: Results, *parameters: Any) -> None:
        if not results:
            raise NotImplementedError("needs a GPU")


def _expression_parameters(suite: str, *more: str) -> tuple[list[str], list[str]]:
    names = [case.name for case in expression_cases.listed(suite)]
    return names, ["cupyops", "cupy", *expressions.PEERS, *more, "copy"]


def _suite_parameters(suite: str) -> tuple[list[str], list[str]]:
    libraries = report.LIBRARIES if suite in suites.SUITES_WITH_PEERS else ["cupyops"]
    return _names(suite), [*libraries, "copy"]


class _Suite(_OnGpu):
    param_names = ("case", "library")
    suite: str

    def track_time(self, results: Results, name: str, library: str) -> float:
        """GPU time of one call. "copy" is that of a plain copy which moves as many bytes."""
        case = results["suites"][self.suite].get(name, {"seconds": {}, "bytes": math.nan})
        times = case["seconds"] | {"copy": case["bytes"] / results["copy_rate"]}
        return float(times.get(library, math.nan))


# asv shares a setup_cache among the classes that inherit it, so each has its own.
class TransposeTtc57(_Suite):
    suite, params = "ttc57", _suite_parameters("ttc57")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class TransposeReal(_Suite):
    suite, params = "real", _suite_parameters("real")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class TransposeRandom(_Suite):
    suite, params = "random", _suite_parameters("random")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class TransposeFirstCalls(_Suite):
    suite, params = "first", (_names("random"), ["cupyops", "copy"])

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class TransposeViews(_Suite):
    suite, params = "views", _suite_parameters("views")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class TransposeLarge(_Suite):
    suite, params = "large", _suite_parameters("large")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class Power(_Suite):
    suite, params = "power", _suite_parameters("power")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class PowerModes(_Suite):
    suite, params = "modes", _suite_parameters("modes")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class PowerData(_Suite):
    suite, params = "data", _suite_parameters("data")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class Awkward(_Suite):
    suite, params = "awkward", _suite_parameters("awkward")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class Fused(_Suite):
    suite, params = "fused", _suite_parameters("fused")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class Elementwise(_Suite):
    suite, params = "elementwise", _expression_parameters("elementwise")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class Reductions(_Suite):
    suite, params = "reductions", _expression_parameters("reductions")

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class Groups(_Suite):
    suite, params = "groups", _expression_parameters("groups", peers.CUPY_FUSE)

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class Idioms(_Suite):
    suite, params = "idioms", _expression_parameters("idioms", peers.CUPY_FUSE)

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class UfuncSurvey(_OnGpu):
    unit = "times a copy's"
    params = (list(report.SURVEY_SUMMARIES), ("cupyops", "cupy"))
    param_names = ("summary", "library")

    def setup_cache(self) -> Results:
        return _measure("ufuncs")

    def track_time(self, results: Results, summary: str, library: str) -> float:
        """Of random ufuncs, dtypes and layouts."""
        speeds = report.column(report.percentages(results, "ufuncs"), library)
        return 100 / report.SURVEY_SUMMARIES[summary](speeds)


class ReductionSurvey(_OnGpu):
    unit, params, param_names = UfuncSurvey.unit, UfuncSurvey.params, UfuncSurvey.param_names

    def setup_cache(self) -> Results:
        return _measure("random-reductions")

    def track_time(self, results: Results, summary: str, library: str) -> float:
        """Of random reductions, dtypes, axes and layouts."""
        speeds = report.column(report.percentages(results, "random-reductions"), library)
        return 100 / report.SURVEY_SUMMARIES[summary](speeds)


class InPlace(_Suite):
    suite, params = "in-place", (list(in_place.CASES), ["cupyops", "copy"])

    def setup_cache(self) -> Results:
        return _measure(self.suite)


class InPlaceMemory(_OnGpu):
    unit = "bytes"
    params = (list(in_place.CASES),)
    param_names = ("case",)

    def setup_cache(self) -> Results:
        return _measure("in-place")

    def track_bytes(self, results: Results, name: str) -> int:
        """GPU memory that one call takes beside its array of 2 GB."""
        return int(results["suites"]["in-place"][name]["peak_bytes"])


class Survey(_OnGpu):
    unit = "times a flat copy's"
    params = (report.SURVEY_GROUPS, list(report.SURVEY_SUMMARIES), report.SURVEY_COLUMNS)
    param_names = ("arrays", "summary", "library")

    def setup_cache(self) -> Results:
        return _measure("survey")

    def track_time(self, results: Results, group: str, summary: str, library: str) -> float:
        """Of random permutations, in replayed graphs."""
        speeds = report.column(report.survey_groups(results["survey"])[group], library)
        return 100 / report.SURVEY_SUMMARIES[summary](speeds) if speeds else math.nan


class Chains(_OnGpu):
    params = (chains.CALLS, chains.LIBRARIES)
    param_names = ("call", "library")

    def setup_cache(self) -> Results:
        return _measure("chains")

    def track_time(self, results: Results, call: str, library: str) -> float:
        return float(results["chains"][call][library])


class PeakMemory(_OnGpu):
    unit = "bytes"
    params = (_names("real") + _names("power"),)
    param_names = ("case",)

    def setup_cache(self) -> Results:
        return _measure("real", "power")

    def track_bytes(self, results: Results, name: str) -> int:
        """GPU memory that one call allocates, its result included."""
        return int((results["suites"]["real"] | results["suites"]["power"])[name]["peak_bytes"])


class SizeSweep(_OnGpu):
    params = (latency.SWEEP_BYTES, latency.OPERATIONS, ("cupyops", "cupy"))
    param_names = ("bytes", "operation", "library")

    def setup_cache(self) -> Results:
        return _measure("sizes")

    def track_time(self, results: Results, size: int, operation: str, library: str) -> float:
        return float(results["sizes"][str(size)][operation][library])


class HostTime(_OnGpu):
    params = (
        (
            *host_time.CUPY_CALLS,
            *host_time.TORCH_CALLS,
            *host_time.ACCELERATED,
            host_time.NEW_EXTENT,
            host_time.GROUP,
        ),
        host_time.LIBRARIES,
    )
    param_names = ("call", "library")

    def setup_cache(self) -> Results:
        return _measure("host")

    def track_time(self, results: Results, call: str, library: str) -> float:
        """Of a warm call on a 32x32 array. The peer is the array's own library."""
        return float(results["host"].get(call, {}).get(library, math.nan))


class NewShapes(_OnGpu):
    params = (new_shapes.WORK, new_shapes.LIBRARIES)
    param_names = ("work", "library")

    def setup_cache(self) -> Results:
        return _measure("new")

    def track_time(self, results: Results, work: str, library: str) -> float:
        """Transposes of complex64 arrays with every extent 2, whose kernels are compiled."""
        return float(results["new"][work][library])


class NewExtents(_OnGpu):
    params = (tuple(new_extents.CASES), new_extents.LIBRARIES)
    param_names = ("call", "library")

    def setup_cache(self) -> Results:
        return _measure("extents")

    def track_time(self, results: Results, call: str, library: str) -> float:
        """With a new n in each call, and the kernels compiled."""
        return float(results["extents"][call][library])


class TorchTraining(_OnGpu):
    params = (frameworks.TRAINING, frameworks.TRAINING_LIBRARIES)
    param_names = ("case", "library")

    def setup_cache(self) -> Results:
        return _measure("training")

    def track_time(self, results: Results, case: str, library: str) -> float:
        """A forward and a backward pass over 128 MiB of float32."""
        return float(results["training"].get(case, {}).get(library, math.nan))


class JaxJit(_OnGpu):
    params = (frameworks.JITTED, frameworks.JITTED_LIBRARIES)
    param_names = ("case", "library")

    def setup_cache(self) -> Results:
        return _measure("jit")

    def track_time(self, results: Results, case: str, library: str) -> float:
        """One operation on 206 MB of float32."""
        return float(results["jit"].get(case, {}).get(library, math.nan))


class Programs(_OnGpu):
    params = (programs.NAMES, programs.MODES)
    param_names = ("program", "mode")

    def setup_cache(self) -> Results:
        return _measure("programs")

    def track_time(self, results: Results, program: str, mode: str) -> float:
        """A warm run, without and with accelerate()."""
        return float(results["programs"].get(program, {}).get(mode, math.nan))


class Processes(_OnGpu):
    params = (processes.NAMES, tuple(processes.COMMANDS))
    param_names = ("script", "mode")

    def setup_cache(self) -> Results:
        return _measure("processes")

    def track_time(self, results: Results, script: str, mode: str) -> float:
        """From start to exit: under python, under `run`, and under `run --fuse`."""
        return float(results["processes"][script][mode])


class FirstRuns(_OnGpu):
    params = (programs.FIRST_RUNS, programs.MODES)
    param_names = ("programs", "mode")

    def setup_cache(self) -> Results:
        return _measure("first-runs")

    def track_time(self, results: Results, which: str, mode: str) -> float:
        """Each of a library's programs once, in a new process."""
        return float(results["first-runs"].get(which, {}).get(mode, math.nan))


class FusedPrograms(_OnGpu):
    params = ([x for x in programs.NAMES if x.startswith("ordinary")], programs.FUSED_MODES)
    param_names = ("program", "mode")

    def setup_cache(self) -> Results:
        return _measure("fused-programs")

    def track_time(self, results: Results, program: str, mode: str) -> float:
        """A warm run, as written and under fuse and accelerate()."""
        return float(results["fused-programs"][program][mode])


class FusedFirstRuns(_OnGpu):
    params = ([x for x in programs.FIRST_RUNS if x.startswith("ordinary")], programs.FUSED_MODES)
    param_names = ("programs", "mode")

    def setup_cache(self) -> Results:
        return _measure("fused-first-runs")

    def track_time(self, results: Results, which: str, mode: str) -> float:
        """Each of the ordinary programs once, in a new process."""
        return float(results["fused-first-runs"][which][mode])


class FirstCall(_OnGpu):
    # asv would take a hash of the code, and hide the results that an earlier wording gave.
    version = "dc5d8ee3897d566bf05d332ab4f18eef20b4e84a6019b819ca86dbb4fadddd47"
    params = (latency.COLD_STARTS,)
    param_names = ("work",)

    def setup_cache(self) -> Results:
        return _measure("cold")

    def track_time(self, results: Results, work: str) -> float:
        """From an empty kernel cache."""
        return float(results["cold"].get(work, {}).get("seconds", math.nan))


class Streamed(_OnGpu):
    params = (streaming.OPERATIONS, streaming.LIBRARIES)
    param_names = ("operation", "library")

    def setup_cache(self) -> Results:
        return _measure("streamed")

    def track_time(self, results: Results, operation: str, library: str) -> float:
        """4 GiB of host data, there and back."""
        return float(results["streamed"][operation][library])
