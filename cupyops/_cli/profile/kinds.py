"""Sorts the calls that the hooks take into kinds, so that one call can be timed for each."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._core.layout import Layout
from ..._graph.table import FUNCTIONS

# A call takes the host about as long as a GPU takes to move so many bytes.
BYTES_TO_A_CALL = 16 << 20


class Sample(NamedTuple):
    """A call as the cache is given it, with a Layout for each array. `out` is the first operand."""

    is_ufunc: bool
    is_operator: bool
    options: tuple[Any, ...]
    operands: tuple[Any, ...]

    @property
    def reduces(self) -> bool:
        row = None if self.is_ufunc else FUNCTIONS[self.options[0]]
        return row is not None and row.rule in ("reduction", "dot")

    def roughly(self) -> "Sample":
        """What it shares with calls whose extents and strides are within a factor of two."""
        return self._replace(operands=tuple(map(_roughly, self.operands)))


def _roughly(operand: Any) -> Any:
    if not isinstance(operand, Layout):
        return type(operand)
    return operand.dtype, *map(int.bit_length, operand.shape + operand.strides)


@dataclass(eq=False)
class Kind:
    """A call's *work* is the bytes that it moves, and BYTES_TO_A_CALL."""

    sample: Sample
    work_of_sample: int
    work_taken: int = 0
    work_left: int = 0  # to CuPy, while a kernel compiled

    @property
    def work(self) -> int:
        return self.work_taken + self.work_left
