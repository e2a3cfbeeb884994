"""Time many tilings on a GPU and fit the planner's overhead_costs: python -m tools.fit_costs

The shapes are the named suites', and random ones from seeds that the benchmark does not report.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import geometric_mean

import numpy as np
from scipy.optimize import least_squares

from cupyops._bench import data, suites
from cupyops._bench.timing import copy_rate, seconds_per_call
from cupyops._core.views import host_layout
from cupyops._expr import formulas
from cupyops._expr.functor import functor_of
from cupyops._ops.plan import Buffer, Step
from cupyops._plan.choice import has_gaps
from cupyops._plan.copies import copy_layouts
from cupyops._plan.iteration import Iteration
from cupyops._plan.map import launch_by
from cupyops._plan.policy import Overheads, Target
from cupyops._plan.tile import cost, search, traversal
from cupyops._plan.tile.banks import arrangements
from cupyops._plan.tile.sizes import block_threads
from cupyops._rules.copying import resolve_transpose
from cupyops._runtime.driver import device_facts, runtime
from cupyops._runtime.launcher import Launcher

SEEDS = range(1, 7)
TILINGS_EACH = 120
Trial = tuple[Overheads, Step]
Sample = tuple[np.ndarray, np.ndarray]  # a case's tilings' overheads, and their times over a copy's


def trials(case: suites.TransposeCase, target: Target) -> list[Trial]:
    """The tilings that the present costs like best."""
    given = host_layout(case.out.placeholder()) if case.out else None
    dtype = np.dtype(case.to) if case.to else None
    out, source = resolve_transpose(given, host_layout(case.source.placeholder()), case.perm, dtype)
    iteration = Iteration(out.shape, (out,), (source,))
    layouts, staged = copy_layouts(iteration, out.dtype == source.dtype, target)
    functor = functor_of(formulas.copy(layouts[1].dtype, layouts[0].dtype), (False,))
    if not staged or has_gaps(layouts[0], target.policy):
        return []
    device, policy, limit = (
        target.device,
        target.policy,
        target.shared_limit(target.policy.copy_tile),
    )
    width, found = traversal.tile_width(layouts, policy), []
    tilings = search.candidates(layouts[0], layouts[1], width, target, limit, is_light=True)
    options = [
        (x, arrangement)
        for x in tilings
        for arrangement in arrangements(
            x, block_threads(x, policy.copy_tile), limit - x.shared_bytes
        )
    ]
    options.sort(key=lambda x: cost.cost(x[0], x[1], target))
    for tiling, arrangement in options[:TILINGS_EACH]:
        tiles = traversal.tiled(layouts, {1: (tiling, arrangement)}, device, policy.copy_tile)
        launch = launch_by(tiles, functor, iteration, dict(enumerate(layouts)))
        step = Step(launch, (Buffer(0, out), Buffer(1, source)))
        found.append((cost.overheads(tiling, arrangement, target), step))
    return found


def measure() -> list[Sample]:
    named = [case for name in ("ttc57", "real", "views") for case in suites.suites()[name]]
    drawn = [case for seed in SEEDS for case in suites.random_transposes(seed)]
    cases = [case for case in named + drawn if isinstance(case, suites.TransposeCase)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        planned = list(pool.map(trials, cases, [Target.of(device_facts(0))] * len(cases)))
    rate, samples = copy_rate(), []
    for case, options in zip(cases, planned):
        source, given, _ = data.views(case, data.inputs(case))
        out = given if case.out else runtime().cupy.empty(source.size, case.to or source.dtype)
        addresses = [out.data.ptr, source.data.ptr]
        calls = [partial(Launcher(step, [0, 1], 0).run, addresses, 0) for _, step in options]
        seconds = np.array([seconds_per_call(call, 8, 1) for call in calls])
        if options:
            times = seconds * rate / (source.nbytes + out.nbytes)
            samples.append((np.array([overheads for overheads, _ in options]), times))
    return samples


def fit(samples: list[Sample], start: Overheads) -> Overheads:
    """Least squares, mostly on differences within each case, favouring its faster tilings."""
    wastes, times = (
        np.concatenate([w for w, _ in samples]).T,
        np.concatenate([t for _, t in samples]),
    )
    case = np.repeat(np.arange(len(samples)), [len(t) for _, t in samples])
    weights = np.concatenate([1 / (1 + (t / t.min() - 1) / 0.05) for _, t in samples])

    def residuals(costs: np.ndarray) -> np.ndarray:
        errors = np.log(cost.weighed(wastes, costs.tolist()) / times)
        means = np.bincount(case, errors * weights) / np.bincount(case, weights)
        return weights * (errors - 0.85 * means[case])

    found = least_squares(residuals, start, bounds=(0, 10), loss="soft_l1", f_scale=0.02).x
    return Overheads(*(round(float(f"{x:.2g}"), 3) for x in found))


def main() -> None:
    samples, present = measure(), Target.of(device_facts(0)).policy.overhead_costs
    fitted = fit(samples, present)
    print(fitted)
    for name, costs in (("present", present), ("fitted", fitted)):
        ratios = [t.min() / t[np.argmin(cost.weighed(wastes.T, costs))] for wastes, t in samples]
        print(f"{name}: {geometric_mean(ratios):.1%} of the best speed, worst {min(ratios):.1%}")


if __name__ == "__main__":
    main()
