"""What the rules of CuPy's functions take and give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from ..._core.dtypes import DType, Kind
from ..._core.layout import Layout
from ..._graph import typed
from ..._graph.node import Node
from ..._graph.table import Function
from ..._graph.typed import Scalar
from ..._schedule.plan import FallbackError
from ..refusals import UNUSUAL


class Value(NamedTuple):
    """An array that a call reads or makes."""

    node: Node  # in the typed graph
    layout: Layout  # that it would have if the calls ran as written
    has_known_strides: bool = True


class Number(NamedTuple):
    """A scalar operand, whose dtype depends on the call that takes it."""

    slot: int
    kind: Kind


def described(argument: Value | Number) -> Layout | Kind:
    return argument.layout if isinstance(argument, Value) else argument.kind


def _converted(value: Any, dtype: DType) -> np.ndarray:
    """It converts a scalar as CuPy does. Where CuPy would raise or warn, CuPy gets the call."""
    element = np.empty((), dtype)
    try:
        picks_another_loop = type(value) is int and not -(2**63) <= value < 2**63
        if picks_another_loop or _LARGEST.get(dtype.char, inf) < abs(complex(value)) < inf:
            raise OverflowError
        element[()] = value
    except (OverflowError, ValueError) as error:
        raise FallbackError(UNUSUAL) from error
    return element


_LARGEST = {x.char: float(ml_dtypes.finfo(x).max) for x in map(np.dtype, [*"efdFD", "bfloat16"])}


@dataclass
class Context:
    """What the calls of one graph share."""

    uses_cub: bool  # whether that is among CuPy's accelerators of routines
    scalars: list[Scalar] = field(default_factory=list)
    has_library_bits: bool = True  # so far

    def nodes(self, arguments: Sequence[Value | Number], dtypes: Sequence[DType]) -> list[Node]:
        """The host converts each scalar to its dtype."""
        nodes = []
        for argument, dtype in zip(arguments, dtypes):
            if isinstance(argument, Number):
                self.scalars.append(Scalar(*argument, dtype, _converted))
            nodes.append(
                argument.node if isinstance(argument, Value) else typed.scalar(self.scalars[-1])
            )
        return nodes


class Application(NamedTuple):
    """One call, with its arguments worked out."""

    context: Context
    row: Function
    options: tuple[Any, ...]
    inputs: Sequence[Any]
    outs: Sequence[Value | None] = ()


# It gives a Value, or a tuple of several. It raises wherever CuPy would, and the call is then left.
Rule: TypeAlias = Callable[[Application], Any]
