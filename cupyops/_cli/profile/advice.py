"""What a profile means for the program."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from .attribution import LEFT, NOT_OURS, TAKEN, Origin

_MUCH, _SOME = 0.3, 0.1  # shares of the GPU's time, or of the launches
_SOON_TAKEN = "compiling", "not yet", "at once"  # words of the reasons that pass

Totals = Mapping[Origin, tuple[float, int]]


class Times(NamedTuple):
    """In seconds."""

    wall: float  # without the profiler's own
    working: float  # from the first launch to the last, without compiling
    compiling: float  # that the program waited for
    gpu: float  # in which any stream was busy

    @property
    def host_sets_the_pace(self) -> bool:
        return self.gpu < self.working / 2


def _can_be_ours(origin: Origin) -> bool:
    return origin.fate == TAKEN or any(word in origin.reason for word in _SOON_TAKEN)


def advice(totals: Totals, times: Times, is_fused: bool) -> Iterator[str]:
    # The host pays by the launch, and the GPU by the second.
    costs = {x: own[times.host_sets_the_pace] for x, own in totals.items()}

    def share(counts: Callable[[Origin], object]) -> float:
        return sum(cost for x, cost in costs.items() if counts(x)) / sum(costs.values())

    fusible = share(lambda x: _can_be_ours(x) and not x.function)
    if share(_can_be_ours) < _MUCH:
        yield "cupyops can take little of this program. The lines at the top are those to change."
    elif is_fused:
        yield "`run --fuse --report` says what ends each group, and what stops each loop."
    elif times.host_sets_the_pace:
        yield "`run` saves only a little of each launch."
        if fusible >= _MUCH:
            yield "Try `run --fuse`, which can make one launch of a formula, or of a whole loop."
    else:
        yield "cupyops can take much of the GPU's work. Time it with and without `run`."
        if fusible >= _MUCH:
            yield "Try `run --fuse` too, which saves the arrays between operations."
    by_package = defaultdict[str, float](float)
    for origin in filter(_can_be_ours, totals):
        by_package[origin.package] += costs[origin]
    for package, cost in sorted(by_package.items()):
        if package and cost >= _SOME * sum(costs.values()):
            yield f"`run` reaches inside {package}, but `--fuse` does not rewrite that package."
    if share(lambda x: x.fate == LEFT and "compiling" in x.reason) >= _SOME:
        yield "Some kernels were still compiling. The next run will find them on disk."
    if share(lambda x: x.fate == LEFT and not _can_be_ours(x)) >= _SOME:
        yield 'Much was left to CuPy. "The report" in the manual explains each reason.'
    if share(lambda x: x.fate == NOT_OURS and "transfers" in x.reason) >= _SOME:
        yield "Transfers take a large share. Keep the arrays on the GPU between steps."
