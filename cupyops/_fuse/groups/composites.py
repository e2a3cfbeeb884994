"""Adds the calls whose inputs are not simply their leading arguments."""

from collections.abc import Sequence
from math import inf
from typing import Any

from ..._accelerate.cupy.internals import is_scalar
from ..._graph.table import Function
from .arguments import Arguments, Bound, checked
from .arrays import Array, Arrays, DeclinedError, ListItems, Selected
from .facts import Facts
from .program import Host, Program
from .writes import UNKNOWN_LENGTH

# What leaves each reduction's result as it is. An extreme has none.
_NEUTRAL = {
    **dict.fromkeys(("sum", "nansum", "any", "count_nonzero", "norm"), 0),
    **dict.fromkeys(("prod", "nanprod", "all"), 1),
}
MAY_BE_EMPTY = "only the GPU knows whether the mask picks nothing, for which CuPy raises an error"
# The weights of the elements at either end, in a gradient of the second order.
_END_WEIGHTS = -1.5, 2.0, -0.5, 0.5, -2.0, 1.5


class Composites:
    def __init__(self, program: Program, arrays: Arrays, facts: Facts) -> None:
        self._program, self._arrays, self._facts = program, arrays, facts
        self._arguments = Arguments(program, arrays)

    def reduced(self, row: Function, selected: Selected, bound: Bound) -> Array:
        axes, dtype, ddof, keepdims = bound.options
        if axes not in (None, (0,), (-1,)) or ddof or keepdims or bound.out:
            raise DeclinedError(UNKNOWN_LENGTH)
        operands: list[Array | Host] = [
            selected.whole,
            selected.mask,
            self._program.constant(_NEUTRAL.get(row.name, 0)),
        ]
        if row.name in ("mean", "var", "std") and dtype is None:
            return self._arrays.new("mean by a mask", operands, (row.name,))
        if row.name not in _NEUTRAL:
            raise DeclinedError(MAY_BE_EMPTY if dtype is None else UNKNOWN_LENGTH)
        filled = self._arrays.new("fill outside a mask", operands)
        return self._arrays.new(row.name, [filled], (None, dtype, 0, False))

    def clipped(self, arguments: Sequence[Any], keywords: Any, is_method: bool) -> Array:
        """Either bound may be None, and a method's may be left out."""
        names = ("min", "max") if is_method else ("a_min", "a_max")
        array, *given = arguments
        bounds = dict(zip(names, given)) | keywords
        is_whole = len(bounds) == len(given) + len(keywords) and (is_method or len(bounds) == 2)
        if not (is_whole and bounds.keys() <= {*names} and isinstance(array, Array)):
            raise DeclinedError("clip has arguments that cannot be fused")
        low, high = (bounds.get(name) for name in names)
        low, high = (None if isinstance(x, Host) and x.value is None else x for x in (low, high))
        name = "clip on one side" if low is None or high is None else "clip"
        sides = [
            self._program.constant(y) if x is None else x for x, y in ((low, -inf), (high, inf))
        ]
        return self._arrays.new(name, checked([array, *sides]))

    def gradient(self, row: Function, arguments: Sequence[Any], keywords: Any) -> Any:
        (f, *spacings), program = arguments, self._program
        axes, order = self._arguments.bind(row, [f], keywords).options
        if axes is None and (rank := self._facts.rank(f)):
            axes = tuple(range(rank))
        axes = (axes,) if type(axes) is int else axes
        are_numbers = all(isinstance(x, Host) and is_scalar(x.value) for x in spacings)
        # With mixed signs, two axes may be the same one, which CuPy refuses.
        are_distinct = axes and len({*axes}) == len(axes) and (min(axes) < 0) == (max(axes) < 0)
        if not (
            are_distinct and are_numbers and order in (1, 2) and len(spacings) in (0, 1, len(axes))
        ):
            raise DeclinedError("gradient has arguments that cannot be fused")
        spacings = spacings if spacings[1:] else (spacings or [program.constant(1.0)]) * len(axes)
        results = []
        for axis, spacing in zip(axes, spacings):
            ends = [f"{weight} / {spacing.code}" for weight in _END_WEIGHTS if order == 2]
            codes = [f"2.0 * {spacing.code}", *(ends or [spacing.code])]
            scalars = [program.compute_from(code, spacing) for code in codes]
            results.append(self._arrays.new(row.name, checked([f, *scalars]), (axis, order)))
        return ListItems(results) if results[1:] else results[0]
