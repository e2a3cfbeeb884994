"""Times the loops of loop_programs.py: python -m tools.loops. It needs a GPU.

Each is timed warm, and then as a whole process with empty caches.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import cupyops
from cupyops._cli.bench import processes
from cupyops._cli.bench.throughput import in_workers

from . import loop_programs, outside

NAMES = [program.__name__ for program in loop_programs.PROGRAMS]
_FUSED = "Fused as well"
_COMMANDS = {outside.STOCK: "plain", "`run --fuse`": "fused"}


@cache
def _runs(name: str) -> dict[str, outside.Run]:
    make = getattr(loop_programs, name)
    programs = {outside.STOCK: make(), "`accelerate()`": make(), _FUSED: cupyops.fuse(make)()}
    return {mode: partial(outside.timed, program) for mode, program in programs.items()}


def _check(name: str) -> None:
    outside.check(name, _runs(name))


def _seconds(name: str) -> dict[str, float]:
    return outside.warm_seconds(_runs(name))


def _first_run(name: str, mode: str) -> float:
    source = Path(loop_programs.__file__).read_text("utf-8")
    script = f"{source}\n{name}()()\ncp.cuda.runtime.deviceSynchronize()\n"
    with TemporaryDirectory() as folder:
        return processes.first_run(Path(folder), script, _COMMANDS[mode])


def first_runs() -> list[dict[str, float]]:
    jobs = [*product(NAMES, _COMMANDS)]
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // processes.CORES_TO_A_PROCESS, 1)) as pool:
        seconds = dict(zip(jobs, pool.map(_first_run, *zip(*jobs))))
    return [{mode: seconds[name, mode] for mode in _COMMANDS} for name in NAMES]


def main() -> None:
    print(outside.table(NAMES, in_workers(_check, _seconds, [(name,) for name in NAMES])))
    print(f"\nFirst runs:\n\n{outside.table(NAMES, first_runs())}")


if __name__ == "__main__":
    main()
