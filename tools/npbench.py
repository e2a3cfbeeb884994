"""Times a checkout of NPBench, unedited: python -m tools.npbench CHECKOUT [PROGRAM ...]

NPBench is by Ziogas, Ben-Nun, Schneider and Hoefler (spcl/npbench on GitHub). npbench.json has each
program's preset, and the parameters that are changed to keep it short. It needs a GPU.

With --jax it also times NPBench's own JAX forms, which were rewritten by hand.
"""

import argparse
import json
import os
import runpy
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from cupyops._cli.bench.throughput import in_workers, release_memory
from cupyops._fuse.source.modules import compile_fused

from . import outside

PROGRAMS = json.loads(Path(__file__).with_suffix(".json").read_text())
# The JAX forms that do other work than CuPy's, beyond putting a mask in place of a slice.
OTHER_ALGORITHMS = {
    "correlation": "is one matrix product, in place of a loop over columns",
    "covariance": "is one matrix product, in place of a loop over columns",
    "floyd_warshall": "updates all rows at once, in place of its inner loop",
    "mandelbrot2": "keeps every point, where CuPy's form drops those that have escaped",
    "spmv": "reads all of the matrix for each row",
    "trmm": "is one matrix product, in place of two loops",
}
_MODES = outside.STOCK, outside.ACCELERATED, outside.FUSED


@cache
def _fused(function: Any) -> Any:
    """With the other functions of its file, as `run --fuse` would have them."""
    file, names = function.__code__.co_filename, {"__name__": "program"}
    exec(compile_fused(Path(file).read_bytes(), file), names)
    return names[function.__name__]


@cache
def load(checkout: Path, name: str, library: str = "cupy") -> tuple[Callable[..., Any], list[Any]]:
    """The program's function, and its arguments on the host."""
    about = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
    stem = checkout / "npbench" / "benchmarks" / about["relative_path"] / about["module_name"]
    values = about["parameters"][PROGRAMS[name]["preset"]] | PROGRAMS[name]["changes"]
    if setup := about.get("init"):
        initialise = runpy.run_path(f"{stem}.py")[setup["func_name"]]
        made, names = initialise(*map(values.get, setup["input_args"])), setup["output_args"]
        values |= zip(names, made if len(names) > 1 else [made])
    function = runpy.run_path(f"{stem}_{library}.py")[about["func_name"]]
    return function, [values[argument] for argument in about["input_args"]]


def _in_jax(checkout: Path, name: str) -> outside.Run:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)
    function, given = load(checkout, name, "jax")
    kept = [jax.numpy.asarray(x) if isinstance(x, np.ndarray) else x for x in given]
    return partial(outside.timed, lambda: jax.block_until_ready(function(*kept)))


def in_cupy(checkout: Path, name: str) -> tuple[Callable[..., Any], list[Any]]:
    function, given = load(checkout, name)
    return function, [cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in given]


def runs_of(checkout: Path, name: str, with_jax: bool) -> dict[str, outside.Run]:
    function, kept = in_cupy(checkout, name)

    def run(own: Callable[..., Any]) -> tuple[float, list[Any]]:
        """Most programs write to their arguments."""
        return outside.timed(own, *[x.copy() if isinstance(x, cupy.ndarray) else x for x in kept])

    functions = function, function, _fused(function)
    runs: dict[str, outside.Run] = {x: partial(run, own) for x, own in zip(_MODES, functions)}
    return runs | ({outside.JAX: _in_jax(checkout, name)} if with_jax else {})


def _check(checkout: Path, name: str, with_jax: bool) -> None:
    outside.check(name, runs := runs_of(checkout, name, with_jax))
    if with_jax:
        runs[outside.JAX]()  # which compiles it
    release_memory()


def _seconds(checkout: Path, name: str, with_jax: bool) -> dict[str, float]:
    seconds = outside.warm_seconds(runs_of(checkout, name, with_jax))
    release_memory()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("programs", nargs="*", help=f"default: all {len(PROGRAMS)}")
    parser.add_argument("--jax", action="store_true", help="with JAX as a peer")
    arguments = parser.parse_args()
    names = arguments.programs or list(PROGRAMS)
    if not (arguments.checkout / "bench_info").is_dir():
        parser.error(f"{arguments.checkout} is not a checkout of NPBench")
    if unknown := set(names) - set(PROGRAMS):
        parser.error(f"not in npbench.json: {', '.join(sorted(unknown))}")
    jobs = [(arguments.checkout, name, arguments.jax) for name in names]
    print(outside.table(names, in_workers(_check, _seconds, jobs)))
    for name in (name for name in OTHER_ALGORITHMS if arguments.jax and name in names):
        print(f"In JAX, {name} {OTHER_ALGORITHMS[name]}.")


if __name__ == "__main__":
    main()
