"""Operands on which a correctly rounded float64 power can go wrong."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from math import gcd, ldexp

import gmpy2
import numpy as np

from .oracle import correctly_rounded
from .samples import Pairs, testing_pairs

_LOWEST = -1074  # the exponent of the smallest subnormal


def _scales(root: int, power: int, depth: int) -> Iterator[int]:
    """Each k that puts (root 2**k)**power somewhere notable, with (root 2**k)**depth a float64."""
    top = (1024 - (root**power).bit_length()) // power
    bottom = (_LOWEST - 1) // power  # a tie between subnormals, if `power` divides 1075
    subnormal_base = -(-_LOWEST // depth)
    for k in {0, -root.bit_length(), top, top + 1, bottom - 1, bottom, bottom + 1, subnormal_base}:
        if _LOWEST <= k * depth <= 1024 - (root**depth).bit_length():
            yield k


def short_results(rng: np.random.Generator, count: int) -> Pairs:
    """Exact results and ties of every kind, and their neighbours of up to 70 bits.

    Each is (root 2**k)**depth to the exponent power/depth; or a power of two to any exponent that
    gives another. `count` only steers how many there are.
    """
    pairs = []
    for depth in (1, 2, 4, 8, 16, 32):
        for power in (n for n in range(1, 45) if gcd(n, depth) == 1):
            limits = [min(2 ** (bits / power), 2 ** (53 / depth)) for bits in (53, 54, 64, 70)]
            drawn = rng.uniform([2, *limits[:-1]], np.add(limits, 2), (count // 1000, 4))
            roots = {3, 5, *(int(root) | 1 for root in drawn.ravel())}
            for root in (r for r in sorted(roots) if r**depth < 2**53):
                for k in _scales(root, power, depth):
                    sign = rng.choice([-1, 1]) if depth == 1 else 1
                    pairs.append((sign * ldexp(root**depth, k * depth), power / depth))
    for log2 in rng.choice([*range(_LOWEST, 0), *range(1, 1024)], count // 20).tolist():
        odd = log2 // (log2 & -log2)
        pairs.append((ldexp(1, log2), odd * round(rng.uniform(-1080, 1030) / odd) / log2))
    edges = (_LOWEST - 2, _LOWEST - 1, _LOWEST, -1022, 1023, 1024)
    for log2, edge in ((log2, edge) for log2 in range(_LOWEST, 1024) for edge in edges):
        if log2 and Fraction(edge, log2) == edge / log2:
            pairs.append((ldexp(1, log2), edge / log2))
    x, y = np.array(pairs).T
    return x.copy(), y.copy()


def _aimed(x: np.ndarray, log_of_result: Callable[[int], gmpy2.mpfr]) -> Pairs:
    """With the exponents that come nearest to each index's result."""
    with gmpy2.context(precision=200):
        return x, np.array([float(log_of_result(i) / gmpy2.log(b)) for i, b in enumerate(x)])


def near_ties(rng: np.random.Generator, count: int) -> Pairs:
    """From 2**-60 to 2**-160 away, relatively. Only results near 1 can be aimed so finely."""
    odd = 2 * (2 ** rng.uniform(0, 45, count // 2)).astype(int) + 1
    ties = odd * rng.choice([2.0**-53, -(2.0**-54)], len(odd))
    parts = [_aimed(2 ** rng.uniform(-30, 30, len(odd)), lambda i: gmpy2.log1p(ties[i]))]
    # The first term of the binomial series makes a tie, and the second is tiny.
    steps = np.arange(1, count // 32 + 1)
    bases = np.concatenate([1 + steps * 2.0**-52, 1 - steps * 2.0**-53])
    parts += [(bases, np.full_like(bases, y)) for y in (0.25, -0.25, -0.5, 0.75, 1.5, -1.5, -3)]
    # In x**-x the second term vanishes.
    parts.append((bases, -bases))
    # A few of these need the last phase, and lie on either side of their ties.
    few = np.arange(1, 13)
    closest = np.concatenate([(2 * few - 1) * 2.0**-53, (1 - 2 * few) * 2.0**-54])
    x, aims = np.meshgrid(np.concatenate([1 + few * 2.0**-52, 1 - few * 2.0**-53]), closest)
    parts.append(_aimed(x.ravel(), lambda i: gmpy2.log1p(aims.flat[i])))
    return np.concatenate([x for x, _ in parts]), np.concatenate([y for _, y in parts])


def huge_exponents(rng: np.random.Generator, count: int) -> Pairs:
    """Bases from an ulp to a few table entries away from 1, and results of every size."""
    x = 1 + rng.choice([-0.5, 1], count) * 2 ** rng.uniform(-52, -4, count)
    return x, rng.uniform(-746, 711, count) / np.log(x)


def range_edges(rng: np.random.Generator, count: int) -> Pairs:
    """Results on either side of each border: 0, subnormal, normal, infinite."""
    halves = [1, 2, 3, 5, 2**53 - 1, 2**53, 2**53 + 1]  # of the smallest subnormal
    with gmpy2.context(precision=200):
        borders = [gmpy2.div_2exp(gmpy2.mpfr(n), 1075) for n in halves]
        borders += [gmpy2.mpfr(2**1024 - n * 2**970) for n in range(3)]
        logs = [gmpy2.log(border) for border in borders]
    x = np.exp(rng.choice([-1, 1], count) * 2 ** rng.uniform(-40, 9.4, count))
    return _aimed(x, lambda i: logs[i % len(logs)])


KINDS: dict[str, Callable[[np.random.Generator, int], Pairs]] = {
    "random pairs": lambda rng, count: testing_pairs(rng, np.float64, count),
    "exact results and ties": short_results,
    "near ties": near_ties,
    "huge exponents": huge_exponents,
    "edges of the range": range_edges,
}


def with_answers(kind: str, count: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, y = KINDS[kind](np.random.default_rng(seed), count)
    return x, y, correctly_rounded(x, y, np.float64)
