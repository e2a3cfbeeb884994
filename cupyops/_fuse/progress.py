"""How far one run of a loop has got."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .protocol import Outcome

MIN_TURNS = 4  # fewer are sooner launched one by one


@dataclass(slots=True)
class Progress:
    """The turns that are left of one run of a loop."""

    turns: range
    patience: int = 1  # the turns to run as written, if the next cannot be fused
    microseconds: float = 0  # this and the mark make it a Pace
    mark: Any = None

    def __iter__(self) -> Iterator[int]:
        return iter(self.turns)

    def after_fusing(self, count: int) -> "Progress | None":
        rest, patience = self.turns[count:], 1 if count >= MIN_TURNS else self.patience
        return Progress(rest, patience, self.microseconds, self.mark) if rest else None

    def as_written(self) -> Outcome:
        """A loop in which no turn can be fused is soon asked about only seldom."""
        now, rest = self.turns[: self.patience], self.turns[self.patience :]
        return ((now, Progress(rest, 2 * self.patience) if rest else None, ()),)
