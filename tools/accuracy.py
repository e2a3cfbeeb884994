"""Measure power's accuracy on a GPU, and fail if a bound is broken: python -m tools.accuracy"""

import argparse
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import ml_dtypes
import numpy as np

import cupyops

from . import brackets, float64_samples, oracle, phases, samples
from .oracle import Score

Finding = tuple[str, Any, bool]  # what was tried, the figure, and whether the bound held

CHUNK = 2**27
FLOAT32_EXPONENTS = (2.2, 1 / 2.2, -1.5, 3.0, -7.0, -100.25, 0.5, 1e6)
ROUNDINGS = ("faithful", "correct")


def power(x: Any, y: Any, rounding: Any = "faithful") -> Any:
    return cupyops.power(x, y, rounding=rounding)


def verdict(name: str, score: Score, bound: float) -> Finding:
    """A bound of 0.5 asks for correct rounding."""
    held = score.worst_normal <= bound and score.worst_subnormal < 1
    return name, score, score.misrounded == 0 if bound == 0.5 else held


def float32_verdicts(name: str, scores: dict[str, Score]) -> Iterator[Finding]:
    yield verdict(f"float32, {name}", scores["faithful"], 0.65)
    yield verdict(f"float32 correct, {name}", scores["correct"], 0.5)


def sixteen_bit() -> Iterator[Finding]:
    """All 2**32 pairs as arrays; then each exponent as a scalar, which must give the same bits."""
    for dtype in map(np.dtype, (np.float16, ml_dtypes.bfloat16)):
        values = np.arange(2**16, dtype=np.uint16).view(dtype)
        x, score, differing = cupy.asarray(values), Score(), 0
        for rows in np.split(values, 2**32 // CHUNK):
            y = cupy.asarray(rows)[:, None]
            result = power(x, y)
            oracle.judge_narrow(score, x, y, result)
            by_scalar = cupy.empty_like(result)
            for row, scalar in zip(by_scalar, rows):
                cupyops.power(x, scalar, out=row)
            differing += int((by_scalar.view(np.uint16) != result.view(np.uint16)).sum())
        yield verdict(f"{dtype}, all pairs", score, 0.5)
        yield f"{dtype}, scalar exponents", f"{differing} differ from arrays", not differing


def sixteen_bit_brackets() -> Iterator[Finding]:
    for dtype in map(np.dtype, (np.float16, ml_dtypes.bfloat16)):
        found = brackets.judge(np.arange(2**16, dtype=np.uint16).view(dtype))
        yield f"{dtype}, all pairs on the worst GPU", found, not any(found)


def float32_all_bases() -> Iterator[Finding]:
    scores = {rounding: Score() for rounding in ROUNDINGS}
    for start in range(0, 2**32, CHUNK):
        x = (cupy.arange(CHUNK, dtype=np.uint32) + np.uint32(start)).view(np.float32)
        for exponent in FLOAT32_EXPONENTS:
            y = cupy.asarray([exponent], np.float32)
            for rounding, score in scores.items():
                oracle.judge_narrow(score, x, y, power(x, exponent, rounding))
    return float32_verdicts(f"all bases, {len(FLOAT32_EXPONENTS)} exponents", scores)


def float32_pairs(name: str, batches: Any) -> Iterator[Finding]:
    scores = {rounding: Score() for rounding in ROUNDINGS}
    for batch in batches:
        x, y = (cupy.asarray(operand.astype(np.float32)) for operand in batch[:2])
        for rounding, score in scores.items():
            oracle.judge_narrow(score, x, y, power(x, y, rounding))
    return float32_verdicts(name, scores)


def float32_random() -> Iterator[Finding]:
    def batch(seed: int) -> samples.Pairs:
        return samples.testing_pairs(np.random.default_rng(seed), np.float32, 10**7)

    with ThreadPoolExecutor() as pool:
        yield from float32_pairs("random pairs", pool.map(batch, range(100)))
    yield from float32_pairs("exact results and ties", [samples.exact_pairs(25, np.float32)])


def float64_pairs(name: str, x: np.ndarray, y: np.ndarray, bound: float = 0.55) -> Finding:
    score = Score()
    oracle.judge_double(score, x, y, power(cupy.asarray(x), cupy.asarray(y)).get())
    return verdict(f"float64, {name}", score, bound)


def float64() -> Iterator[Finding]:
    yield float64_pairs(
        "random pairs", *samples.testing_pairs(np.random.default_rng(0), np.float64, 10**6)
    )
    yield float64_pairs("exact results", *samples.exact_pairs(53, np.float64), bound=0.5)


def float64_correct_pairs(name: str, x: np.ndarray, y: np.ndarray, wanted: np.ndarray) -> Finding:
    result = power(cupy.asarray(x), cupy.asarray(y), "correct").get()
    wrong = int((~oracle.same_values(result, wanted)).sum())
    return f"float64 correct, {name}", f"{len(x):>14,} powers, {wrong} wrong", not wrong


def float64_correct() -> Iterator[Finding]:
    """MPFR takes most of the time, so other processes work out its answers."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for kind in float64_samples.KINDS:
            seeds = range(200 if kind == "random pairs" else 10)
            batches = pool.map(partial(float64_samples.with_answers, kind, 50_000), seeds)
            yield float64_correct_pairs(kind, *map(np.concatenate, zip(*batches)))


def each_phase(name: str, x: np.ndarray, y: np.ndarray) -> Iterator[Finding]:
    for phase in phases.PHASES:
        found = phases.judge(phase, x, y)
        held = found.worst_share < 1 and not found.misrounded
        yield f"{phase.lower()} phase, {name}", found, held


def float64_phases() -> Iterator[Finding]:
    for kind, draw in float64_samples.KINDS.items():
        yield from each_phase(kind, *draw(np.random.default_rng(0), 50_000))


def complex_numbers() -> Iterator[Finding]:
    for dtype in map(np.dtype, (np.complex64, np.complex128)):
        z, w = samples.complex_pairs(np.random.default_rng(0), dtype, 20_000)
        results = (f(cupy.asarray(z), cupy.asarray(w)).get() for f in (power, cupy.power))
        ours, theirs = oracle.complex_errors(z, w, *results)
        figure = (
            f"{len(z):,} powers, mean {ours.mean():.2f} and worst {ours.max():.2f} eps; "
            f"CuPy {theirs.mean():.2f} and {theirs.max():.2f}"
        )
        yield (
            f"{dtype}, random pairs",
            figure,
            ours.mean() <= theirs.mean() and ours.max() <= theirs.max(),
        )


def integers() -> Iterator[Finding]:
    for dtype in map(np.dtype, "bBhHiIqQ"):
        x, y = samples.integer_pairs(np.random.default_rng(0), dtype, 10**5)
        wrong = (
            power(cupy.asarray(x), cupy.asarray(y)).get() != samples.wrapped_powers(x, y)
        ).sum()
        yield str(dtype), f"{len(x):,} powers, {wrong} wrong", not wrong


def hard_cases(folder: Path) -> Iterator[Finding]:
    yield from float32_pairs("hard cases", [samples.hard_cases(folder / "hard_powers_float32.csv")])
    x, y, wanted = samples.hard_cases(folder / "hard_powers_float64.csv")
    yield float64_pairs("hard cases", x, y)
    yield float64_correct_pairs("hard cases", x, y, wanted)
    yield from each_phase("hard cases", x, y)


PARTS = {
    "16-bit": sixteen_bit,
    "16-bit-brackets": sixteen_bit_brackets,
    "float32-bases": float32_all_bases,
    "float32-pairs": float32_random,
    "float64": float64,
    "float64-correct": float64_correct,
    "float64-phases": float64_phases,
    "complex": complex_numbers,
    "integers": integers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--hard-cases",
        type=Path,
        metavar="FOLDER",
        help="with hard_powers_float32.csv and hard_powers_float64.csv",
    )
    arguments = parser.parse_args()
    runs = [PARTS[name] for name in arguments.part]
    if arguments.hard_cases:
        runs.insert(0, lambda: hard_cases(arguments.hard_cases))
    failures = 0
    for name, figure, held in (finding for run in runs for finding in run()):
        print(f"{'ok' if held else 'FAILED':<7}{name:<45}{figure}", flush=True)
        failures += not held
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
