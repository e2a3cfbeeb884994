"""The hooks on `ndarray`'s operators.

CuPy sends an operator with a scalar round through NumPy, which takes longer than a small kernel.
The others reach their ufunc directly, and so need no hook.
"""

from collections.abc import Callable
from typing import Any

from .internals import SCALARS, Undo, cupy, ndarray
from .ufunc_hook import call_ufunc

OPERATORS = {
    "__add__": "add",
    "__sub__": "subtract",
    "__mul__": "multiply",
    "__truediv__": "true_divide",
    "__floordiv__": "floor_divide",
    "__mod__": "remainder",
    "__lshift__": "left_shift",
    "__rshift__": "right_shift",
    "__and__": "bitwise_and",
    "__or__": "bitwise_or",
    "__xor__": "bitwise_xor",
    "__lt__": "less",
    "__le__": "less_equal",
    "__eq__": "equal",
    "__ne__": "not_equal",
    "__gt__": "greater",
    "__ge__": "greater_equal",
}
_PLAIN = SCALARS | {ndarray}


def _operator(name: str, ufunc: Any) -> Callable[..., Any]:
    own = getattr(ndarray, name)

    def operator(self: Any, other: Any) -> Any:
        if type(self) is ndarray and type(other) in _PLAIN:
            return call_ufunc(ufunc, self, other)
        return own(self, other)

    return operator


def _keeps_its_own_kernel(base: Any, exponent: Any) -> bool:
    """CuPy has one for four exponents. Where that is a real power, it must have our bits."""
    if type(exponent) is int:
        return exponent == 2 and base.dtype.kind not in "fV"
    if type(exponent) is float and exponent in (2, -1):
        return base.dtype.kind in "cV"  # it widens bfloat16 for these
    return type(exponent) is float and exponent == 0.5


def _power_operator() -> Callable[..., Any]:
    own, power = ndarray.__pow__, cupy.power

    def operator(self: Any, other: Any, modulo: Any = None) -> Any:
        if type(self) is ndarray and type(other) in _PLAIN:  # noqa: SIM102
            if not _keeps_its_own_kernel(self, other):
                return call_ufunc(power, self, other)
        return own(self, other, modulo)

    return operator


def hook_operators() -> Undo:
    operators = {name: _operator(name, getattr(cupy, ufunc)) for name, ufunc in OPERATORS.items()}
    operators["__pow__"] = _power_operator()
    if operators.keys() & vars(ndarray):
        raise RuntimeError("the operators have been replaced already")
    for name, operator in operators.items():
        setattr(ndarray, name, operator)

    def undo() -> None:
        for name in operators:
            delattr(ndarray, name)  # its base class has CuPy's

    return undo
