"""The functions and methods that a group may call on its arrays."""

import inspect
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from ..._accelerate.cupy.internals import cupy, is_scalar
from ..._accelerate.cupy.reductions import is_exact
from ..source.syntax import REDUCTIONS, VIEWS
from .arrays import Array, Arrays, DeclinedError
from .program import Host, Program
from .recipe import Call, frozen

Operand: TypeAlias = Array | Host
_NAMES = {*REDUCTIONS, *VIEWS, "where", "clip"}
_METHODS = {
    *("sum", "prod", "mean", "var", "std", "max", "min", "ptp", "argmax", "argmin", "any", "all"),
    *("astype", "copy", "clip", "conj", "conjugate", "transpose", "swapaxes"),
}


def _ours(name: str) -> Any:
    """If the program has it, it has been loaded."""
    return vars(sys.modules["cupyops"]).get(name, NotImplemented)


def _library_of(function: Any) -> str:
    """The one that it was written in. A program may have put it in another's place."""
    if type(function) is type(np.empty_like):  # only NumPy makes such dispatchers
        return "numpy"
    module = function.__globals__.get("__name__", "") if type(function) is FunctionType else ""
    return str(module).partition(".")[0]


def name_of(function: Any) -> str:
    """Among those that are no ufuncs; or nothing."""
    for name in ("power", "transpose"):
        if function is _ours(name):
            return f"cupyops_{name}"
    if _library_of(function) not in ("numpy", "cupy"):
        return ""
    name = function.__name__
    homes = (np.linalg, cupy.linalg) if name == "norm" else (np, cupy)
    known = name in _NAMES and any(function is getattr(home, name) for home in homes)
    return {"amax": "max", "amin": "min"}.get(name, name) if known else ""


def ufunc_of(function: Any) -> Any:
    """CuPy's own; or None."""
    if function is abs:
        return cupy.absolute
    name = function.__name__ if type(function) is np.ufunc else ""
    own = getattr(cupy, name, None) if name and function is getattr(np, name, None) else function
    return own if type(own) is cupy.ufunc else None


class Functions:
    """Its public methods take the arguments that can be fused, as CuPy's own would."""

    def __init__(self, program: Program, arrays: Arrays) -> None:
        self._program, self._arrays = program, arrays
        self.has_cupys_bits = True

    def call(self, name: str, is_method: bool, arguments: Sequence[Any], keywords: Any) -> Array:
        if is_method and name not in _METHODS:
            raise DeclinedError(f"arrays have no method {name} that can be fused")
        handler: Callable[..., Array] = getattr(self, name, self._reduction)
        if name in REDUCTIONS:
            arguments = name, *arguments
        elif name == "transpose" and not is_method:
            handler = self._transpose_function
        try:
            inspect.signature(handler).bind(*arguments, **keywords)
        except TypeError:
            raise DeclinedError(f"{name} has arguments that cannot be fused") from None
        return handler(*arguments, **keywords)

    def _operands(self, *given: Any) -> Sequence[Operand]:
        for x in given:
            if not (isinstance(x, Array) or (isinstance(x, Host) and is_scalar(x.value))):
                kind = type(x.value if isinstance(x, Host) else ())
                raise DeclinedError(f"an operand is a {kind.__module__}.{kind.__qualname__}")
        return given

    def _array(self, given: Any) -> Array:
        if not isinstance(given, Array):
            raise DeclinedError("a function that needs an array was given none")
        return given

    def _fixed(self, given: Any, default: Any = None) -> Any:
        """An argument whose value is part of the recipe."""
        if given is None:
            return default
        if not isinstance(given, Host):
            raise DeclinedError("an array stands where a plain value is needed")
        if type(given.value) in (bool, int, float, str):
            return self._program.equal(given)
        if type(given.value) is tuple or isinstance(given.value, np.integer):
            own = frozen(given.value)
            return (
                own
                if given.is_constant
                else self._program.equal(Host(f"frozen({given.code})", own))
            )
        if not (given.value is None or isinstance(given.value, type | np.dtype)):
            raise DeclinedError("an axis or a dtype is given in an unusual form")
        return self._program.identical(given)

    def _dtype(self, given: Any) -> Any:
        dtype = self._fixed(given)
        if not (dtype is None or isinstance(dtype, str | type | np.dtype)):
            raise DeclinedError("a dtype is given in an unusual form")
        return None if dtype is None else np.dtype(dtype)

    def ufunc(self, call: Call, *operands: Any) -> Array:
        if len(operands) != call.ufunc.nin:
            raise DeclinedError(f"{call.ufunc.__name__} is given an out")
        self.has_cupys_bits &= call.ufunc is not cupy.power or call.exponent == 0.5
        return self._arrays.new("ufunc", self._operands(*operands), call)

    def where(self, condition: Any, x: Any, y: Any, /) -> Array:
        chosen = self._arrays.new(
            "convert", [self._array(condition)], (np.dtype(bool), "K", "cupy")
        )
        return self.ufunc(Call(cupy._sorting.search._where_ufunc), chosen, x, y)

    def clip(self, a: Any, low: Any, high: Any, /) -> Array:
        return self.ufunc(Call(cupy._core._routines_math.clip), self._array(a), low, high)

    def astype(self, a: Array, /, dtype: Any) -> Array:
        return self._arrays.new("convert", [a], (np.dtype(self._dtype(dtype)), "K", "cupy"))

    def copy(self, a: Array, /) -> Array:
        return self._arrays.new("convert", [a], (None, "C", "cupy"))

    def conj(self, a: Array, /) -> Array:
        """Of a real array, CuPy gives the array itself."""
        if a.base:
            is_complex = self._program.compute(f"{a.base.code}.dtype.kind == 'c'")
            if not self._program.equal(is_complex) or any(kind == "part" for kind, _ in a.views):
                return a
        result = self._arrays.new("part", [a], "conj")
        result.may_alias = not a.base
        return result

    conjugate = conj

    def real(self, a: Any, /) -> Array:
        return self._arrays.part(self._array(a), "real")

    def imag(self, a: Any, /) -> Array:
        return self._arrays.part(self._array(a), "imag")

    def _view(self, method: str, a: Any, *arguments: Any) -> Array:
        fixed = self._program.constant(tuple(map(self._fixed, arguments)))
        if method == "moveaxis":
            function = self._program.constant(cupy.moveaxis)
            code = f"{function.code}({self._array(a).code}, *{fixed.code})"
        else:
            code = f"{self._array(a).code}.{method}(*{fixed.code})"
        view = self._arrays.view(a, code, method, fixed)
        self._arrays.node_of(view)  # so that it is checked, even if nothing reads it
        return view

    def transpose(self, a: Any, /, *axes: Any) -> Array:
        return self._view("transpose", a, *axes)

    def _transpose_function(self, a: Any, /, axes: Any = None) -> Array:
        return self._view("transpose", a, *filter(None, [axes]))

    def swapaxes(self, a: Any, first: Any, second: Any, /) -> Array:
        return self._view("swapaxes", a, first, second)

    def moveaxis(self, a: Any, source: Any, destination: Any, /) -> Array:
        return self._view("moveaxis", a, source, destination)

    def cupyops_transpose(self, a: Any, /, axes: Any = None, *, dtype: Any = None) -> Array:
        view = self._transpose_function(a, axes)
        return self._arrays.new("convert", [view], (self._dtype(dtype), "C", "cupyops"))

    def cupyops_power(self, x: Any, y: Any, /) -> Array:
        self.has_cupys_bits = False
        return self._arrays.new("power", self._operands(x, y))

    def _reduction(
        self,
        name: str,
        a: Any,
        /,
        *axis_in_place: Any,
        axis: Any = None,
        dtype: Any = None,
        ddof: Any = None,
        keepdims: Any = None,
    ) -> Array:
        varies, sums = name.endswith(("var", "std")), name.endswith(("sum", "prod", "mean"))
        unusual = (
            len(axis_in_place) + (axis is not None) > (name != "norm" or axis is not None)
            or (dtype is not None and not (varies or sums))
            or (ddof is not None and not varies)
            or (keepdims is not None and name == "count_nonzero")
        )
        axes = self._fixed(axis_in_place[0] if axis_in_place else axis)
        axes = (axes,) if type(axes) is int else axes
        options = self._dtype(dtype), self._fixed(ddof, 0), self._fixed(keepdims, False)
        whole = axes is None or (type(axes) is tuple and {*map(type, axes)} == {int})
        too_many = name == "norm" and len(axes or ()) > 1
        if unusual or too_many or not (whole and [*map(type, options[1:])] == [int, bool]):
            raise DeclinedError(f"{name} has arguments that cannot be fused")
        self.has_cupys_bits &= is_exact(name, np.dtype(float), None)
        return self._arrays.new("reduce", [self._array(a)], (name, axes, *options))
