"""What a profile has measured, and what is estimated from that."""

from typing import NamedTuple

from .attribution import NOT_OURS, Totals


class Times(NamedTuple):
    """In seconds, without the profiler's own."""

    wall: float
    working: float  # from the first launch to the last, without compiling
    compiling: float  # that the program waited for
    gpu: float  # in which any stream was busy
    delay_to_a_launch: float = 0  # that the profiler could not time as it ran

    @property
    def host_sets_the_pace(self) -> bool:
        return self.gpu < self.working / 2

    @property
    def before_and_after(self) -> float:
        """Such as imports, and reading files."""
        return max(self.wall - self.working - self.compiling, 0)


class Profile(NamedTuple):
    totals: Totals
    times: Times

    def seconds_never_ours(self) -> float:
        """Streams may have run side by side."""
        own = (seconds for origin, (seconds, _) in self.totals.items() if origin.fate == NOT_OURS)
        return min(sum(own), self.times.gpu)


class Estimate(NamedTuple):
    """Of the seconds from the first launch to the last, once every kernel is compiled."""

    stock: float
    accelerated: float
    fused: float
