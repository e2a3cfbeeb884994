"""Launches a loop's kernel on the rows of a tape, in launches that are each soon over."""

import struct
from collections.abc import Sequence
from typing import Any, Protocol

from .._core.device import WORD
from .._schedule.loops import BARRIER_BYTES, LoopKernel
from .._schedule.plan import FallbackError, Step
from . import launcher
from .backend import Place
from .driver import runtime
from .executable import workspace_for
from .launcher import HeldCalls


class Pace(Protocol):
    """It keeps the host from running far ahead, where Ctrl-C would find it waiting for the GPU."""

    microseconds: float  # of work that has been queued since the mark
    mark: Any


class LoopExecutable:
    kernels = 1

    def __init__(self, loop: LoopKernel, place: Place) -> None:
        launch, shape = loop.launch(), loop.target.policy.loop
        self.cuts = tuple(dict.fromkeys(cut for plan in loop.plans for cut in plan.cuts))
        self.turns = 0  # that it has run, for the report
        self._place, self._shape, self._workspace_bytes = place, shape, loop.workspace_bytes
        self._is_cooperative, walk = launch.is_cooperative, launch.traversal
        self._geometry = walk.grid, walk.threads, walk.shared_bytes
        self._steps = launch.parameters.packed()
        size = WORD * (loop.fixed_words + 1 + shape.tape_words)
        try:
            self._launcher = launcher.Launcher(Step(launch, ()), [], place.device, size)
        except Exception as error:
            raise FallbackError("its kernel did not compile") from error

        self._row_microseconds = max(
            sum(sum(step.microseconds(walk.grid * walk.threads, shape)) for step in part.steps)
            for part in loop.parts
        )
        fitting = shape.tape_words // max(part.row_words for part in loop.parts)
        self.launch_rows = max(min(fitting, int(shape.launch_time / self._row_microseconds)), 1)
        # Of one piece, which no interrupt can divide.
        self.max_rows = int(shape.piece_time / self._row_microseconds)

    def _keep_pace(self, pace: Pace, rows: int, stream: int) -> None:
        if pace.microseconds > self._shape.mark_time and not runtime().capturing(stream):
            if pace.mark:
                pace.mark.synchronize()
            pace.microseconds, pace.mark = 0, runtime().mark(stream)
        pace.microseconds += rows * self._row_microseconds

    def calls(self, rows: Sequence[bytes], fixed: bytes, pace: Pace) -> HeldCalls:
        """The launches, for the caller to make. `fixed` has the words after the workspace's."""
        stream = self._place.find_stream()
        self._keep_pace(pace, len(rows), stream)
        address, owner = 0, None
        if self._is_cooperative or self._workspace_bytes > BARRIER_BYTES:
            address, owner = workspace_for(self._workspace_bytes, stream, self._place)
        if self._is_cooperative:
            runtime().zero(address, WORD, stream)
        held: HeldCalls = [(id, owner)]  # so that it lives until the launches have been made
        head = self._steps + struct.pack("Q", address) + fixed
        for first in range(0, len(rows), self.launch_rows):
            tape = b"".join(rows[first : first + self.launch_rows])
            parameters = head + struct.pack("I", len(tape) // WORD) + tape
            self._launcher.run([], stream, (*self._geometry, parameters), held)
        if tally := self._place.tally:
            tally.calls += 1
        return held
