"""A power's second derivatives, in terms of operations that can be differentiated again."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple


class Calculus(NamedTuple):
    """A framework's own forms of what the formulas need. None of them conjugates."""

    power: Callable[[Any, Any], Any]
    # (base, exponent) -> the slopes y x^(y-1) and x^y ln x
    slopes: Callable[[Any, Any], tuple[Any, Any]]
    log: Callable[[Any], Any]
    where: Callable[[Any, Any, Any], Any]

    def change_of_slopes(
        self, x: Any, y: Any, dx: Any, dy: Any, wanted: tuple[bool, bool]
    ) -> tuple[Any, Any]:
        """The Hessian times (dx, dy), in the `wanted` rows. None stands for zero.

        The Hessian is symmetric, so this serves the reverse mode too.
        """
        lower_by_base, lower_by_exponent = self.slopes(x, y - 1)

        def twice_by_base() -> Any:
            return self.where(y == 0, 0, y * lower_by_base)

        def mixed() -> Any:
            return self.power(x, y - 1) + y * lower_by_exponent

        def twice_by_exponent() -> Any:
            return self.slopes(x, y)[1] * self.log(self.where(x == 0, 1, x))

        shared: Callable[[], Any] = cache(mixed)  # both rows have it, and it launches a power
        rows = (twice_by_base, shared), (shared, twice_by_exponent)
        by_base, by_exponent = (
            total([entry() * d for entry, d in zip(row, (dx, dy)) if d is not None and is_wanted])
            for row, is_wanted in zip(rows, wanted)
        )
        return by_base, by_exponent


def total(terms: list[Any]) -> Any:
    """The sum of those that are not None; or None."""
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None
