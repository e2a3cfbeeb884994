"""Search for calls that are slower than CuPy's, on a GPU: python -m tools.slow_cases

It draws copies and powers over views, masks, broadcasts and dtypes, and checks each result.
"""

import argparse
from random import Random
from statistics import geometric_mean

import numpy as np

from cupyops._cli.bench import report, throughput
from cupyops._cli.bench.suites import Case, PowerCase, TransposeCase, Values, random_shape
from cupyops._core.layout import Shape

ELEMENTS = 2**24  # enough that neither library's time is the host's
COPIED = ("uint8", "uint8", "float16", "float32", "float64", "complex128")
CONVERTED = (("uint8", "float32"), ("float32", "float16"), ("float64", "float32"))
POWERS = ("uint8", "int32", "float16", "float32", "float32", "float64", "complex64")


def _view(
    random: Random, shape: Shape, dtype: str, low: float = 0, high: float = 127, whole: bool = False
) -> Values:
    """An array that is seen with `shape`; or unless `whole`, perhaps one that broadcasts to it."""
    if not whole and random.random() < 0.15:
        shape = tuple(random.choice([n, 1]) for n in shape)
    order = list(range(len(shape)))
    if random.random() < 0.4:
        random.shuffle(order)
    extents, parts = [shape[axis] for axis in order], [":"] * len(shape)
    if random.random() < 0.5:
        axis = random.choice([-1, random.randrange(len(shape))])
        n = extents[axis]
        choices = [(n + 1, ":-1"), (n + 3, "1:-2"), (2 * n, "::2"), (n, "::-1")]
        extents[axis], parts[axis] = random.choice(choices)
    axes = tuple(np.argsort(order).tolist())
    return Values(tuple(extents), dtype, low, high, view=",".join(parts), axes=axes)


def random_case(random: Random, name: str) -> Case:
    rng = np.random.default_rng(random.getrandbits(32))
    shape = random_shape(rng, random.randint(2, 5), ELEMENTS)
    where = _view(random, shape, "bool") if random.random() < 0.25 else None
    if random.random() < 0.5:
        source, to = random.choice([*zip(COPIED, COPIED), *CONVERTED])
        out = _view(random, shape, to, whole=True)
        values, perm = _view(random, shape, source, whole=not where), tuple(range(len(shape)))
        return TransposeCase(name, values, perm, to, out, where)
    dtype = random.choice(POWERS)
    base = _view(random, shape, dtype, 0.5, 4, whole=True)
    scalar = random.choice([2, 3] if "int" in dtype else [2, 3, 0.5, 2.2])
    exponent = _view(random, shape, dtype, 0, 3) if random.random() < 0.6 else scalar
    given = _view(random, shape, dtype, whole=True) if where or random.random() < 0.5 else None
    return PowerCase(name, base, exponent, out=given, where=where)


def random_cases(seed: int, count: int) -> list[Case]:
    return [random_case(Random(f"{seed} {n}"), f"case {n}") for n in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    arguments = parser.parse_args()
    cases, ratios = random_cases(arguments.seed, arguments.count), []
    for case, facts in zip(cases, throughput.side_by_side([(case, ["cupy"]) for case in cases])):
        ratios.append(facts["seconds"]["cupy"] / facts["seconds"]["cupyops"])
        if ratios[-1] < report.TOLERATED_LAG:
            print(f"{ratios[-1]:.2f} of CuPy's speed, as {facts['variant']}: {case}")
    print(
        f"Times CuPy's speed: geometric mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
