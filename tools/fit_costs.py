"""Time tilings on a GPU, to fit _traversals/overheads.py: python -m tools.fit_costs KIND

The shapes are the named suites', and random ones from seeds that the benchmark does not report.
"""

import argparse
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
from scipy.optimize import minimize

from cupyops._cli.bench import suites
from cupyops._cli.bench.expression_cases import ExpressionCase, random_ufuncs
from cupyops._runtime.driver import device_facts
from cupyops._traversals.overheads import ARITHMETIC_COSTS, LIMITS, SPECIALISED_COSTS, Overheads
from cupyops._traversals.policy import Effort, policy_for
from cupyops._traversals.tile import cost

from .tilings import Sample, measure

SEED = 101
# Narrow elements are where the choice of a tiling matters most.
_ONE_IN = {"uint8": 1, "float16": 2, "float32": 4, "float64": 6}
_LIMIT_OF_FIELD = np.cumsum([name in LIMITS for name in Overheads._fields])
_NEAR_TIE = 0.008  # between two predicted times, as a share
_SMALL_ERROR = 0.02
_FEWEST_SAMPLES = 500


def drawn_cases(count: int, nbytes: float) -> list[suites.TransposeCase]:
    cases, rng = suites.random_transposes(SEED, count, nbytes), np.random.default_rng(SEED)
    return [case for case in cases if rng.integers(_ONE_IN[case.source.dtype]) == 0]


def aligned_cases(count: int) -> list[suites.Case]:
    """The named suites, and random shapes whose longer extents are multiples of 16."""
    cases = [case for name in ("ttc57", "real", "views") for case in suites.suites()[name]]
    for case in suites.random_transposes(SEED + 1, count):
        shape = tuple(n if n < 12 else round(n / 16) * 16 for n in case.source.shape)
        cases.append(replace(case, source=replace(case.source, shape=shape)))
    return cases


def arithmetic_cases(seeds: int) -> list[suites.Case | ExpressionCase]:
    drawn = (case for seed in range(SEED, SEED + seeds) for case in random_ufuncs(seed))
    return [*suites.suites()["fused"], *(case for case in drawn if "permuted" in case.name)]


def fit(samples: list[Sample], start: Overheads) -> Overheads:
    """Minimises the time lost by the model's choices, plus the errors of its predictions.

    A softmax stands in for the choice. The second part keeps unsampled tilings from looking good.
    """
    wastes = np.concatenate([x.wastes for x in samples])
    times = np.log(np.concatenate([x.times for x in samples]))
    counts = [len(x.times) for x in samples]
    firsts = np.cumsum([0, *counts[:-1]])

    def by_case(values: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        return np.repeat(combine.reduceat(values, firsts), counts)

    lost = times - by_case(times, np.minimum)
    weights = 1 / (1 + 2 * lost)
    weights /= by_case(weights)
    regret = np.minimum(lost, 0.5) * (1 + 2 * np.minimum(lost, 0.5))  # the worst cases count more
    scale = 0.05 / (wastes.std(axis=0) + 0.01)

    def centred(errors: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """An error that a whole case shares changes no choice."""
        return errors - 0.9 * totals

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        limits = np.array(cost.limits(wastes.T, scaled * scale))
        predicted = cost.together(limits)
        logs = np.log(predicted)
        chances = np.exp((by_case(logs, np.minimum) - logs) / _NEAR_TIE)
        chances /= by_case(chances)
        errors = centred(logs - times, by_case(weights * (logs - times)))
        sizes = np.hypot(errors, _SMALL_ERROR)
        slopes = weights * errors / sizes
        slopes = centred(slopes, weights * by_case(slopes))
        slopes -= chances * (regret - by_case(chances * regret)) / _NEAR_TIE
        by_limit = slopes * limits ** (cost.SHARPNESS - 1) / predicted**cost.SHARPNESS
        gradient = (by_limit @ wastes)[_LIMIT_OF_FIELD, np.arange(len(scale))]
        return float(chances @ regret + weights @ sizes), gradient * scale

    # A waste that the samples hardly have keeps its cost.
    rare = np.count_nonzero(wastes, axis=0) < _FEWEST_SAMPLES
    bounds = [(x, x) if kept else (0, None) for x, kept in zip(start / scale, rare)]
    found = minimize(
        loss_and_gradient, start / scale, jac=True, bounds=bounds, options={"maxiter": 150}
    )
    return Overheads(*(float(f"{x:.2g}") for x in found.x * scale))


def shares_of_best(samples: list[Sample], costs: Overheads) -> list[float]:
    """The speed of the tiling that the costs pick, over that of the fastest."""
    picks = (np.argmin(cost.together(cost.limits(x.wastes.T, costs))) for x in samples)
    return [x.times.min() / x.times[pick] for x, pick in zip(samples, picks)]


def samples_for(kind: str) -> tuple[list[Sample], Overheads]:
    """With the present costs."""
    if kind == "specialised":
        cases = drawn_cases(240, 12e6) + drawn_cases(240, 2e6)
        return measure(cases, Effort.SPECIALISED), SPECIALISED_COSTS
    if kind == "arithmetic":
        return measure(arithmetic_cases(10), Effort.COST_MODEL), ARITHMETIC_COSTS
    costs = policy_for(device_facts(0)).overhead_costs
    return measure(drawn_cases(2400, 200e6) + aligned_cases(300), Effort.COST_MODEL), costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("copies", "specialised", "arithmetic"))
    samples, present = samples_for(parser.parse_args().kind)
    fitted = fit(samples, present)
    print(fitted)
    for name, costs in (("present", present), ("fitted", fitted)):
        shares = shares_of_best(samples, costs)
        print(f"{name}: {geometric_mean(shares):.1%} of the best speed, worst {min(shares):.1%}")


if __name__ == "__main__":
    main()
