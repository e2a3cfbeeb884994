"""How much the profiler itself holds the program up.

A host that shares its cores changes speed by half from one moment to the next. So what is timed
after the program is measured in *yardsticks*: the time of a fixed piece of Python, just then.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from time import perf_counter

_BATCHES, _BATCH_CALLS = 25, 20
_DELAYS_TO_A_YARDSTICK = 64


def _yardstick() -> float:
    """In seconds. It is the quicker of two, since the first may have to fill the caches."""

    def once() -> float:
        start = perf_counter()
        [str(number).partition("1") for number in range(50)]
        return perf_counter() - start

    return min(once(), once())


@dataclass
class Delay:
    seconds: float = 0  # that its own Python has timed
    _count: int = 0
    _yardsticks: int = 0
    _yardstick_seconds: float = 0

    def add_since(self, start: float) -> None:
        if self._count % _DELAYS_TO_A_YARDSTICK == 0:
            self._yardstick_seconds += _yardstick()
            self._yardsticks += 1
        self._count += 1
        self.seconds += perf_counter() - start

    def mean_yardstick(self) -> float:
        """In seconds, over the program so far."""
        return self._yardstick_seconds / max(self._yardsticks, 1)

    def rest_of(self, call: Callable[[], object]) -> float:
        """A call's yardsticks, without the timed delay. They have the rest, if there is any."""

        def batch() -> float:
            start = perf_counter() - self.seconds
            for _ in range(_BATCH_CALLS):
                call()
            return (perf_counter() - self.seconds - start) / _BATCH_CALLS / _yardstick()

        return median(batch() for _ in range(_BATCHES))
