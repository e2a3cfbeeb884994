"""What a group does to its arrays, whatever their layouts and dtypes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import index
from typing import Any, Literal, NamedTuple

import numpy as np

NodeKind = Literal["input", "view", "part", "ufunc", "power", "convert", "reduce"]


class Node(NamedTuple):
    """Its `detail` is, by kind:

    input    its slot
    view     a method of NumPy's arrays or "moveaxis", and its frozen arguments or a Given
    part     "real", "imag" or "conj"
    ufunc    a Call
    power    nothing; it is cupyops.power
    convert  the dtype or None, the order, and the library whose conversion it is
    reduce   the function, the axes, the dtype, ddof and keepdims
    """

    kind: NodeKind
    arguments: tuple[int, ...]  # earlier nodes
    detail: Any = None


class Call(NamedTuple):
    ufunc: Any
    in_place: bool = False  # on its first argument
    exponent: float | None = None  # of the operator **, if CuPy treats that one apart


class Given(NamedTuple):
    """Arguments that change from call to call, and come among the call's options."""

    number: int


class Release(NamedTuple):
    """As written, the group frees an array that is `like` one node `before` it comes to another."""

    like: int
    before: int


@dataclass(eq=False)
class Recipe:
    """A call's operands are the store's target or the first result, the inputs, and the others."""

    nodes: tuple[Node, ...]
    results: tuple[int, ...]  # each becomes a new array
    store: tuple[int, int] | None  # a target and its value
    has_cupys_bits: bool  # so that it can run as written while its kernels compile
    releases: tuple[Release, ...]
    # For the report, from the last plan.
    kernels: int = 0
    written_bytes: int = 0
    cuts: list[str] = field(default_factory=list)


class Options(NamedTuple):
    """Of a group's call."""

    recipe: Recipe
    uses_cub: bool  # whether that is among CuPy's accelerators of routines
    device: int  # the current one
    given: tuple[Any, ...]  # by the number of each Given


def _is_integer(item: Any) -> bool:
    return type(item) is int or issubclass(type(item), np.integer)


def _is_basic_item(item: Any) -> bool:
    if type(item) is slice:
        return all(end is None or _is_integer(end) for end in (item.start, item.stop, item.step))
    return item is None or item is Ellipsis or _is_integer(item)


def is_basic_index(index: Any) -> bool:
    """Whether it gives a view. Any other gives a copy, a tuple inside a tuple included."""
    return all(map(_is_basic_item, index)) if type(index) is tuple else _is_basic_item(index)


def frozen(item: Any) -> Any:
    """A basic index or a method's axes, in a form that can be a key."""
    if item is None or item is Ellipsis:
        return item
    if type(item) is slice:
        return "slice", frozen(item.start), frozen(item.stop), frozen(item.step)
    if type(item) is tuple:
        return tuple(map(frozen, item))
    if not _is_integer(item):
        raise TypeError(f"{type(item).__name__} is not an integer")
    return index(item)


def thawed(item: Any) -> Any:
    if not isinstance(item, Sequence):
        return item
    return slice(*item[1:]) if item[:1] == ("slice",) else tuple(map(thawed, item))
