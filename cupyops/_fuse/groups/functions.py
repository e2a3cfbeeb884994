"""Finds the row of the table that a function or a method is, and adds a call of it to a group."""

import inspect
import sys
from collections.abc import Sequence
from operator import attrgetter
from types import FunctionType
from typing import Any

import numpy as np

from ..._accelerate.cupy.internals import cupy, is_scalar, ndarray
from ..._accelerate.cupy.options import bind, by_name, frozen
from ..._graph.calls import Call
from ..._graph.table import NAMED, SPELLINGS, Function
from ..._schedule.plan import FallbackError
from .arrays import ADVANCED_INDEX, PARTS, RESHAPES, Array, Arrays, DeclinedError, Selected
from .program import Host, Program, tuple_of

_BY_SHAPE = *RESHAPES, "broadcast_to"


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


def _accepts(row: Function, count: int) -> bool:
    """So many arguments after its inputs."""
    try:
        row.signature(*[None] * count)
    except TypeError:
        return False
    return True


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
    ) -> Array | Selected:
        if masks := [x.mask for x in operands if isinstance(x, Selected)]:
            # A special function may never end on a value that the mask is there to keep from it.
            is_plain = isinstance(by_name(ufunc), str)
            if not is_plain or {*masks} != {masks[0]} or Array in map(type, operands):
                raise DeclinedError(ADVANCED_INDEX)
            wholes = [getattr(x, "whole", x) for x in operands]
            return Selected(self._whole_ufunc(ufunc, wholes, dtype, in_place), masks[0])
        return self._whole_ufunc(ufunc, operands, dtype, in_place)

    def _whole_ufunc(
        self, ufunc: Any, operands: Sequence[Any], dtype: Any, in_place: bool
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
        if any(isinstance(x, Selected) for x in arguments):
            raise DeclinedError(ADVANCED_INDEX)
        if row.rule in _BY_SHAPE:
            array, *shape = arguments
            if keywords or not (_accepts(row, len(shape)) and {*map(type, shape)} <= {Host}):
                raise DeclinedError(f"{row.rule} has arguments that cannot be fused")
            if isinstance(array, Array) and array.base:
                return self._with_new_shape(row, array, shape)
            if not all(extent.is_constant for extent in shape):
                raise DeclinedError("it gives a new array a shape that may change between calls")
        is_librarys = function and not spelling.startswith("cupyops.")
        functions = (function, attrgetter(spelling)(cupy)) if is_librarys else ()
        options, first = self._options(row, arguments, keywords, *functions), arguments[0]
        if not (isinstance(first, Array) or row.rule == "own_power"):
            raise DeclinedError("a function that needs an array was given none")
        if row.name in PARTS:
            return first.seen(f"{{}}.{row.name}", Call(row.name))
        if row.is_view:
            form = f"{self._maker_of(row)}({{}}, *{self._program.constant(options).code})"
            view = first.seen(form, Call(row.name, options))
            self._arrays.node_of(view)  # so that it is checked, even if nothing reads it
            return view
        if row.rule == "conj":
            return self._conj(first)
        if row.rule == "astype":
            return self._astype(first, *options)
        return self._arrays.new(row.name, _checked(arguments[: row.inputs]), options)

    def _maker_of(self, view: Function) -> str:
        """The code of CuPy's own function."""
        own = getattr(ndarray, view.rule, None) or getattr(cupy, view.rule)
        return self._program.constant(own).code

    def _with_new_shape(self, row: Function, array: Array, given: Sequence[Host]) -> Array:
        """CuPy makes this view of an existing array, so a new shape needs no new plan."""
        program, host = self._program, self._arrays.on_host(array)
        if row.rule in RESHAPES and not program.equal(
            program.compute(f"{host.code}._c_contiguous")
        ):
            raise DeclinedError("it reshapes an array that is not contiguous, and so may copy it")
        shape = program.compute(f"frozen({tuple_of(given)})")
        return self._arrays.made_on_host(f"{self._maker_of(row)}({host.code}, *{shape.code})")

    def _astype(self, a: Array, dtype: Any, order: str, copies: bool) -> Array:
        """Unless it `copies`, CuPy gives an array itself that needs no change."""
        if a.base and not copies:
            host, wanted = self._arrays.on_host(a).code, self._program.constant(dtype).code
            is_in_order = "True" if order == "K" else f"{host}.flags.{order.lower()}_contiguous"
            is_as_wanted = self._program.compute(f"{host}.dtype == {wanted} and {is_in_order}")
            if self._program.equal(is_as_wanted):
                return a
        result = self._arrays.new("astype", [a], (dtype, order, copies))
        result.may_alias = not (copies or a.base)
        return result

    def _conj(self, a: Array) -> Array:
        """Of a real array, CuPy gives the array itself."""
        if a.base:
            is_complex = self._program.compute(f"{a.base.code}.dtype.kind == 'c'")
            if not self._program.equal(is_complex) or a.is_a_part:
                return a
        result = self._arrays.new("conj", [a])
        result.may_alias = not a.base
        return result
