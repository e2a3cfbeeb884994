"""Whether a call that the library could run just as well is worth a plan, or even a look.

A plan takes as long as dozens of small calls, and finding that there is none takes as long as
three. So a program must not pay either for each of many layouts that no family serves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod
from time import monotonic
from typing import Any

from .._core import device
from .._core.layout import Layout
from .._schedule.plan import NotYetError

SMALL_BYTES = device.SMALL_BYTES  # tests lower this one, to have calls of every size taken
# The library would have to load or compile a kernel of its own for a call that is left. So a small
# one is planned at once, until a family has had so many plans; and then after so many calls.
PLANS_ON_TRUST, SMALL_CALLS_LEFT = 16, 2
CALLS_IN_A_PAUSE = 512
PLANS_TO_A_TRACE = 4  # which take about as long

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

    def take(self, count: int = 1) -> None:
        self.full_at = max(self.full_at, monotonic()) + count / self.a_second


# Each keeps its work to about a fiftieth of a long program's time.
plans, misses = TokenBucket(256, 50), TokenBucket(2048, 1000)
paused_calls = 0  # small ones that the hooks are yet to leave, with no look in the cache


def admit(operands: Sequence[Any], is_awaited: bool) -> None:
    """Raises, if this call is to be left. The operands are as a Spec has them.

    A small call is planned only if it `is_awaited`: it has repeated, or is among a family's first.
    """
    global paused_calls
    if misses.is_empty():
        paused_calls = CALLS_IN_A_PAUSE
    else:
        misses.take()
    if plans.is_empty():
        raise NotYetError(TOO_MANY)
    arrays = [x for x in operands if isinstance(x, Layout)]
    size = prod(map(max, zip_longest(*[reversed(x.shape) for x in arrays], fillvalue=1)))
    if not is_awaited and size * arrays[0].dtype.itemsize < SMALL_BYTES:
        raise NotYetError(NOT_REPEATED)
    plans.take()


def admits_trace() -> bool:
    """A trace counts as several plans."""
    if plans.is_empty():
        return False
    plans.take(PLANS_TO_A_TRACE)
    return True


def pauses(arguments: Sequence[Any], array_type: type[Any]) -> bool:
    """During a pause, whether to leave this call. It is quick, and so ignores broadcasting."""
    global paused_calls
    for x in arguments:
        if type(x) is array_type and x.nbytes >= SMALL_BYTES:
            return False
    paused_calls -= 1
    return True


def refill() -> None:
    """As some seconds without a new layout would."""
    global paused_calls
    plans.full_at = misses.full_at = paused_calls = 0
