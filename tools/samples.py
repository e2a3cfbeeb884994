"""Operands where powers go wrong, for the accuracy command and the tests."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

Pairs = tuple[np.ndarray, np.ndarray]


def testing_pairs(rng: np.random.Generator, dtype: Any, count: int) -> Pairs:
    """Everyday pairs, random bits, bases near 1, and results near both ends of the range."""
    limits, size = ml_dtypes.finfo(dtype), count // 8
    lowest, highest = limits.minexp - limits.nmant, limits.maxexp

    def uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, size)

    def any_bits() -> np.ndarray:
        return np.frombuffer(rng.bytes(size * np.dtype(dtype).itemsize), dtype)

    def aimed(bases: np.ndarray, log2_results: np.ndarray) -> Pairs:
        rounded = bases.astype(dtype).astype(float)
        return rounded, log2_results / np.log2(rounded)

    with np.errstate(all="ignore"):
        near_one = 1 + rng.choice([-1, 1], size) * 2 ** uniform(-limits.nmant, -3)
        parts = [
            (uniform(0, 8), uniform(-4, 4)),
            (uniform(-20, 20), np.rint(uniform(-12, 12))),
            (any_bits(), any_bits()),
            aimed(abs(any_bits()), uniform(lowest, highest)),
            aimed(near_one, uniform(lowest, highest)),
            aimed(uniform(0.9, 1.1), uniform(highest - 6, highest + 1)),
            aimed(uniform(0.9, 1.1), uniform(limits.minexp - 2, limits.minexp + 6)),
            aimed(2 ** uniform(-8, 8), uniform(lowest - 2, limits.minexp)),
        ]
        x, y = (np.concatenate([part[i].astype(dtype) for part in parts]) for i in (0, 1))
    return x, y


def exact_pairs(bits: int, dtype: Any) -> Pairs:
    """Pairs whose powers have at most `bits` bits. One more than `dtype` holds gives ties."""
    precision = ml_dtypes.finfo(dtype).nmant + 1
    pairs = []
    for power in range(2, bits):
        top = int(2 ** (bits / power))
        roots = {*range(3, min(top, 200), 2), *range(max(top - 2000, 2) | 1, top + 1, 2)}
        for root in (r for r in roots if r**power < 2**bits):
            for depth in (d for d in (1, 2, 4, 8) if root**d < 2**precision):
                pairs += [
                    (root**depth * 2.0 ** (depth * k), power / depth)
                    for k in (0, -1, -root.bit_length())
                ]
    lowest = ml_dtypes.finfo(dtype).minexp - precision + 1
    for target in range(
        lowest - (bits > precision), ml_dtypes.finfo(dtype).maxexp, 1 + precision // 30
    ):
        pairs += [(2.0**step, target / step) for step in (1, -1, 2, 4, -8)]
    with np.errstate(over="ignore"):
        x, y = np.array(pairs).astype(dtype).T
    return x.copy(), y.copy()


def hard_cases(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns of a file of lines "x,y,expected" in hexadecimal floats."""
    lines = (line for line in path.read_text().splitlines() if line and line[0] != "#")
    x, y, expected = np.array([list(map(float.fromhex, line.split(","))) for line in lines]).T
    return x, y, expected


def complex_pairs(rng: np.random.Generator, dtype: Any, count: int) -> Pairs:
    z, w = rng.uniform(-3, 3, (2, count, 2)).view(complex)[..., 0]
    z[::3] *= 10 ** rng.uniform(-3, 3, len(z[::3]))
    w[::5] = w[::5].real
    return z.astype(dtype), w.astype(dtype)


def integer_pairs(rng: np.random.Generator, dtype: Any, count: int) -> Pairs:
    """Every pair of 8-bit integers; or random wider ones, with exponents of every length."""
    limits = np.iinfo(dtype)
    if limits.bits == 8:
        x, y = np.meshgrid(np.arange(limits.min, limits.max + 1), np.arange(limits.max + 1))
        return x.ravel().astype(dtype), y.ravel().astype(dtype)
    x, y = (rng.integers(low, limits.max, count, dtype, endpoint=True) for low in (limits.min, 0))
    shifts = rng.integers(0, limits.bits, (2, count)).astype(dtype)
    return x >> shifts[0], y >> shifts[1]


def wrapped_powers(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    powers = [pow(a, b, 2**64) for a, b in zip(x.tolist(), y.tolist())]
    return np.array(powers, np.uint64).astype(x.dtype)
