"""Whether a call that the library could run just as well is worth a plan.

A plan takes as long as dozens of small calls, so a program whose layouts never repeat must not get
one for each.
"""

from collections.abc import Hashable
from time import monotonic

from .._core import device
from .._ops.plan import NotYetError
from .._runtime import cache

SMALL_BYTES = device.SMALL_BYTES  # tests lower this one, to have calls of every size taken
SMALL_CALLS_LEFT = 2  # before one is planned
# A token bucket, which keeps planning to about a fiftieth of a long program's time.
PLANS_AT_ONCE, PLANS_A_SECOND = 256, 50

NOT_REPEATED = "under 1 MiB, and its shapes had not yet repeated"
TOO_MANY = "too many new layouts came at once"

_full_at = 0.0  # the time when the bucket will be full again


def admit(kind_of_call: Hashable, size: int) -> None:
    """Raises, if this call is to be left."""
    global _full_at
    now = monotonic()
    if (_full_at - now) * PLANS_A_SECOND >= PLANS_AT_ONCE:
        raise NotYetError(TOO_MANY)
    if size < SMALL_BYTES:
        key = admit, kind_of_call
        if cache.remember(key, cache.entries.get(key, 0) + 1) <= SMALL_CALLS_LEFT:
            raise NotYetError(NOT_REPEATED)
    _full_at = max(_full_at, now) + 1 / PLANS_A_SECOND


def refill() -> None:
    """As some seconds without a plan would."""
    global _full_at
    _full_at = 0.0
