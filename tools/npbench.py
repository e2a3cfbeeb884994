"""Times a checkout of NPBench, unedited: python -m tools.npbench CHECKOUT [PROGRAM ...]

NPBench is by Ziogas, Ben-Nun, Schneider and Hoefler (spcl/npbench on GitHub). npbench.json has each
program's preset, and the parameters that are changed to keep it short. It needs a GPU.
"""

import argparse
import json
import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

import cupy
import numpy as np

import cupyops
from cupyops._cli.bench.throughput import in_workers, release_memory
from cupyops._cli.bench.timing import settle_accelerated, wait_for_device
from cupyops._fuse.source.modules import compile_fused

PROGRAMS = json.loads(Path(__file__).with_suffix(".json").read_text())
_ROUNDS = 5


@cache
def _fused(function: Any) -> Any:
    """With the other functions of its file, as `run --fuse` would have them."""
    file, names = function.__code__.co_filename, {"__name__": "program"}
    exec(compile_fused(Path(file).read_bytes(), file), names)
    return names[function.__name__]


@cache
def load(checkout: Path, name: str) -> tuple[Callable[..., Any], list[Any]]:
    """The program's function, and its arguments on the host."""
    about = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
    stem = checkout / "npbench" / "benchmarks" / about["relative_path"] / about["module_name"]
    values = about["parameters"][PROGRAMS[name]["preset"]] | PROGRAMS[name]["changes"]
    if setup := about.get("init"):
        initialise = runpy.run_path(f"{stem}.py")[setup["func_name"]]
        made, names = initialise(*map(values.get, setup["input_args"])), setup["output_args"]
        values |= zip(names, made if len(names) > 1 else [made])
    function = runpy.run_path(f"{stem}_cupy.py")[about["func_name"]]
    return function, [values[argument] for argument in about["input_args"]]


def _runner(
    checkout: Path, name: str, fused: bool = False
) -> Callable[[], tuple[float, list[Any]]]:
    """It gives a run's seconds and its arrays. Most programs write to their arguments."""
    function, given = load(checkout, name)
    function = _fused(function) if fused else function
    kept = [cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in given]

    def run() -> tuple[float, list[Any]]:
        arguments = [x.copy() if isinstance(x, cupy.ndarray) else x for x in kept]
        wait_for_device(None)
        start = perf_counter()
        wait_for_device(result := function(*arguments))
        seconds, results = perf_counter() - start, result if type(result) is tuple else [result]
        return seconds, [x for x in (*results, *arguments) if isinstance(x, cupy.ndarray)]

    return run


def _check(checkout: Path, name: str, fuse: bool) -> None:
    wanted, run = _runner(checkout, name)()[1], _runner(checkout, name, fuse)
    with cupyops.accelerate("cupy"):
        got = settle_accelerated(run)[1]
    for ours, theirs in zip(got, wanted, strict=True):
        # The last bits of powers and sums may differ, and those of the largest terms set the error.
        scale = float(cupy.nanmax(abs(theirs))) if theirs.dtype.kind in "fc" else 0
        if not cupy.allclose(ours, theirs, 1e-4, 1e-6 * scale, equal_nan=True):
            raise RuntimeError(f"cupyops changed the result of {name}")
    del run, got, wanted
    release_memory()


def _seconds(checkout: Path, name: str, fuse: bool) -> tuple[float, float]:
    run, ours, plain, accelerated = _runner(checkout, name), _runner(checkout, name, fuse), [], []
    for _ in range(_ROUNDS):  # alternating, to share any drift
        plain.append(run()[0])
        with cupyops.accelerate("cupy"):
            accelerated.append(ours()[0])
    del run, ours
    release_memory()
    return median(plain), median(accelerated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("programs", nargs="*", help="default: all 28")
    parser.add_argument("--fuse", action="store_true", help="as well as accelerating")
    arguments = parser.parse_args()
    names = arguments.programs or list(PROGRAMS)
    if not (arguments.checkout / "bench_info").is_dir():
        parser.error(f"{arguments.checkout} is not a checkout of NPBench")
    if unknown := set(names) - set(PROGRAMS):
        parser.error(f"not in npbench.json: {', '.join(sorted(unknown))}")
    times = in_workers(
        _check, _seconds, [(arguments.checkout, name, arguments.fuse) for name in names]
    )
    print(f"{'ms':<18}{'plain':>10}{'accelerated':>13}{'speed-up':>10}")
    for name, (plain, ours) in zip(names, times):
        print(f"{name:<18}{1e3 * plain:>10.2f}{1e3 * ours:>13.2f}{plain / ours:>10.2f}")
    print(f"{'geometric mean':<41}{geometric_mean(plain / ours for plain, ours in times):>10.2f}")


if __name__ == "__main__":
    main()
