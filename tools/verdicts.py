"""Checks the profile's estimates against the clock: python -m tools.verdicts. It needs a GPU.

It takes the benchmark's CuPy programs and the loops of loop_programs.py. An estimate is right if it
is on the same side of a gain of a fifth as the measured speed-up.
"""

import argparse
import os
from collections.abc import Callable
from itertools import repeat
from math import ceil
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import cupyops
from cupyops._cli.bench import cupy_programs, ordinary_programs, programs
from cupyops._cli.bench.throughput import in_workers, release_memory
from cupyops._cli.profile.advice import WORTHWHILE
from cupyops._cli.profile.calls import Recorder
from cupyops._cli.profile.figures import Estimate
from cupyops._cli.profile.profiler import Profiler

from . import libraries, loop_programs, npbench, outside
from .markdown import markdown

_PROFILED_SECONDS = 0.2  # of a program's own time
_COMMANDS = "`run`", "`run --fuse`"


class Job(NamedTuple):
    suite: str
    name: str
    checkout: Path | None = None  # of NPBench


class Outcome(NamedTuple):
    estimated: float
    measured: float

    @property
    def is_right(self) -> bool:
        return (self.estimated >= WORTHWHILE) == (self.measured >= WORTHWHILE)


def _as_a_users(function: Any) -> Callable[..., Any]:
    """The profile looks past any function of cupyops, as the benchmark's programs are."""
    return FunctionType(function.__code__, function.__globals__ | {"__name__": "program"})


def _runs(job: Job) -> dict[str, outside.Run]:
    if job.checkout:
        return npbench.runs_of(job.checkout, job.name, with_jax=False)
    modules = {"cupy": cupy_programs, "ordinary": ordinary_programs, "loops": loop_programs}
    name, _, size = job.name.partition(", ")
    make = _as_a_users(getattr(modules.get(job.suite, libraries), name))
    return outside.runs_of(make, *[size == "large"] * bool(size))


def _warm(job: Job) -> None:
    """The trials use kernels that these runs compile."""
    outside.warm_up(_runs(job))
    release_memory()


def _estimate(run: outside.Run, seconds: float) -> Estimate:
    with cupyops.accelerate("cupy"):
        calls = Recorder(profiler := Profiler())
        for _ in repeat(None, ceil(_PROFILED_SECONDS / seconds)):  # a range might count as fusible
            run()
        return calls.take_recording().estimate(profiler.stop())


def _outcomes(job: Job) -> list[Outcome]:
    stock, *ours = outside.warm_seconds(runs := _runs(job)).values()
    estimate = _estimate(runs[outside.ACCELERATED], ours[0])
    del runs
    release_memory()
    return [Outcome(estimate.stock / own, stock / real) for own, real in zip(estimate[1:], ours)]


def table(jobs: list[Job], outcomes: list[list[Outcome]]) -> str:
    def cell(own: Outcome) -> str:
        return f"{own.estimated:.2f} / {own.measured:.2f}{'' if own.is_right else ', wrong'}"

    right = [f"{sum(x.is_right for x in column)} of {len(column)}" for column in zip(*outcomes)]
    rows = [["**right**", *right]]
    rows += [[f"`{job.suite}: {job.name}`", *map(cell, own)] for job, own in zip(jobs, outcomes)]
    return markdown(["Speed-up, estimated / measured", *_COMMANDS], rows).rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", action="store_true", help="with those of tools.libraries")
    parser.add_argument("--npbench", type=Path, help="with the programs of this checkout")
    arguments = parser.parse_args()
    jobs = [Job(suite, name) for suite in ("cupy", "ordinary") for name in programs.PROGRAMS[suite]]
    jobs += [Job("loops", program.__name__) for program in loop_programs.PROGRAMS]
    jobs += [Job("libraries", name) for name in libraries.WORKLOADS if arguments.libraries]
    jobs += [Job("NPBench", x, arguments.npbench) for x in npbench.PROGRAMS if arguments.npbench]
    os.environ.update(libraries.ENVIRONMENT)
    print(table(jobs, in_workers(_warm, _outcomes, [(job,) for job in jobs])))


if __name__ == "__main__":
    main()
