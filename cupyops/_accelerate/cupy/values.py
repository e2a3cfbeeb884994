"""What the rules of CuPy's functions take and give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from ..._core.dtypes import DType, Kind
from ..._core.layout import Layout
from ..._core.rules import promotion
from ..._graph import typed
from ..._graph.node import Node
from ..._graph.table import Function
from ..._graph.typed import Scalar
from ..._schedule.plan import FallbackError
from ..refusals import UNUSUAL, require, truncates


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


def converted(value: Any, dtype: DType) -> np.ndarray:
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


def _converted_beyond_doubt(value: Any, dtype: DType) -> np.ndarray:
    """To fill an array, CuPy may convert on the host or the GPU, or clear the memory instead."""
    element = converted(value, dtype)
    if dtype.kind not in "biu":
        stored, smallest = complex(element), _SMALLEST_NORMAL[dtype.char]
        has_odd_zero = not stored and any(element.tobytes())
        is_subnormal = 0 < abs(stored.real) < smallest or 0 < abs(stored.imag) < smallest
        may_round_twice = dtype.itemsize == 2 or isinstance(value, int | np.integer)
        if has_odd_zero or is_subnormal or (may_round_twice and stored != value):
            raise FallbackError(UNUSUAL)
    return element


_FLOATS = {x.char: ml_dtypes.finfo(x) for x in map(np.dtype, [*"efdFD", "bfloat16"])}
_LARGEST = {char: float(facts.max) for char, facts in _FLOATS.items()}
_SMALLEST_NORMAL = {char: float(facts.smallest_normal) for char, facts in _FLOATS.items()}


@dataclass
class Context:
    """What the calls of one graph share."""

    uses_cub: bool  # whether that is among CuPy's accelerators of routines
    scalars: list[Scalar] = field(default_factory=list)
    has_library_bits: bool = True  # so far

    def _scalar(self, number: Number, dtype: DType, rule: Any) -> Node:
        if (scalar := Scalar(*number, dtype, rule)) not in self.scalars:
            require(all(x.slot != number.slot for x in self.scalars))
            self.scalars.append(scalar)
        return typed.scalar(scalar)

    def filler(self, number: Number, dtype: DType, is_fill: bool = False) -> Node:
        """To be written to arrays. Unless this `is_fill` itself, CuPy has several ways to do so."""
        kind = np.dtype(number.kind)
        require(not (truncates(kind, dtype) or promotion.loses_imaginary(kind, dtype)))
        return self._scalar(number, dtype, converted if is_fill else _converted_beyond_doubt)

    def nodes(self, arguments: Sequence[Value | Number], dtypes: Sequence[DType]) -> list[Node]:
        """The host converts each scalar to its dtype."""
        pairs = zip(arguments, dtypes)
        return [x.node if type(x) is Value else self._scalar(x, t, converted) for x, t in pairs]  # type: ignore[arg-type]


class Application(NamedTuple):
    """One call, with its arguments worked out."""

    context: Context
    row: Function
    options: tuple[Any, ...]
    inputs: Sequence[Any]
    outs: Sequence[Value | None] = ()


# It gives a Value, or a tuple of several. It raises wherever CuPy would, and the call is then left.
Rule: TypeAlias = Callable[[Application], Any]
