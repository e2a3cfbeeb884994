"""Whether a call that the library could run just as well is worth a plan, or even a look.

A plan takes as long as dozens of small calls, and finding that there is none takes as long as
three. So a program whose layouts never repeat must not pay either for each.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from time import monotonic

from .._core import device
from .._schedule.plan import RESULT, NotYetError, Spec
from . import cache

SMALL_BYTES = device.SMALL_BYTES  # tests lower this one, to have calls of every size taken
SMALL_CALLS_LEFT = 2  # before one is planned
CALLS_IN_A_PAUSE = 512

NOT_REPEATED = "under 1 MiB, and its shapes had not yet repeated"
TOO_MANY = "too many new layouts came at once"
PAUSED = "under 1 MiB, while small shapes kept changing"


@dataclass
class TokenBucket:
    at_once: int
    a_second: int
    full_at: float = 0.0  # the time when it will be full again

    def is_empty(self) -> bool:
        return (self.full_at - monotonic()) * self.a_second >= self.at_once

    def take(self) -> None:
        self.full_at = max(self.full_at, monotonic()) + 1 / self.a_second


# Each keeps its work to about a fiftieth of a long program's time.
plans, misses = TokenBucket(256, 50), TokenBucket(2048, 1000)
paused_calls = 0  # small ones that the hooks are yet to leave, with no look in the cache


def count_miss() -> None:
    """Of the cache, by a call that the library could have run."""
    global paused_calls
    if misses.is_empty():
        paused_calls = CALLS_IN_A_PAUSE
    else:
        misses.take()


def admit(kind_of_call: Hashable, size: int) -> None:
    """Raises, if this call is to be left."""
    count_miss()
    if plans.is_empty():
        raise NotYetError(TOO_MANY)
    if size < SMALL_BYTES:
        key = admit, kind_of_call
        if cache.remember(key, cache.entries.get(key, 0) + 1) <= SMALL_CALLS_LEFT:
            raise NotYetError(NOT_REPEATED)
    plans.take()


def admit_overlap(spec: Spec) -> None:
    """The same, while preparing: each distance between overlapping arrays needs its own plan."""
    if any(spec.distances.values()):
        kind_of_call = spec.options, spec.operands, *spec.distances.items()
        admit(kind_of_call, spec.operands[RESULT].distinct_bytes)


def refill() -> None:
    """As some seconds without a new layout would."""
    global paused_calls
    plans.full_at = misses.full_at = paused_calls = 0
