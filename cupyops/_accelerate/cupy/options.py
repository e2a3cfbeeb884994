"""A call's options in their normal forms, so that options which are equal mean the same call."""

from collections.abc import Callable, Sequence
from operator import index
from typing import Any

import numpy as np

from ..._core.dtypes import DType
from ..._graph.table import Function
from ..._schedule.plan import FallbackError
from ..refusals import UNUSUAL
from .internals import cupy

_TRUTHS = bool, np.bool_, int


def _is_integer(item: Any) -> bool:
    return type(item) is int or issubclass(type(item), np.integer)


def as_integers(given: Any) -> tuple[int, ...] | None:
    items = given if type(given) in (list, tuple) else (given,)
    return tuple(map(int, items)) if all(map(_is_integer, items)) else None


def as_dtype(given: Any) -> DType | None:
    try:
        return None if given is None else np.dtype(given)
    except (TypeError, ValueError) as error:
        raise FallbackError(UNUSUAL) from error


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


def _as_whole(number: Any) -> int | None:
    """The array API passes ``ddof=0.0``."""
    is_whole = _is_integer(number) or (isinstance(number, float) and number.is_integer())
    return int(number) if is_whole else None


def _of_reduction(axis: Any, dtype: Any, ddof: Any, keepdims: Any) -> tuple[Any, ...]:
    axes = None if axis is None else (axis,) if type(axis) is int else as_integers(axis)
    ddof = ddof if type(ddof) is int else _as_whole(ddof)
    usual = ddof is not None and (keepdims is None or type(keepdims) in _TRUTHS)
    if not usual or (axis is not None and (not axes or type(axis) is list)):
        raise FallbackError(UNUSUAL)
    return axes, None if dtype is None else as_dtype(dtype), ddof, bool(keepdims)


def _one_of(word: Any, *allowed: str) -> str:
    if not (type(word) is str and word in allowed):
        raise FallbackError(UNUSUAL)
    return word


def _of_astype(dtype: Any, order: Any, copy: Any) -> tuple[Any, ...]:
    if type(copy) is not bool:
        raise FallbackError(UNUSUAL)
    return as_dtype(float if dtype is None else dtype), _one_of(order, "K", "C", "F"), copy


def by_name(ufunc: Any) -> Any:
    """A name is plain data. A ufunc that has none in `cupy` stands for itself."""
    name = ufunc.name.removeprefix("cupy_")
    return name if vars(cupy).get(name) is ufunc else ufunc


def _of_creation(shape: Any, dtype: Any, order: Any) -> tuple[Any, ...]:
    orders = "CFK" if shape is None else "CF"
    return frozen(shape), as_dtype(dtype), _one_of(order, *orders)


def _of_pad(widths: Any, mode: Any) -> tuple[Any, ...]:
    return frozen(widths), _one_of(mode, "constant", "edge", "wrap", "reflect", "symmetric")


_BY_RULE: dict[str, Callable[..., tuple[Any, ...]]] = {
    "reduction": _of_reduction,
    "ufunc": lambda ufunc, dtype, casting: (by_name(ufunc), as_dtype(dtype), casting),
    "astype": _of_astype,
    "asarray": lambda dtype: (as_dtype(dtype),),
    "create": _of_creation,
    "pad": _of_pad,
    "copy": lambda order: (_one_of(order, "K", "C", "F"),),
    "own_transpose": lambda axes, dtype: (frozen(axes), as_dtype(dtype)),
}


def bind(row: Function, arguments: Sequence[Any], keywords: Any) -> tuple[Any, tuple[Any, ...]]:
    """`out` and the options, from the arguments that follow a call's inputs."""
    try:
        out, options = row.signature(*arguments, **keywords)
        normal = _BY_RULE.get(row.rule)
        return out, normal(*options) if normal else frozen(options)
    except TypeError as error:
        raise FallbackError(UNUSUAL) from error
