"""Records the calls that CuPy's hooks take, for an estimate of what cupyops gains."""

import sys
from collections.abc import Collection, Mapping, Sequence
from threading import RLock
from time import perf_counter
from types import FrameType
from typing import Any, NamedTuple

from ..._accelerate.cupy.lowering import prepare_function, prepare_ufunc
from ..._backends.cupy.arrays import CUPY
from ..._runtime.calls import Runner
from ..._runtime.driver import runtime
from ..._runtime.entry import COMPILING
from ..._schedule.plan import FallbackError, Prepare
from . import estimate, trials
from .figures import Estimate, Profile
from .groups import Access, Grouping, LikelyGroup, TakenCall, Traffic
from .kinds import BYTES_TO_A_CALL, Kind, Sample
from .profiler import Profiler

MAX_KINDS = 1 << 12  # any later one is taken to gain nothing
# Any more of the time between two calls went on other work than slicing and launching.
_MAX_SECONDS_TO_A_CALL = 200e-6
_OPERATORS = "cupyops._accelerate.cupy.operator_hooks"


def _access_to(array: Any) -> Access:
    return Access(array.data.mem.ptr, CUPY.layout(array).distinct_bytes)


class Recording(NamedTuple):
    kinds: Collection[Kind]
    groups: Mapping[LikelyGroup, Traffic]

    def estimate(self, profile: Profile) -> Estimate:
        """It runs trials for a few seconds, and raises RuntimeError if the GPU can run none."""
        return estimate.estimate(profile, self.groups, trials.rates_of(self.kinds))


class Recorder:
    def __init__(self, profiler: Profiler) -> None:
        """It runs for as long as the profiler does."""
        self._kinds: dict[Sample, Kind] = {}
        self._grouping = Grouping()
        self._work, self._delay, self._lock = profiler.work, profiler.delay, RLock()
        self._queued_after_last, self._end_of_last = 0, 0.0
        profiler.watch_calls(self._watched)

    def take_recording(self) -> Recording:
        """Before the profiler is stopped, since that makes calls of its own."""
        with self._lock:
            self._grouping.end_group()
            recording = Recording(self._kinds.values(), self._grouping.groups)
            self._kinds, self._grouping = {}, Grouping()
        return recording

    def _watched(self, runner: Runner) -> Runner:
        def run(prepare: Prepare, options: Any, operands: Sequence[Any], *others: Any) -> Any:
            if prepare is not prepare_ufunc and prepare is not prepare_function:
                return runner(prepare, options, operands, *others)
            follows_last = self._work.times_queued == self._queued_after_last
            if not follows_last:
                self._end_of_last = perf_counter() - self._delay.seconds
            call = prepare is prepare_ufunc, options, operands
            try:
                result = runner(prepare, options, operands, *others)
            except FallbackError as fallback:
                if fallback.reason == COMPILING:
                    self._record(sys._getframe(1), *call, None, follows_last)
                raise
            self._record(sys._getframe(1), *call, result, follows_last)
            return result

        return run

    def _record(
        self,
        hook: FrameType,
        is_ufunc: bool,
        options: tuple[Any, ...],
        operands: Sequence[Any],
        result: Any,
        follows_last: bool,
    ) -> None:
        """A call that was left has no result."""
        start, ndarray = perf_counter(), runtime().ndarray
        returned = () if result is None else result if type(result) is tuple else (result,)
        inputs = [_access_to(x) for x in operands[1:] if type(x) is ndarray]
        results = [*map(_access_to, returned)]
        work = BYTES_TO_A_CALL + sum(access.size for access in inputs + results)
        described = tuple([CUPY.layout(x) if type(x) is ndarray else x for x in operands])
        sample = Sample(is_ufunc, hook.f_globals["__name__"] == _OPERATORS, options, described)
        with self._lock:
            kind, now = self._kind_of(sample, work), start - self._delay.seconds
            if not (kind and results and follows_last):
                self._grouping.end_group()
            if kind and results:
                kind.work_taken += work
                seconds = min(now - self._end_of_last, _MAX_SECONDS_TO_A_CALL)
                self._grouping.add(
                    TakenCall(hook, kind, inputs, results, operands[0] is None, seconds)
                )
            elif kind:
                kind.work_left += kind.work_of_sample
            self._queued_after_last, self._end_of_last = self._work.times_queued, now
        self._delay.add_since(start)

    def _kind_of(self, sample: Sample, work: int) -> Kind | None:
        key = sample.roughly()
        if key not in self._kinds and len(self._kinds) < MAX_KINDS:
            self._kinds[key] = Kind(sample, work)
        return self._kinds.get(key)
