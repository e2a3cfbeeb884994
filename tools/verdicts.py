"""Checks the profile's estimates against the clock: python -m tools.verdicts. It needs a GPU.

It takes the benchmark's CuPy programs and the loops of loop_programs.py. An estimate is right if it
is on the same side of a gain of a fifth as the measured speed-up.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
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

_PROFILED_SECONDS = 0.1  # of a program's own time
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


def _recipe(job: Job) -> tuple[Callable[..., Any], list[bool]]:
    """What makes a program that is not NPBench's, and its arguments."""
    modules = {"cupy": cupy_programs, "ordinary": ordinary_programs, "loops": loop_programs}
    name, _, size = job.name.partition(", ")
    make = _as_a_users(getattr(modules.get(job.suite, libraries), name))
    return make, [size == "large"] if size else []


def _runs(job: Job) -> dict[str, outside.Run]:
    if job.checkout:
        return npbench.runs_of(job.checkout, job.name, with_jax=False)
    make, arguments = _recipe(job)
    return outside.runs_of(make, *arguments)


def _warm(job: Job) -> None:
    """The trials use kernels that these runs compile."""
    outside.warm_up(_runs(job))
    release_memory()


def _speed_ups(job: Job) -> list[float]:
    stock, *ours = outside.warm_seconds(_runs(job)).values()
    release_memory()
    return [stock / seconds for seconds in ours]


def _program(job: Job) -> outside.Run:
    """Without the copies of NPBench's arguments, which its timed runs leave out."""
    if not job.checkout:
        make, sizes = _recipe(job)
        return partial(outside.timed, make(*sizes))
    function, arguments = npbench.in_cupy(job.checkout, job.name)
    return partial(outside.timed, function, *arguments)


def _estimate(run: outside.Run) -> Estimate:
    with cupyops.accelerate("cupy"):
        run()  # which fills the memory pool
        count = ceil(_PROFILED_SECONDS / run()[0])
        calls = Recorder(profiler := Profiler())
        for _ in repeat(None, count):  # a range might count as fusible
            run()
        return calls.take_recording().estimate(profiler.stop())


def _estimated_speed_ups(job: Job) -> list[float]:
    stock, *ours = _estimate(_program(job))
    release_memory()
    return [stock / seconds for seconds in ours]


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
    # In separate processes, since a profiler may leave launches slower after it has stopped.
    estimated, measured = (
        in_workers(_warm, work, [(job,) for job in jobs])
        for work in (_estimated_speed_ups, _speed_ups)
    )
    print(table(jobs, [[*map(Outcome, *pair)] for pair in zip(estimated, measured)]))


if __name__ == "__main__":
    main()
