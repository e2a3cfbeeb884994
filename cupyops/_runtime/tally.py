"""Counts the calls that the hooks take, and those that they leave."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

TAKEN = ""  # in place of a reason for leaving a call


class Tally:
    def __init__(self) -> None:
        self.calls = self.bytes = 0


# By library, operation and reason, since the process began.
_tallies: dict[tuple[str, str, str], Tally] = {}


def tally(library: str, operation: str, reason: str) -> Tally:
    key = library, operation, reason
    return _tallies.get(key) or _tallies.setdefault(key, Tally())


def count(library: str, operation: str, reason: str, size: int) -> None:
    own = tally(library, operation, reason)
    own.calls += 1
    own.bytes += size


Totals = dict[tuple[str, str, str], tuple[int, int]]
# For the calls that compiled code leaves, and counts itself.
counted_elsewhere: set[Callable[[], Totals]] = set()


def totals() -> Totals:
    found = {key: (own.calls, own.bytes) for key, own in _tallies.copy().items()}
    for counter in counted_elsewhere.copy():
        for key, (calls, size) in counter().items():
            own_calls, own_size = found.get(key, (0, 0))
            found[key] = own_calls + calls, own_size + size
    return found


class Row(NamedTuple):
    library: str
    operation: str
    reason: str
    calls: int
    bytes: int


@dataclass(frozen=True)
class Report:
    """`accelerate` documents the fields, which are public."""

    taken: tuple[Row, ...]
    left: tuple[Row, ...]

    def __str__(self) -> str:
        if not self.taken + self.left:
            return "cupyops saw no call that it could take"
        rows = self.taken + self.left
        width = max(14, *(len(f"{row.library} {row.operation}") for row in rows))
        lines = [f"{'cupyops':<{width}}{'calls':>10}{'MB written':>14}"]
        for row in rows:
            fate = f"left: {row.reason}" if row.reason else "taken"
            name = f"{row.library} {row.operation}"
            lines.append(f"{name:<{width}}{row.calls:>10,}{row.bytes / 1e6:>14,.1f}  {fate}")
        return "\n".join(lines)


def report_between(start: Totals, end: Totals, libraries: set[str]) -> Report:
    rows = [
        Row(*key, calls - start.get(key, (0, 0))[0], size - start.get(key, (0, 0))[1])
        for key, (calls, size) in end.items()
        if key[0] in libraries
    ]
    rows = sorted((row for row in rows if row.calls), key=lambda row: -row.bytes)
    return Report(tuple(r for r in rows if not r.reason), tuple(r for r in rows if r.reason))
