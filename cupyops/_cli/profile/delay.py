"""How much the profiler itself holds the program up."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

_BATCHES, _BATCH_CALLS = 5, 100


@dataclass
class Delay:
    seconds: float = 0  # that its own Python has timed

    def rest_of(self, call: Callable[[], object]) -> float:
        """A call's seconds without those. They include the rest of the profiler's, if it is on."""

        def batch() -> float:
            start = perf_counter() - self.seconds
            for _ in range(_BATCH_CALLS):
                call()
            return (perf_counter() - self.seconds - start) / _BATCH_CALLS

        return min(batch() for _ in range(_BATCHES))
