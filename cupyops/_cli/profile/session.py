"""Profiles a program from its import of CuPy to its exit."""

import atexit
import sys
from contextlib import suppress
from time import perf_counter

from ..._accelerate.imports import ImportWatch
from . import advice, report
from .attribution import Attribution
from .cupti import Tracer
from .timeline import Timeline


class Session:
    def __init__(self, is_fused: bool) -> None:
        self._is_fused, self._start = is_fused, perf_counter()
        self._work, self._compiling = Attribution(), Timeline()
        self._tracer = Tracer(self._work.queued, self._work.finished)
        self._failure = "the program did not import CuPy"
        ImportWatch("cupy", self._watch)  # by then the program has chosen its GPUs
        atexit.register(self._finish)

    def _watch(self) -> None:
        """A failure is told at the exit, since it must not fail the program's import."""
        # These import NumPy, which the program must be the first to do.
        from ..._runtime.driver import runtime
        from ..._runtime.nvrtc import hook

        hook.told_of_waits.append(self._compiling.add)
        try:
            self._tracer.start()
            self._failure = ""
        except RuntimeError as error:
            self._failure = str(error)
            try:
                runtime()
            except RuntimeError as cause:
                self._failure = str(cause)

    def _finish(self) -> None:
        if self._failure:
            print(f"There is no profile, because {self._failure}.", file=sys.stderr)
            return
        with suppress(RuntimeError):  # after a kernel's fault, the work before it still counts
            sys.modules["cupy"].cuda.runtime.deviceSynchronize()
        tracer = self._tracer
        wall = perf_counter() - self._start - tracer.own_seconds
        tracer.stop()
        compiling, gpu = self._compiling.length(), self._work.busy_seconds()
        working = self._work.elapsed_seconds() - tracer.own_seconds - compiling
        times = advice.Times(max(wall, gpu), working, compiling, gpu)
        print(report.text(self._work.totals(), times, self._is_fused), file=sys.stderr)
