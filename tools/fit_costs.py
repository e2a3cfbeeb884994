"""Time many tilings on a GPU and fit the planner's OVERHEAD_COSTS: python -m tools.fit_costs

The shapes are the named suites', and random ones from seeds that the benchmark does not report.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import geometric_mean

import cupy
import numpy as np
from scipy.optimize import nnls

from cupyops._bench import data, suites
from cupyops._bench.timing import copy_rate, seconds_per_call
from cupyops._cuda.runtime import device_facts, launcher
from cupyops._plan import search, tile, tuning
from cupyops._plan.banks import arrange
from cupyops._plan.copy import copy_by, copy_layouts
from cupyops._plan.layout import Device
from cupyops._plan.plan import Launch
from cupyops._rules.transpose import resolve
from cupyops._run.host import layout_of

SEEDS = range(1, 7)
TILINGS_EACH = 50
Trial = tuple[tuning.Overheads, Launch | None]


def trials(case: suites.TransposeCase, device: Device) -> list[Trial]:
    """The tilings that the present costs like best."""
    out = layout_of(case.out.placeholder()) if case.out else None
    layouts, tileable = copy_layouts(
        *resolve(layout_of(case.source.placeholder()), case.perm, out, case.to)
    )
    limit, found = tile.shared_limit(device), []
    tilings = search.candidates(layouts[0], layouts[1], tile.tile_width(layouts), device, limit)
    for tiling in sorted(tilings, key=partial(search.cost, device=device))[
        : TILINGS_EACH * tileable
    ]:
        arrangement = arrange(tiling, limit - tiling.shared_bytes)
        plan = copy_by(tile.tiled(layouts, {1: (tiling, arrangement)}, device, tuning.COPY_TILE))
        found.append((search.overheads(tiling, device, arrangement), plan._launch))
    return found


def measure() -> list[tuple[np.ndarray, np.ndarray]]:
    """For each case, its tilings' overheads, and their times over a copy's."""
    named = [case for name in ("ttc57", "real", "views") for case in suites.suites()[name]]
    drawn = [case for seed in SEEDS for case in suites.random_transposes(seed)]
    cases = [case for case in named + drawn if isinstance(case, suites.TransposeCase)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        planned = list(pool.map(trials, cases, [device_facts(0)] * len(cases)))
    rate, samples = copy_rate(), []
    for case, options in zip(cases, planned):
        source, *given = data.views(case, data.inputs(case))
        out = given[0] if given else cupy.empty(source.size, case.to or source.dtype)
        calls = [partial(launcher(launch, 0), out, source, None) for _, launch in options]
        seconds = np.array([seconds_per_call(call, 8, 1) for call in calls])
        if options:
            times = seconds * rate / (source.nbytes + out.nbytes)
            samples.append((np.array([overheads for overheads, _ in options]), times))
    return samples


def fit(samples: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Non-negative least squares on differences within each case, favouring its faster tilings."""
    rows, targets = [], []
    for overheads, times in samples:
        weights = 1 / (1 + (times / times.min() - 1) / 0.04) ** 2
        scale = np.sqrt(weights / weights.sum())
        rows.append((overheads - np.average(overheads, 0, weights)) * scale[:, None])
        targets.append((times - np.average(times, 0, weights)) * scale)
    return np.asarray(nnls(np.concatenate(rows), np.concatenate(targets))[0])


def main() -> None:
    samples = measure()
    costs = tuning.Overheads(*fit(samples))
    print(tuning.Overheads(*(float(f"{cost:.2g}") for cost in costs)))
    for name, weights in (("present", tuning.OVERHEAD_COSTS), ("fitted", costs)):
        ratios = []
        for overheads, times in samples:
            predicted = [search.weighed(tuning.Overheads(*row), weights) for row in overheads]
            ratios.append(times.min() / times[np.argmin(predicted)])
        print(f"{name}: {geometric_mean(ratios):.1%} of the best speed, worst {min(ratios):.1%}")


if __name__ == "__main__":
    main()
