"""The one cache, of whatever follows from a call's options and layouts.

Every key is ``(prepare, options, *descriptions)``: a function, its options, and what it needs to
know of each operand. Whatever else a plan depends on, such as an overlap, is one more description.
"""

import random
from collections.abc import Hashable
from threading import RLock
from typing import Any, TypeVar

MAX_ENTRIES = 24_000
T = TypeVar("T")

# Read it directly, with no lock. Keys that are equal must mean the same call, so the public
# functions turn each argument into its one normal form first.
entries: dict[Hashable, Any] = {}
_keys: list[Hashable] = []
_lock = RLock()  # a signal handler or a finaliser may come in while it is held
_random = random.Random(0)


def remember(key: Hashable, entry: T) -> T:
    """When full it forgets at random. Forgetting the oldest would lose all of a longer cycle."""
    with _lock:
        if key not in entries:
            if len(_keys) < MAX_ENTRIES:
                _keys.append(key)
            else:
                place = _random.randrange(len(_keys))
                forgotten, _keys[place] = _keys[place], key
                entries.pop(forgotten, None)
        entries[key] = entry
    return entry


def clear() -> None:
    with _lock:
        entries.clear()
        _keys.clear()
