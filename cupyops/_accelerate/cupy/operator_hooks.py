"""The hooks on `ndarray`'s operators.

They would reach the hook on ufuncs anyway, but this way is shorter. With a scalar on the right,
CuPy's goes round through NumPy, which takes longer than a small kernel.
"""

from collections.abc import Callable
from typing import Any

from ..._graph.table import ARITHMETIC, COMPARISONS, SPECIAL_POWERS
from .internals import SCALARS, Hook, Undo, cupy, ndarray, override
from .ufunc_hook import call_operator

Method = Callable[..., Any]
_PLAIN = {*map(id, SCALARS), id(ndarray)}  # by id, since a class may not be hashable


def _forward(ufunc: Any, own: Method) -> Method:
    def operator(self: Any, other: Any) -> Any:
        if type(self) is ndarray and id(type(other)) in _PLAIN:
            return call_operator(ufunc, (None, self, other))
        return own(self, other)

    return operator


def _reflected(ufunc: Any, own: Method) -> Method:
    def operator(self: Any, other: Any) -> Any:
        if type(self) is ndarray and id(type(other)) in _PLAIN:
            return call_operator(ufunc, (None, other, self))
        return own(self, other)

    return operator


def _in_place(ufunc: Any, own: Method) -> Method:
    def operator(self: Any, other: Any) -> Any:
        if type(self) is ndarray and id(type(other)) in _PLAIN:
            return call_operator(ufunc, (self, self, other))
        return own(self, other)

    return operator


def _power_operator() -> Method:
    own, power = ndarray.__pow__, cupy.power
    special = {
        kind: {y: getattr(cupy, name) for y, name in names.items()}
        for kind, names in SPECIAL_POWERS.items()
    }

    def operator(self: Any, other: Any, modulo: Any = None) -> Any:
        if type(self) is ndarray and id(type(other)) in _PLAIN:
            if not (type(other) in special and other in special[type(other)]):
                return call_operator(power, (None, self, other))
            if self.dtype.kind in "fc":  # any other may first be given another dtype
                return call_operator(special[type(other)][other], (None, self))
        return own(self, other, modulo)

    return operator


def hook_operators() -> Undo:
    methods = {"__pow__": _power_operator()}
    for row in (*ARITHMETIC, *COMPARISONS):
        forms = {"": _forward} | ({"r": _reflected, "i": _in_place} if row in ARITHMETIC else {})
        for prefix, form in forms.items():
            name = f"__{prefix}{row.stem}__"
            methods[name] = form(getattr(cupy, row.ufunc), getattr(ndarray, name))
    return override(methods)


def hooks() -> dict[str, Hook]:
    return {"ndarray's operators": hook_operators}
