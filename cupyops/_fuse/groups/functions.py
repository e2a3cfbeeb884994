"""Finds the row of the table that a function or a method is, and adds a call of it to a group."""

import inspect
import sys
from collections.abc import Sequence
from operator import attrgetter
from types import FunctionType
from typing import Any

import numpy as np

from ..._accelerate.cupy.internals import cupy, is_scalar, ndarray
from ..._accelerate.cupy.options import bind, frozen
from ..._graph.calls import Call
from ..._graph.table import NAMED, SPELLINGS, Function
from ..._schedule.plan import FallbackError
from .arrays import PARTS, Array, Arrays, DeclinedError
from .program import Host, Program


def _library_of(function: Any) -> str:
    """The one that it was written in. A program may have put it in another's place."""
    if type(function) is type(np.empty_like):  # only NumPy makes such dispatchers
        return "numpy"
    module = function.__globals__.get("__name__", "") if type(function) is FunctionType else ""
    return str(module).partition(".")[0]


def spelling_of(function: Any) -> str:
    """In the table, of a function that is no ufunc; or nothing."""
    for name in ("power", "transpose"):  # if the program has one of these, it has been loaded
        if function is vars(sys.modules["cupyops"]).get(name, NotImplemented):
            return f"cupyops.{name}"
    if _library_of(function) not in ("numpy", "cupy"):
        return ""
    for row in NAMED.get(function.__name__, ()):
        for path in row.spellings if row.rule != "ufunc" else ():
            is_libraries = not path.startswith((".", "cupyops."))
            if is_libraries and any(function is attrgetter(path)(home) for home in (np, cupy)):
                return path
    return ""


def ufunc_of(function: Any) -> Any:
    """CuPy's own; or None."""
    if function is abs:
        return cupy.absolute
    name = function.__name__ if type(function) is np.ufunc else ""
    own = getattr(cupy, name, None) if name and function is getattr(np, name, None) else function
    return own if type(own) is cupy.ufunc else None


def _checked(operands: Sequence[Any]) -> Sequence[Array | Host]:
    for x in operands:
        if not (isinstance(x, Array) or (isinstance(x, Host) and is_scalar(x.value))):
            kind = type(x.value if isinstance(x, Host) else ())
            raise DeclinedError(f"an operand is a {kind.__module__}.{kind.__qualname__}")
    return operands


class Functions:
    def __init__(self, program: Program, arrays: Arrays) -> None:
        self._program, self._arrays = program, arrays

    def _fixed(self, given: Any) -> Any:
        """An argument whose value is part of the graph."""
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

    def _options(
        self, row: Function, arguments: Sequence[Any], keywords: Any, *functions: Any
    ) -> Any:
        """The `functions` must all accept the arguments, and the last says what each one means."""
        inputs, rest = arguments[: row.inputs], [*map(self._fixed, arguments[row.inputs :])]
        keywords = {name: self._fixed(given) for name, given in keywords.items()}
        try:
            if functions and (rest or keywords):
                bound = [inspect.signature(x).bind(*inputs, *rest, **keywords) for x in functions]
                rest, keywords = [], dict([*bound[-1].arguments.items()][row.inputs :])
            out, options = bind(row, rest, keywords)
            if out is None and len(inputs) == row.inputs:
                return options
        except (TypeError, ValueError, FallbackError):
            pass
        raise DeclinedError(f"{row.name} has arguments that cannot be fused")

    def ufunc(
        self, ufunc: Any, operands: Sequence[Any], dtype: Any = None, in_place: bool = False
    ) -> Array:
        if len(operands) != ufunc.nin:
            raise DeclinedError(f"{ufunc.__name__} is given an out")
        if ufunc.nout != 1:
            raise DeclinedError(f"{ufunc.__name__} has several results")
        row = SPELLINGS["power" if ufunc is cupy.power else "add"]
        keywords = {"ufunc": ufunc, "dtype": dtype and self._fixed(dtype)}
        try:
            options = bind(row, (), keywords)[1]
        except FallbackError:
            raise DeclinedError("a dtype is given in an unusual form") from None
        return self._arrays.new(row.name, _checked(operands), options, in_place)

    def call(
        self, spelling: str, arguments: Sequence[Any], keywords: Any, function: Any = None
    ) -> Array:
        """Of a method, or else of that `function`."""
        if not (row := SPELLINGS.get(spelling)):
            raise DeclinedError(f"arrays have no method {spelling[1:]} that can be fused")
        is_librarys = function and not spelling.startswith("cupyops.")
        functions = (function, attrgetter(spelling)(cupy)) if is_librarys else ()
        options, first = self._options(row, arguments, keywords, *functions), arguments[0]
        if not (isinstance(first, Array) or row.rule == "own_power"):
            raise DeclinedError("a function that needs an array was given none")
        if row.name in PARTS:
            return first.seen(f"{first.code}.{row.name}", Call(row.name))
        if row.is_view:
            own = self._program.constant(
                getattr(ndarray, row.rule, None) or getattr(cupy, row.rule)
            )
            code = f"{own.code}({first.code}, *{self._program.constant(options).code})"
            view = first.seen(code, Call(row.name, options))
            self._arrays.node_of(view)  # so that it is checked, even if nothing reads it
            return view
        if row.rule == "conj":
            return self._conj(first)
        return self._arrays.new(row.name, _checked(arguments[: row.inputs]), options)

    def _conj(self, a: Array) -> Array:
        """Of a real array, CuPy gives the array itself."""
        if a.base:
            is_complex = self._program.compute(f"{a.base.code}.dtype.kind == 'c'")
            if not self._program.equal(is_complex) or a.is_a_part:
                return a
        result = self._arrays.new("conj", [a])
        result.may_alias = not a.base
        return result
