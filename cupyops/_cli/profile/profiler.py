"""Profiles the work that a process does between two moments. CuPy must have been imported."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import perf_counter

from ..._runtime.calls import RUNNERS, Runner
from ..._runtime.driver import runtime
from ..._runtime.nvrtc import hook
from .attribution import Attribution
from .cupti import Tracer
from .delay import Delay
from .figures import Profile, Times
from .timeline import Timeline


class Profiler:
    def __init__(self, seconds_so_far: float = 0) -> None:
        """It begins at once."""
        self.work, self.delay = Attribution(), Delay()
        self._compiling, self._compiling_after_launching = Timeline(), Timeline()
        self._tracer = Tracer(self.work.queued, self.work.finished, self.delay)
        self._tracer.start()
        hook.told_of_waits.append(self._compiled)
        self._start = perf_counter() - seconds_so_far

    def _compiled(self, start: float, end: float) -> None:
        self._compiling.add(start, end)
        if self.work.times_queued:
            self._compiling_after_launching.add(start, end)

    def watch_calls(self, wrap: Callable[[Runner], Runner]) -> None:
        """Until it stops. So what the wrappers cost is counted with its own delay."""
        RUNNERS.watch(wrap)

    def stop(self) -> Profile:
        with suppress(RuntimeError):  # after a kernel's fault, the work before it still counts
            runtime().cupy.cuda.runtime.deviceSynchronize()
        wall, delay, work = perf_counter() - self._start, self.delay.seconds, self.work
        hook.told_of_waits.remove(self._compiled)
        self._tracer.flush()
        totals, gpu, compiling = work.totals(), work.busy_seconds(), self._compiling.length()
        idle = max(work.elapsed_seconds() - self._compiling_after_launching.length() - gpu, 0)
        yardstick = self.delay.mean_yardstick()
        traced = self._yardsticks_to_a_launch() if totals else 0
        self._tracer.stop()
        RUNNERS.watch(None)
        to_a_launch = yardstick * max(traced - self._yardsticks_to_a_launch(), 0) if traced else 0
        delay += to_a_launch * sum(launches for _, launches in totals.values())
        delay = min(delay, idle)  # the rest was hidden behind the GPU's work
        return Profile(totals, Times(wall - delay, gpu + idle - delay, compiling, gpu, to_a_launch))

    def _yardsticks_to_a_launch(self) -> float:
        """Of the host's, on one element. It is 0 if the GPU can run nothing, as after a fault."""
        try:
            cupy = runtime().cupy
            element = cupy.empty(1, "f4")
            return self.delay.rest_of(partial(cupy.negative, element, element))
        except (MemoryError, RuntimeError):
            return 0
