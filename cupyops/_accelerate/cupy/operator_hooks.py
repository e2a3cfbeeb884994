"""The hooks on `ndarray`'s operators.

They would reach the hook on ufuncs anyway, but this way is shorter. With a scalar on the right,
CuPy's goes round through NumPy, which takes longer than a small kernel.
"""

from collections.abc import Callable
from typing import Any

from .internals import SCALARS, Undo, cupy, ndarray, override
from .ufunc_hook import call_ufunc

Operator = Callable[..., Any]

# By the stem of a special method's name, the ufunc's.
ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "true_divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_PLAIN = {*map(id, SCALARS), id(ndarray)}  # by id, since a class may not be hashable


def _forward(ufunc: Any, own: Operator) -> Operator:
    def operator(self: Any, other: Any) -> Any:
        if type(self) is ndarray and id(type(other)) in _PLAIN:
            return call_ufunc(ufunc, self, other)
        return own(self, other)

    return operator


def _reflected(ufunc: Any, own: Operator) -> Operator:
    def operator(self: Any, other: Any) -> Any:
        if type(self) is ndarray and id(type(other)) in _PLAIN:
            return call_ufunc(ufunc, other, self)
        return own(self, other)

    return operator


def _in_place(ufunc: Any, own: Operator) -> Operator:
    def operator(self: Any, other: Any) -> Any:
        if type(self) is ndarray and id(type(other)) in _PLAIN:
            return call_ufunc(ufunc, self, other, self)
        return own(self, other)

    return operator


def _keeps_its_own_kernel(base: Any, exponent: Any) -> bool:
    """CuPy has one for four exponents. Where that is a real power, it must have our bits."""
    if type(exponent) is int:
        return exponent == 2 and base.dtype.kind not in "fV"
    if type(exponent) is float and exponent in (2, -1):
        return base.dtype.kind in "cV"  # it widens bfloat16 for these
    return type(exponent) is float and exponent == 0.5


def _power_operator() -> Operator:
    own, power = ndarray.__pow__, cupy.power

    def operator(self: Any, other: Any, modulo: Any = None) -> Any:
        plain = type(self) is ndarray and id(type(other)) in _PLAIN
        if plain and not _keeps_its_own_kernel(self, other):
            return call_ufunc(power, self, other)
        return own(self, other, modulo)

    return operator


def hook_operators() -> Undo:
    operators = {"__pow__": _power_operator()}
    for stem, ufunc in (ARITHMETIC | COMPARISONS).items():
        forms = {"": _forward} | ({"r": _reflected, "i": _in_place} if stem in ARITHMETIC else {})
        for prefix, form in forms.items():
            name = f"__{prefix}{stem}__"
            operators[name] = form(getattr(cupy, ufunc), getattr(ndarray, name))
    return override(operators)


HOOKS = {"ndarray's operators": hook_operators}
