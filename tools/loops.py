"""Times the loops of loop_programs.py: python -m tools.loops. It needs a GPU.

Each is timed warm, and then as a whole process with empty caches.
"""

import inspect
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from cupyops._cli.bench import processes
from cupyops._cli.bench.throughput import in_workers

from . import loop_programs, outside

NAMES = [program.__name__ for program in loop_programs.PROGRAMS]
_FIRST_RUNS = 5
_COMMANDS = {outside.STOCK: "plain", "`run --fuse`": "fused"}


@cache
def _runs(name: str) -> dict[str, outside.Run]:
    return outside.runs_of(getattr(loop_programs, name))


def _check(name: str) -> None:
    outside.check(name, _runs(name))


def _seconds(name: str) -> dict[str, float]:
    return outside.warm_seconds(_runs(name))


def _script(name: str) -> str:
    """The program, after all that comes before the first one in its file."""
    heading = inspect.getsource(loop_programs).partition(f"def {NAMES[0]}(")[0]
    program = inspect.getsource(getattr(loop_programs, name))
    return f"{heading}{program}\n{name}()()\ncp.cuda.runtime.deviceSynchronize()\n"


def _first_run(name: str, mode: str) -> float:
    with TemporaryDirectory() as folder:
        return processes.first_run(Path(folder), _script(name), _COMMANDS[mode])


def first_runs() -> list[dict[str, float]]:
    """The medians. Processes queue for the driver's start, so one time alone says little."""
    jobs = [*product(NAMES, _COMMANDS)] * _FIRST_RUNS
    Random(0).shuffle(jobs)
    times = defaultdict[tuple[str, str], list[float]](list)
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // processes.CORES_TO_A_PROCESS, 1)) as pool:
        for job, seconds in zip(jobs, pool.map(_first_run, *zip(*jobs))):
            times[job].append(seconds)
    return [{mode: median(times[name, mode]) for mode in _COMMANDS} for name in NAMES]


def main() -> None:
    print(outside.table(NAMES, in_workers(_check, _seconds, [(name,) for name in NAMES])))
    print(f"\nFirst runs:\n\n{outside.table(NAMES, first_runs())}")


if __name__ == "__main__":
    main()
