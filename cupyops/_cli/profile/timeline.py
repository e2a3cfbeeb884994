"""How long anything was going on, where several things may go on at once."""

_MAX_PENDING = 1 << 16


class Timeline:
    """The spans may come out of order, though not by tens of thousands."""

    def __init__(self) -> None:
        self._pending: list[tuple[float, float]] = []
        # Integers stay exact, where a float could not hold the nanoseconds since 1970.
        self._length: float = 0
        self._counted_until: float = 0

    def add(self, start: float, end: float) -> None:
        self._pending.append((start, end))
        if len(self._pending) >= _MAX_PENDING:
            self._count(_MAX_PENDING // 2)

    def _count(self, spans: int) -> None:
        """Of the earliest."""
        self._pending.sort()
        for start, end in self._pending[:spans]:
            self._length += max(end - max(start, self._counted_until), 0)
            self._counted_until = max(self._counted_until, end)
        del self._pending[:spans]

    def length(self) -> float:
        self._count(len(self._pending))
        return self._length
