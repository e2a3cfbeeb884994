"""Random programs, run as written and fused: python -m tools.fuzz [COUNT]. It needs a GPU.

They alias, mutate, branch, loop and fail. The two runs must agree in values, dtypes, strides, which
results share memory, the order of side effects, and the exception with its line. Each program is
called several times, with arguments of other values, types, kinds and shapes, to try its guards.
"""

import argparse
import linecache
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from itertools import combinations
from multiprocessing import get_context
from random import Random
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from tqdm import tqdm

import cupyops
from cupyops._backends.cupy.arrays import CUPY, download, empty, upload
from cupyops._core.layout import Layout
from tests.generators.policies import TUNED, policy
from tests.generators.programs import Generator

from .judges import take_everything

CALLS = 6  # of each program
_IN_PARTS = {"min_parted_bytes": 0, "linear_row_bytes": 0}  # as large arrays with pieces are
# What a program's last parameters may hold, with the usual value first.
_CHOICES: dict[str, tuple[Any, ...]] = {
    "s": (2.0, 3.5, -0.0, 2, True, np.float32(4), np.float64(0.5), np.int8(3)),
    "k": (1, 0, 2, np.int64(1), -1),
    "e": (3.0, 2.0, 0.5, -1.0, 2, 3, np.float64(0.5)),
    "at": ((slice(None), slice(None)), (0, slice(None)), ((0, 2), (1, 3)), slice(None), 1, ...),
    "axis": (-1, 0, None, (0, 1), (1,), np.int64(0)),
    "kind": (np.float32, np.float64, "f4", np.dtype("f8")),
    "sin": (np.sin, cupy.floor, abs, lambda x: x, np.real),
    "shift": (2, -1, 0, 6, 15, -20, np.int64(3), (1, 2), (4, -9), 1.0),
}


def _host(array: Any) -> np.ndarray:
    if not array.size:
        return np.empty(array.shape, array.dtype)
    low, high = CUPY.layout(array).bounds
    span = download(empty(Layout((high - low,), (1,), np.dtype("u1")), array.data + low))
    return np.ndarray(array.shape, array.dtype, span, -low, array.strides).copy()


class _Noisy:
    """An operand that is no array, and whose operator has a side effect."""

    __array_ufunc__ = None

    def __init__(self, log: list[Any]) -> None:
        self._log = log

    def __rmul__(self, other: Any) -> Any:
        self._log.append("multiplied")
        return other


class _Proxy:
    """A module behind an object, as a library with several backends keeps it."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)


def _namespace(log: list[Any]) -> dict[str, Any]:
    def note(x: Any) -> Any:
        log.extend(_seen(x))
        return x

    def spoil(x: Any) -> Any:
        x += 1
        return x

    helpers = {"note": note, "spoil": spoil, "quiet": lambda: suppress(ValueError, IndexError)}
    modules = {"xp": cupy, "np": np, "proxy": _Proxy(cupy)}
    return {**modules, "log": log, "Noisy": _Noisy, "__name__": __name__, **helpers}


def arguments_of(seed: int, call: int, log: list[Any]) -> list[Any]:
    """The first two calls have arguments alike. Each later one differs from those in a few ways."""
    rng, random = np.random.default_rng([seed, call]), Random(f"{seed} {call}")

    def pick(usual: Any, *others: Any, rarely: float = 0.4) -> Any:
        return random.choice(others) if call > 1 and random.random() < rarely else usual

    dtypes = Random(seed).choices(["f4", "f8", "f4", "f8", "i4"], k=1 + 3 * (seed % 3 == 0)) * 4
    side = pick(6, 7, 8, rarely=0.2)

    def array(dtype: str) -> Any:
        made = upload(rng.normal(0, 4, (side, side)).astype(pick(dtype, "f4", "f8", rarely=0.1)))
        return pick(made, made.T, made[::-1], made[:1], made[0], rarely=0.1)

    a, b, c, odd = map(array, dtypes[:4])
    d = pick([a, a.T, b[::-1]][seed % 3], a, c.T, 1.5, _host(c), rarely=0.2)

    class Box(SimpleNamespace):
        @property
        def noisy(self) -> Any:
            log.append("read")
            return self.x

    box, pair = Box(x=b, s=pick(1.5, 2, a)), pick((c, a), [c, a], {0: c, 1: a})
    indices = rng.integers(-side, side, side) * pick(1, 7, 1000) + pick(0, side)
    ix = upload(indices.astype(pick("i8", "i4", "i1", "u1", "?", "f4")))
    held = [a, b, c, d, box, pair, odd[..., 1:], ix]
    return held + [pick(*choices) for choices in _CHOICES.values()]


def source_of(seed: int, sums: bool, in_a_loop: bool = False) -> str:
    return Generator(Random(seed), sums).program(in_a_loop)


def function_of(source: str, file: str, log: list[Any]) -> Any:
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names := _namespace(log))
    return names["program"]


def _seen(x: Any) -> list[Any]:
    if isinstance(x, cupy.ndarray):
        return [(x.dtype, x.strides), _host(x)]
    return [type(x), np.array(x)]


def facts_of(values: list[Any]) -> list[Any]:
    """What can be seen of each, and which of them share memory."""
    pairs = combinations([x for x in values if isinstance(x, cupy.ndarray)], 2)
    sharing = [(x is y, x.data.mem is y.data.mem) for x, y in pairs]
    return [*(fact for x in values for fact in _seen(x)), sharing]


def failure(error: Exception) -> tuple[str, int | None]:
    """With the program's line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [x.lineno for x in frames if re.fullmatch(r"<\w+ \d+>", x.filename)]
    # The message of a kernel that CuPy cannot compile names a temporary file.
    return re.sub(r"\S*\.cubin\.cu", "", repr(error)), lines[-1]


def _outcome(source: str, seed: int, fused: bool) -> tuple[list[Any], int]:
    """What can be seen of its calls; and how many groups were fused."""
    written = function_of(source, f"<program {seed}>", log := list[Any]())
    function = cupyops.fuse(written) if fused else written
    for call in range(CALLS):
        arguments = arguments_of(seed, call, log)
        arrays = arguments[:4]
        try:
            arrays += function(*arguments)
        except Exception as error:
            log.append(failure(error))
        log += facts_of(arrays)
    return log, sum(group.calls for group in function.report().groups) if fused else 0


def _agree(got: Any, wanted: Any) -> bool:
    if not (isinstance(got, np.ndarray) and isinstance(wanted, np.ndarray)):
        return type(got) is type(wanted) and got == wanted
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    return np.array_equal(got, wanted, equal_nan=got.dtype.kind in "fc")


def check_agreement(got: list[Any], wanted: list[Any], program: str) -> None:
    for ours, theirs in zip(got, wanted):
        assert _agree(ours, theirs), f"{program}\n{ours}\nis not\n{theirs}"
    assert len(got) == len(wanted), program


def _without_signs(facts: list[Any]) -> list[Any]:
    return [
        np.asarray(abs(x)) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x
        for x in facts
    ]


def check_program(seed: int, on_gpu: bool = True, in_a_loop: bool = False) -> int:
    """Returns the count of fused groups. The order of a sum may differ on a GPU, so it has none."""
    source = source_of(seed, not on_gpu, in_a_loop)
    program = f"seed {seed}:\n{source}"
    # A power has our bits under accelerate(), as it has in a group.
    with (
        warnings.catch_warnings(action="ignore"),
        policy(**TUNED if seed % 2 else {}, **_IN_PARTS if seed % 3 else {}),
        cupyops.accelerate("cupy") if on_gpu and "**" in source else nullcontext(),
    ):
        (wanted, _), (got, groups) = (_outcome(source, seed, fused) for fused in (False, True))
        if on_gpu and re.search(r"\.(max|min)\(", source) and not all(map(_agree, got, wanted)):
            # Of zeros with both signs, CuPy's extreme is either. That of accelerate() is fixed.
            check_agreement(_without_signs(got), _without_signs(wanted), program)
            with cupyops.accelerate("cupy"):
                (wanted, _), (got, _) = (_outcome(source, seed, fused) for fused in (False, True))
    check_agreement(got, wanted, program)
    return groups


def run_seeds(description: str, check: Callable[[int], int], counted: str) -> None:
    """A command line. `counted` says what the checks return a count of."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("count", type=int, nargs="?", default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    seeds, total, failures = range(arguments.first, arguments.first + arguments.count), 0, 0
    with ProcessPoolExecutor(None, get_context("spawn"), take_everything) as pool:
        for done in tqdm([pool.submit(check, seed) for seed in seeds], mininterval=10):
            if error := done.exception():
                failures += 1
                tqdm.write(f"{type(error).__name__}: {error}")
            else:
                total += done.result()
    print(f"{len(seeds) - failures:,} of {len(seeds):,} programs agree")
    print(f"{total:,} {counted}")
    sys.exit(failures > 0)


if __name__ == "__main__":
    run_seeds(__doc__, check_program, "calls of groups were fused")
