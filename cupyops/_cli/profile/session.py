"""Profiles a program from its import of CuPy to its exit."""

import atexit
import sys
from time import perf_counter
from typing import TYPE_CHECKING

from ..._accelerate.imports import ImportWatch
from . import advice, cupti, report

if TYPE_CHECKING:
    from .calls import Recorder, Recording
    from .figures import Profile
    from .profiler import Profiler


class Session:
    def __init__(self, why_no_estimate: str) -> None:
        """That is empty if there is to be one."""
        cupti.load()  # so that its absence is told before the program starts
        self._profiler: Profiler | None = None
        self._calls: Recorder | None = None
        self._why_no_profile = "the program did not import CuPy"
        self._why_no_estimate, self._start = why_no_estimate, perf_counter()
        ImportWatch("cupy", self._watch)  # by then the program has chosen its GPUs
        atexit.register(self._finish)

    def _watch(self) -> None:
        """A failure is told at the exit, since it must not fail the program's import."""
        seconds_so_far = perf_counter() - self._start
        # These import NumPy, which the program must be the first to do.
        from ..._runtime.driver import runtime
        from .profiler import Profiler

        if not self._why_no_estimate:
            try:
                from .calls import Recorder
            except (AttributeError, ImportError) as error:  # as for a CuPy that cannot be hooked
                self._why_no_estimate = str(error)
        try:
            self._profiler = Profiler(seconds_so_far)
            self._calls = None if self._why_no_estimate else Recorder(self._profiler)
        except RuntimeError as error:
            self._why_no_profile = str(error)
            try:
                runtime()
            except RuntimeError as cause:
                self._why_no_profile = str(cause)

    def _verdict(self, recording: "Recording | None", profile: "Profile") -> list[str]:
        try:
            if recording:
                return [*advice.verdict(profile, recording.estimate(profile))]
        except RuntimeError as error:
            self._why_no_estimate = str(error)
        return [f"There is no estimate of the gain, because {self._why_no_estimate}."]

    def _finish(self) -> None:
        if not self._profiler:
            print(f"There is no profile, because {self._why_no_profile}.", file=sys.stderr)
            return
        recording = self._calls.take_recording() if self._calls else None
        profile = self._profiler.stop()
        print(report.text(profile), file=sys.stderr)  # first, since the trials take a while
        if profile.totals:
            lines = *self._verdict(recording, profile), *advice.advice(profile)
            print("", *lines, sep="\n", file=sys.stderr)
