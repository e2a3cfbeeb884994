"""Times a sample of each case's tilings on a GPU, for tools.fit_costs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import cupyops
from cupyops._cli.bench import data, expressions
from cupyops._cli.bench.expression_cases import ExpressionCase
from cupyops._cli.bench.suites import Case
from cupyops._cli.bench.survey import replayed
from cupyops._cli.bench.throughput import in_workers, release_memory
from cupyops._runtime import background, launcher
from cupyops._runtime.driver import runtime
from cupyops._runtime.launcher import Geometry, Launcher
from cupyops._schedule import builder
from cupyops._traversals.map import plan_map
from cupyops._traversals.overheads import Overheads
from cupyops._traversals.policy import Effort, Target, TileShape
from cupyops._traversals.tile import cost, search, traversal
from cupyops._traversals.tile.banks import Arrangement, arrangements
from cupyops._traversals.tile.sizes import block_threads
from cupyops._traversals.tile.tiling import Tiling

_DRAWS = {Effort.COST_MODEL: 100, Effort.SPECIALISED: 20}  # each of the latter is a compile
_THREAD_SHARES = 0.6, 0.8, 1, 1, 1, 1.25, 1.6  # of the policy's bytes for a thread
_GRAPH_CALLS = 20


class Sample(NamedTuple):
    """A case's tilings."""

    wastes: np.ndarray  # a row of Overheads for each
    times: np.ndarray  # over that of a flat copy


class _Trials(NamedTuple):
    wastes: list[Overheads]
    launchers: list[tuple[Launcher, Geometry]]
    bytes_moved: int


_prepared: dict[str, _Trials] = {}  # in a worker, by case


def _call(case: Case | ExpressionCase) -> tuple[list[Any], list[Any]]:
    """The values that its kernel would be given, and the arrays that those point into."""
    with cupyops.accelerate("cupy"), patch.object(Launcher, "run") as run:
        if isinstance(case, ExpressionCase):
            arrays = expressions.arrays_of(case)
            result = expressions.function_of(case.code, tuple(case.arrays), "cupy")(*arrays)
        else:
            function, arguments, keywords = data.call_of(
                case, arrays := data.views(case, data.inputs(case))
            )
            result = function(*arguments, **keywords)
    return run.call_args.args[0] if run.called else [], [*arrays, result]


def _drawn(
    options: Iterable[Tiling], target: Target, shape: TileShape, limit: int, random: Random
) -> Iterator[tuple[Tiling, Arrangement]]:
    """Most are among those that the present costs like best."""
    tilings = [tiling for _, tiling, _ in search.ranked(options, shape, target)]
    chances = 1 / (np.arange(len(tilings)) + 8)
    for tiling in random.choices(tilings, [*chances], k=_DRAWS[target.effort]):
        thread_bytes = int(shape.thread_bytes * random.choice(_THREAD_SHARES))
        threads = block_threads(tiling, shape._replace(thread_bytes=thread_bytes))
        yield tiling, random.choice(arrangements(tiling, threads, limit - tiling.shared_bytes))


def _prepare(case: Case | ExpressionCase, effort: Effort) -> None:
    with (
        patch.object(builder, "plan_map", wraps=plan_map) as planned,
        patch.object(launcher, "Launcher", wraps=Launcher) as launched,
        patch.object(background, "IS_ENABLED", False),
    ):
        _call(case)
    release_memory()
    if launched.call_count != 1 or not planned.called:
        return
    step, places, device = launched.call_args.args
    expression, iteration, target = planned.call_args.args
    plan = partial(plan_map, expression, iteration, target._replace(effort=effort))
    with patch.object(traversal, "best_tiling", wraps=search.best_tiling) as searched:
        if (walk := plan().traversal).variant != "tile":
            return
    out, source, width, target, shape, limit, is_light = searched.call_args.args
    options = search.candidates(out, source, width, target, limit, is_light)
    trials = _prepared[case.name] = _Trials([], [], sum(x.distinct_bytes for x in walk.layouts))
    for tiles in _drawn(options, target, shape, limit, Random(str(source))):
        with patch.object(traversal, "best_tiling", return_value=tiles):
            launch = plan()
        if launch.traversal.variant == "tile":
            trials.wastes.append(cost.overheads(*tiles, shape, target))
            own = step._replace(launch=launch)
            trials.launchers.append((Launcher(own, places, device), Launcher.geometry_of(own)))


def _each_once(calls: list[Callable[[], Any]]) -> np.ndarray:
    """By the GPU's clock."""
    cuda = runtime().cupy.cuda
    events = [cuda.Event() for _ in range(len(calls) + 1)]
    for call, event in zip([calls[0], *calls], events):
        call()
        event.record()
    events[-1].synchronize()
    return np.array([cuda.get_elapsed_time(*pair) for pair in pairwise(events)])


def _run(own: Launcher, geometry: Geometry, values: list[Any]) -> None:
    own.run(values, runtime().current_stream(0).ptr, geometry)


def _sample(case: Case | ExpressionCase, effort: Effort) -> Sample | None:
    if not (trials := _prepared.pop(case.name, None)):
        return None
    values, arrays = _call(case)
    copy = partial(cupyops.copyto, *runtime().cupy.empty((2, trials.bytes_moved // 64, 32), "u1"))
    calls: list[Callable[[], Any]] = [copy, *(partial(_run, *x, values) for x in trials.launchers)]
    if effort is Effort.SPECIALISED:
        runtime().synchronize(0)  # the graphs have streams of their own
        times = np.array([replayed(call, _GRAPH_CALLS) for call in calls])
    else:
        times = np.minimum(_each_once(calls), _each_once(calls[::-1])[::-1])
    del arrays, copy, calls
    release_memory()
    return Sample(np.array(trials.wastes, float), times[1:] / times[0])


def measure(cases: Sequence[Case | ExpressionCase], effort: Effort) -> list[Sample]:
    """For those that are tiled."""
    return [x for x in in_workers(_prepare, _sample, [(case, effort) for case in cases]) if x]
