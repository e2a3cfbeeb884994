"""The site of a loop, which decides which of its turns run as one kernel."""

from collections.abc import Sequence
from typing import Any

from .progress import MIN_TURNS, Progress
from .protocol import NO_ARRAYS, ForNow, Outcome, Source, TracedGroup, Variant
from .sites import RAISES, SITES, Site

TURNS_TO_REPAY = 32  # which take about as long, as written, as a trace does
_WEIGHT_OF_CALLS = 8
TOO_FEW = "it has too few turns to repay its own kernel"


class LoopSite(Site):
    def __init__(self, key: str, source: Source) -> None:
        super().__init__(key, source)
        assert source.loop
        self._weight = TURNS_TO_REPAY if source.loop.has_loops else 1  # of a turn, in simple ones
        self._weight, self._credit = max(self._weight, _WEIGHT_OF_CALLS * source.loop.has_calls), 0
        # A call that is not fused for want of a variant would have other bits than the next.
        least = TURNS_TO_REPAY if source.may_have_own_bits else MIN_TURNS
        self._last_needed = (least - 1) // self._weight

    def run(self, turns: Any, *values: Any) -> Outcome:
        if type(turns) is Progress:
            return super().run(turns, *values)
        if type(turns) is range and turns[self._last_needed :]:
            return super().run(Progress(turns), *values)
        return ()

    def _trace(self, values: Sequence[Any]) -> Outcome | str:
        self._credit += self._weight * len(values[0].turns[:TURNS_TO_REPAY])
        if self._credit < TURNS_TO_REPAY and not self.source.may_have_own_bits:
            return TOO_FEW
        outcome = super()._trace(values)
        # After a first turn as written, the trace for the rest has been paid for too.
        self._credit = TURNS_TO_REPAY if isinstance(outcome, ForNow) else 0
        return outcome

    def _variant_for(self, values: Sequence[Any]) -> tuple[Variant, TracedGroup | None]:
        from .loops.tracer import trace

        return trace(self.source, values)

    def _decline(self, reason: str, values: Sequence[Any]) -> Outcome:
        if reason is NO_ARRAYS:
            if self.source.has_switch:
                self.turn_off()
            return ()
        self._has_seen_arrays = True
        progress = values[0]
        is_for_now = isinstance(reason, ForNow) or reason is RAISES
        self.left[reason] += len(progress.turns[: progress.patience if is_for_now else 1 << 62])
        return progress.as_written() if is_for_now else ()


def site_for(key: str, source: Source) -> Site:
    """Of a loop or a group. There is only ever one under a key."""
    return SITES.setdefault(key, (LoopSite if source.loop else Site)(key, source))
