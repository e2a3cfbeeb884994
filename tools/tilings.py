"""Times a sample of each transpose's tilings on a GPU, for tools.fit_costs."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

import numpy as np

import cupyops
from cupyops._bench import data, suites
from cupyops._bench.survey import replayed
from cupyops._bench.throughput import in_workers
from cupyops._core.layout import Layout
from cupyops._core.views import host_layout
from cupyops._expr import formulas
from cupyops._expr.functor import functor_of
from cupyops._ops.plan import Buffer, Step
from cupyops._plan.choice import has_gaps
from cupyops._plan.copies import copy_layouts
from cupyops._plan.iteration import Iteration
from cupyops._plan.launch import specialised
from cupyops._plan.map import launch_by
from cupyops._plan.overheads import Overheads
from cupyops._plan.policy import Effort, Target
from cupyops._plan.tile import cost, search, traversal
from cupyops._plan.tile.banks import Arrangement, arrangements, ideal_arrangement
from cupyops._plan.tile.sizes import block_threads
from cupyops._plan.tile.tiling import Tiling
from cupyops._rules.copying import resolve_transpose
from cupyops._runtime.driver import device_facts, runtime
from cupyops._runtime.launcher import Launcher

BLOCK_BYTES = 1 << 30  # that hold any case's source, or its result
_DRAWS = {Effort.COST_MODEL: 110, Effort.SPECIALISED: 20}  # each of the latter is a compile
_THREAD_SHARES = 0.6, 0.8, 1, 1, 1.25, 1.6  # of the policy's bytes for a thread
_GRAPH_CALLS = 20


class Sample(NamedTuple):
    """A case's tilings."""

    wastes: np.ndarray  # a row of Overheads for each
    times: np.ndarray  # over that of a flat copy


def _drawn(
    out: Layout, source: Layout, target: Target, random: Random
) -> Iterator[tuple[Tiling, Arrangement]]:
    """Most are among those that the present costs like best."""
    shape = target.policy.copy_tile
    width, limit = traversal.tile_width([out, source], target.policy), target.shared_limit(shape)
    tilings = sorted(
        search.candidates(out, source, width, target, limit, is_light=True),
        key=lambda x: cost.cost(x, ideal_arrangement(x, block_threads(x, shape)), target),
    )
    chances = 1 / (np.arange(len(tilings)) + 8)
    for tiling in random.choices(tilings, [*chances], k=_DRAWS[target.effort]) if tilings else ():
        thread_bytes = int(shape.thread_bytes * random.choice(_THREAD_SHARES))
        threads = block_threads(tiling, shape._replace(thread_bytes=thread_bytes))
        yield tiling, random.choice(arrangements(tiling, threads, limit - tiling.shared_bytes))


@cache
def _trials(case: suites.TransposeCase, effort: Effort) -> list[tuple[Overheads, Launcher]]:
    target = Target.of(device_facts(0), effort)
    given = host_layout(case.out.placeholder()) if case.out else None
    dtype = np.dtype(case.to) if case.to else None
    out, source = resolve_transpose(given, host_layout(case.source.placeholder()), case.perm, dtype)
    iteration = Iteration(out.shape, (out,), (source,))
    layouts, staged = copy_layouts(iteration, out.dtype == source.dtype, target)
    too_large = max(x.bounds[1] - x.bounds[0] for x in layouts) > BLOCK_BYTES // 2
    if not staged or has_gaps(layouts[0], target.policy) or too_large:
        return []
    unrolled, trials = effort is Effort.SPECIALISED, []
    if unrolled:
        target = target._replace(policy=target.policy.for_specialising(layouts[1]))
    functor = functor_of(formulas.copy(layouts[1].dtype, layouts[0].dtype), (False,))
    for tiles in _drawn(layouts[0], layouts[1], target, Random(case.name)):
        walk = traversal.tiled(
            layouts, {1: tiles}, target.device, target.policy.copy_tile, unrolled
        )
        launch = launch_by(walk, functor, iteration, dict(enumerate(layouts)))
        step = Step(
            specialised(launch) if unrolled else launch, (Buffer(0, out), Buffer(1, source))
        )
        trials.append((cost.overheads(*tiles, target), Launcher(step, [0, 1], 0)))
    return trials


@cache
def _blocks() -> list[Any]:
    return [data.random_array(suites.Values((BLOCK_BYTES,), "uint8"), seed) for seed in (0, 1)]


def _prepare(case: suites.TransposeCase, effort: Effort) -> None:
    _blocks()
    _trials(case, effort)


def _each_once(calls: list[Callable[[], Any]]) -> np.ndarray:
    """By the GPU's clock."""
    cuda = runtime().cupy.cuda
    events = [cuda.Event() for _ in range(len(calls) + 1)]
    for call, event in zip([calls[0], *calls], events):
        call()
        event.record()
    events[-1].synchronize()
    return np.array([cuda.get_elapsed_time(*pair) for pair in pairwise(events)])


def _run(launcher: Launcher, addresses: list[int]) -> None:
    launcher.run(addresses, runtime().current_stream(0).ptr)


def _sample(case: suites.TransposeCase, effort: Effort) -> Sample | None:
    if not (trials := _trials(case, effort)):
        return None
    views = [
        values.seen(runtime().cupy.ndarray(values.shape, values.dtype, block.data))
        for values, block in zip((case.source, case.out or case.source), _blocks())
    ]
    source, out = views[0], views[1] if case.out else _blocks()[1]
    size = (source.nbytes + source.size * np.dtype(case.to or source.dtype).itemsize) // 2
    calls: list[Callable[[], Any]] = [partial(cupyops.copyto, *(x[:size] for x in _blocks()[::-1]))]
    calls += [partial(_run, own, [out.data.ptr, source.data.ptr]) for _, own in trials]
    if effort is Effort.SPECIALISED:
        times = np.array([replayed(call, _GRAPH_CALLS) for call in calls])
    else:
        times = np.minimum(_each_once(calls), _each_once(calls[::-1])[::-1])
    return Sample(np.array([wastes for wastes, _ in trials], float), times[1:] / times[0])


def measure(cases: list[suites.TransposeCase], effort: Effort) -> list[Sample]:
    """For those that are tiled."""
    return [x for x in in_workers(_prepare, _sample, [(case, effort) for case in cases]) if x]
