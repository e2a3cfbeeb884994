"""Try hard to break cupyops on a GPU: python -m tools.stress"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import product, repeat
from multiprocessing import get_context
from random import Random
from time import perf_counter
from typing import Any

import cupy
import numpy as np
import psutil

import cupyops
from cupyops._backends import placement
from cupyops._backends.operations import PARTIALS
from cupyops._cli.bench.suites import random_shape
from cupyops._core.dtypes import NUMBERS
from tests.generators import cases, expressions, reductions
from tests.generators.policies import (
    AT_ONCE,
    BOXED,
    HEURISTIC,
    KERNELS,
    NO_HALOS,
    SMALL_WORKSPACE,
    TRANSPOSING,
    TUNED,
    policy,
)

from . import fuzz_loops, large, lifetimes

# Three dtypes make a power, and two a transpose. Each process keeps to one entry, so that it
# compiles few kernels.
DTYPES: list[tuple[str, ...]] = [
    *((dtype,) * 3 for dtype in ("f2", "bfloat16", "f4", "f8", "i4", "c8")),
    ("u1", "f4", "f4"),
    ("i2", "i8", "f8"),
    *((dtype,) * 2 for dtype in ("u1", "f2", "f4", "f8", "c16")),
    ("u1", "f4"),
    ("f8", "f2"),
    ("i2", "c8"),
]
WITH_ARITHMETIC = [("u1", "u1"), ("f2", "f2"), ("f4", "f4"), ("c16", "c16")]
VARIANTS = {"flat", "rows", "tile", "bricks", "gather"}


def check_cases(dtypes: Any, count: int) -> Counter[str]:
    """Most on the plans that a search finds; the rest on guesses, transposed tiles and masks."""
    usual: Any = cases.check_power if len(dtypes) == 3 else cases.check_transpose
    masked: Any = usual if len(dtypes) == 3 else cases.check_masked_copy
    rounds = [(usual, AT_ONCE)] * 2 + [(usual, x) for x in (NO_HALOS, HEURISTIC, TRANSPOSING)]
    rounds += [(masked, BOXED)]
    variants = Counter[str]()
    for first, (check, changes) in enumerate(rounds):
        with policy(**changes):
            seeds = range(first, count, len(rounds))
            variants.update(check(Random(f"{dtypes} {seed}"), dtypes) for seed in seeds)
    return variants


def check_fused_and_in_place(dtypes: Any, count: int) -> Counter[str]:
    """For a transpose's two dtypes. The input is scaled in its own."""
    variants = Counter[str]()
    with policy(**AT_ONCE, **SMALL_WORKSPACE):
        for seed in range(count):
            variants[cases.check_axpby(Random(seed), (dtypes[0], *dtypes))] += 1
            launches = cases.check_in_place(Random(seed), dtypes[0]).launches
            variants[launches[len(launches) // 2].variant if launches else "none"] += 1
    return variants


def random_cases(total: int = 100_000) -> str:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        usual = pool.map(check_cases, DTYPES, repeat(total // len(DTYPES)))
        fused = pool.map(check_fused_and_in_place, WITH_ARITHMETIC, repeat(total // 100))
        variants = sum([*usual, *fused], Counter[str]())
    return f"{variants.total():,} cases, no mismatch: {dict(variants)}"


def check_expressions(seeds: range) -> Counter[str]:
    """Nearly every one compiles a kernel."""
    kinds = expressions.LAYOUTS
    with policy(**AT_ONCE):
        return Counter(
            expressions.check_expression(Random(s), kinds[s % len(kinds)]) for s in seeds
        )


def one_of_each_layout(number: int) -> range:
    return range(number * len(expressions.LAYOUTS), (number + 1) * len(expressions.LAYOUTS))


def random_expressions(each: int = 60) -> str:
    batches = map(one_of_each_layout, range(each))
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        variants = sum(pool.map(check_expressions, batches), Counter[str]())
    return f"{variants.total():,} expressions, no mismatch: {dict(variants)}"


def check_reductions(dtype: str, seeds: range) -> Counter[str]:
    """Each seed picks a function in turn. Every other case takes several passes."""
    fates, functions = Counter[str](), reductions.FUNCTIONS
    for seed in seeds:
        with policy(**[TUNED, TUNED | reductions.MANY_PASSES, {}][seed % 3]):
            random, function = Random(f"{dtype} {seed}"), functions[seed % len(functions)]
            if function != "norm" or np.dtype(dtype).kind in "fc":  # or CuPy would convert first
                fates[reductions.check_reduction(random, function, dtype)] += 1
    return fates


def random_reductions(each: int = 69) -> str:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        fates = sum(pool.map(check_reductions, NUMBERS, repeat(range(each))), Counter[str]())
    return f"{fates.total():,} reductions, no mismatch: {dict(fates)}"


def _statistics(a: Any) -> tuple[Any, ...]:
    """A sweep; and two reductions in one pass, with work after them."""
    scaled = (a - a.min(1, keepdims=True)) / a.std(1, keepdims=True)
    return scaled, a.sum(0) / a.max(0) + a[0, ::-1]


def check_groups(dtype: str) -> None:
    for shape in ((70, 3), (37, 24), (9, 1001), (3, 4096), (2, 20_000)):
        values = np.random.default_rng(0).permutation(np.arange(np.prod(shape)) % 97 + 1)
        values = values.reshape(shape).astype(dtype)
        fused = cupyops.fuse(_statistics)
        for got, wanted in zip(fused(cupy.asarray(values)), _statistics(values.astype(complex))):
            np.testing.assert_allclose(got.get().astype(complex), wanted, 0.02, 0.02)
        assert not any(group.left for group in fused.report().groups)


def run_python(code: str, *prefix: str, **environment: str) -> str:
    command = [*prefix, sys.executable, "-c", f"from tools import stress; {code}"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[:3000] + done.stderr[-3000:]
    return done.stdout


@policy(**BOXED)
def every_variant(dtypes: Any) -> None:
    """With the pool off, each array is its own allocation, so a stray access cannot hide."""
    cupy.cuda.set_allocator(None)
    variants = set(check_cases(dtypes, 108))
    x, mask = (cupy.asarray(np.ones((301, 303), dtype)) for dtype in (dtypes[0], bool))
    out = cupy.asarray(np.zeros((303, 301), dtypes[-1]))
    masked: Any = (cupyops.copyto, out, x.T) if len(dtypes) == 2 else (cupyops.power, x.T, 2, out)
    masked[0](*masked[1:], casting="unsafe", where=mask.T)
    variants.add(cupyops.explain(*masked, casting="unsafe", where=mask.T).variant)
    assert variants >= VARIANTS
    with cupy.cuda.Stream() as stream:  # a specialised kernel
        stream.begin_capture()
        cupyops.copyto(out, x.T, "unsafe")
        stream.end_capture().launch(stream)
        stream.synchronize()
    if dtypes in WITH_ARITHMETIC:
        check_fused_and_in_place(dtypes, 12)
        check_expressions(one_of_each_layout(WITH_ARITHMETIC.index(dtypes)))
        for changes in KERNELS.values():
            with policy(**changes):
                check_groups(dtypes[0])
        check_reductions(dtypes[0], range(9))
    flat = x.ravel()
    for view in (x.T, x[::-1, ::-1], x[1:, 1:].T, flat[1:], flat[:-1], flat.reshape(-1, 3).T):
        if len(dtypes) == 2:
            cupyops.copyto(cupyops.ascontiguousarray(view, dtypes[1])[1:], 1)
        else:
            result = cupyops.power(view, view, order="C")
            if result.dtype.kind not in "iu":
                operands = result, cupy.empty_like(result), 1, view, view
                placement.run(PARTIALS, (True, True), operands)
    if len(dtypes) == 3:
        cupyops.power.accumulate(x[:9])
        cupyops.power.reduce(x[:9, ::2], initial=1, where=mask[0, ::2])
        cupyops.power.at(x, [0, 300, 0], x[0])


def _sanitize(tools: Sequence[str], programs: Sequence[str]) -> str:
    def run(tool: str, code: str) -> None:
        run_python(code, "compute-sanitizer", "--tool", tool, "--error-exitcode", "1")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run, *zip(*product(tools, programs))))
    return f"{', '.join(tools)} clean"


def sanitizers() -> str:
    programs = [f"stress.every_variant({dtypes})" for dtypes in DTYPES]
    clean = _sanitize(("memcheck", "racecheck", "initcheck"), programs)
    return f"{clean} on every variant, for {len(DTYPES)} sets of dtypes"


def _relax(a: Any, x: Any) -> None:
    """Reductions within a warp and beyond, one that is ragged, and a step that overlaps."""
    for i in range(40):
        x[i] -= a[i, :i] @ x[:i]
        x += (a * x).sum(1) / a.max() - a[:, :40].mean(1)
        x[1:] = x[:-1] / 1000


def check_loops(number: int) -> None:
    """In one block and in a grid, with the pool off."""
    cupy.cuda.set_allocator(None)
    side, fused = (41, 70, 170, 45)[number], cupyops.fuse(_relax)
    a = np.random.default_rng(0).random((side, side))
    fused(cupy.asarray(a), x := cupy.asarray(wanted := a[0].copy()))
    _relax(a, wanted)
    np.testing.assert_allclose(x.get(), wanted)
    assert [loop.turns for loop in fused.report().loops] == [40]
    for seed in (number, number + 4):
        fuzz_loops.check_loop(seed)


def sanitized_loops() -> str:
    programs = [f"stress.check_loops({number})" for number in range(4)]
    return f"{_sanitize(('memcheck', 'racecheck', 'synccheck', 'initcheck'), programs)} on loops"


def extremes() -> str:
    for shape, perm in [
        ((66001, 66003), (1, 0)),
        ((701, 1080, 1920, 3), (0, 3, 1, 2)),
        ((1100, 977, 4099), (1, 0, 2)),
    ]:
        large.check_large_transpose(shape, perm, "u1")
    large.check_large_power(66001)
    rng = np.random.default_rng(0)
    x = rng.integers(0, 9, rng.permutation([2] * 20 + [3] + [1] * 43))
    perm = rng.permutation(64).tolist()
    moved = cupyops.transpose(cupy.asarray(x), perm)
    assert np.array_equal(moved.get(), x.transpose(perm))
    powers = cupyops.power(moved, cupy.asarray(x).transpose(perm))
    assert np.array_equal(powers.get(), x.transpose(perm) ** x.transpose(perm))
    cupy.get_default_memory_pool().free_all_blocks()
    return "both operations right past 2**32 elements, and at rank 64"


def million_calls() -> str:
    """Each round of 10 calls has a new shape, and each power a new scalar."""
    rng, buffer, marks = np.random.default_rng(0), cupy.asarray(np.ones(2**15, np.float32)), []
    for turn in range(100_000):
        shape = random_shape(rng, int(rng.integers(2, 5)), 2 ** rng.uniform(6, 13.5))
        x = buffer[: np.prod(shape)].reshape(shape)
        perm = rng.permutation(len(shape)).tolist()
        for scalar in rng.random(5).tolist():
            cupyops.power(cupyops.transpose(x, perm), scalar)
        if turn in (49_999, 99_999):  # the cache is full well before the first
            marks.append(
                (psutil.Process().memory_info().rss, cupy.get_default_memory_pool().total_bytes())
            )
    host, gpu = (np.diff(marks, axis=0)[0] / 2**20).tolist()
    assert host < 8, f"the host's memory grew by {host:.1f} MiB"
    assert gpu < 1, f"the GPU's memory grew by {gpu:.1f} MiB"
    return (
        f"over the second half, host memory changed by {host:+.1f} MiB and GPU memory by {gpu:+.1f}"
    )


def exhaustion() -> str:
    values = np.arange(2**20, dtype=np.float32) % 100
    x = cupy.asarray(values)
    vast, slowest = cupy.broadcast_to(x[0], (2**45,)), 0.0
    cupyops.power(x[:9, None], x[:8])  # so that no time below is the compiler's
    attempts: list[tuple[type[Exception], Any]] = [
        (MemoryError, lambda: cupyops.power(x[: 2**17, None], x)),
        (MemoryError, lambda: cupyops.transpose(cupy.broadcast_to(x, (2**17, 2**20)))),
        (ValueError, lambda: cupyops.power(vast[:, None], x)),
    ]
    for error, call in attempts:
        start = perf_counter()
        try:
            call()
        except error:
            slowest = max(slowest, perf_counter() - start)
        else:
            raise AssertionError(f"no {error.__name__}")
        assert np.array_equal(cupyops.power(x, 2).get(), values**2)
    return f"each raised within {slowest:.2f} s, and the next call was right"


def shared_cold_cache(processes: int = 8) -> str:
    code = "stress.check_cases(('f4', 'f4'), 20); stress.check_cases(('f4', 'f4', 'f4'), 4)"
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(processes) as pool:
        list(pool.map(lambda _: run_python(code, CUPY_CACHE_DIR=cache), range(processes)))
    return f"{processes} processes on one empty cache all got right results"


PARTS: dict[str, Any] = {
    "random": random_cases,
    "expressions": random_expressions,
    "reductions": random_reductions,
    "sanitizers": sanitizers,
    "loop-sanitizers": sanitized_loops,
    "extremes": extremes,
    "million": million_calls,
    "exhaustion": exhaustion,
    "cold-cache": shared_cold_cache,
    "graphs": lifetimes.graphs,
    "streaming": lifetimes.streaming,
    "interrupts": lifetimes.interrupts,
    "interrupts-in-loops": lifetimes.interrupts_in_loops,
    "interrupts-in-place": lifetimes.interrupts_in_place,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    for name in parser.parse_args().part:
        start = perf_counter()
        print(f"{name}: {PARTS[name]()} ({perf_counter() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
