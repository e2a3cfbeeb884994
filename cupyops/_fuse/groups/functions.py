"""Finds the row of the table that a function or a method is, and adds a call of it to a group."""

import sys
from collections.abc import Sequence
from operator import attrgetter
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from ..._accelerate.cupy.internals import cupy, ndarray
from ..._accelerate.cupy.options import bind, by_name
from ..._accelerate.cupy.reductions import NOT_VECTORS
from ..._graph.calls import Call
from ..._graph.table import JOINS, NAMED, SPELLINGS, Function
from ..._schedule.plan import FallbackError
from .arguments import Arguments, checked
from .arrays import PARTS, RESHAPES, Array, Arrays, DeclinedError, Selected, arrays_in
from .composites import Composites
from .facts import Facts
from .program import Host, Program
from .writes import UNKNOWN_LENGTH, Writes

_BY_SHAPE = *RESHAPES, "broadcast_to"
_NEED_NO_ARRAY = "own_power", *JOINS  # as their first argument


def _library_of(function: Any) -> str:
    """The one that it was written in. A program may have put it in another's place."""
    if type(function) is type(np.empty_like):  # only NumPy makes such dispatchers
        return "numpy"
    if type(function) is BuiltinFunctionType and str(function.__module__).startswith("cupy."):
        return "cupy"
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


def runs_on_gpu(function: Any, arguments: Sequence[Any]) -> bool:
    """For a function in the table. NumPy's hands CuPy each call that has one of CuPy's arrays."""
    has_array = any(isinstance(x, Selected) or arrays_in(x) for x in arguments)
    return has_array or _library_of(function) == "cupy"


def ufunc_of(function: Any) -> Any:
    """CuPy's own; or None."""
    if function is abs:
        return cupy.absolute
    name = function.__name__ if type(function) is np.ufunc else ""
    own = getattr(cupy, name, None) if name and function is getattr(np, name, None) else function
    return own if type(own) is cupy.ufunc else None


def _accepts(row: Function, count: int) -> bool:
    """So many arguments after its inputs."""
    try:
        row.signature(*[None] * count)
    except TypeError:
        return False
    return True


class Functions:
    def __init__(self, program: Program, arrays: Arrays, facts: Facts, writes: Writes) -> None:
        self._program, self._arrays, self._writes = program, arrays, writes
        self._arguments = Arguments(program, arrays)
        self._facts, self._composites = facts, Composites(program, arrays, facts)

    def _written(self, result: Array, out: Array | None) -> Array:
        if out:
            self._writes.assign(out, result)
        return out or result

    def call_ufunc(self, ufunc: Any, arguments: Sequence[Any], keywords: Any) -> Array | Selected:
        """As the program spells it, perhaps with an `out`."""
        inputs, outs = (
            arguments[: ufunc.nin],
            [*arguments[ufunc.nin :], *filter(None, [keywords.get("out")])],
        )
        if keywords.keys() - {"dtype", "out"} or outs[1:] or len(inputs) < ufunc.nin:
            raise DeclinedError(f"{ufunc.__name__} has arguments that cannot be fused")
        if not outs:
            return self.ufunc(ufunc, inputs, keywords.get("dtype"))
        (out,) = outs
        if not isinstance(out, Array) or Selected in map(type, inputs):
            raise DeclinedError(f"{ufunc.__name__} is given an out that is no CuPy array")
        return self._written(self._whole_ufunc(ufunc, inputs, keywords.get("dtype"), out), out)

    def check_vectors(self, operands: Sequence[Any]) -> None:
        if not all(isinstance(x, Array) and self._facts.rank(x) in (1, None) for x in operands):
            raise DeclinedError(NOT_VECTORS)

    def product(self, name: str, operands: Sequence[Any]) -> Array:
        self.check_vectors(operands)
        return self._arrays.new(name, operands)

    def ufunc(
        self, ufunc: Any, operands: Sequence[Any], dtype: Any = None, in_place: bool = False
    ) -> Array | Selected:
        if masks := [x.mask for x in operands if isinstance(x, Selected)]:
            # A special function may never end on a value that the mask is there to keep from it.
            is_plain = isinstance(by_name(ufunc), str)
            if not is_plain or {*masks} != {masks[0]} or Array in map(type, operands):
                raise DeclinedError(UNKNOWN_LENGTH)
            wholes = [getattr(x, "whole", x) for x in operands]
            out = wholes[0] if in_place else None
            return Selected(self._whole_ufunc(ufunc, wholes, dtype, out), masks[0])
        return self._whole_ufunc(ufunc, operands, dtype, operands[0] if in_place else None)

    def _whole_ufunc(
        self, ufunc: Any, operands: Sequence[Any], dtype: Any, out: Array | None
    ) -> Array:
        if ufunc.nout != 1:
            raise DeclinedError(f"{ufunc.__name__} has several results")
        row = SPELLINGS["power" if ufunc is cupy.power else "add"]
        keywords = {"ufunc": ufunc, "dtype": dtype and self._arguments.fixed(dtype)}
        try:
            options = bind(row, (), keywords)[1]
        except FallbackError:
            raise DeclinedError("a dtype is given in an unusual form") from None
        return self._arrays.new(row.name, checked(operands), options, out)

    def call(
        self, spelling: str, arguments: Sequence[Any], keywords: Any, function: Any = None
    ) -> Any:
        """Of a method, or else of that `function`."""
        if not (row := SPELLINGS.get(spelling)):
            raise DeclinedError(f"arrays have no method {spelling[1:]} that can be fused")
        if not arguments or Selected in map(type, arguments[bool(row.reducing) :]):
            raise DeclinedError(UNKNOWN_LENGTH)
        first, composites = arguments[0], self._composites
        if row.inputs and not (isinstance(first, Array | Selected) or row.rule in _NEED_NO_ARRAY):
            raise DeclinedError("a function that needs an array was given none")
        if row.rule in _BY_SHAPE:
            return self._with_new_shape(row, first, arguments[1:], keywords)
        if row.name == "clip":
            return composites.clipped(arguments, keywords, is_method=not function)
        if row.name == "gradient":
            return composites.gradient(row, arguments, keywords)
        # The other rows have the function's own signature, where these may have its method's.
        is_shared = function and not (row.is_guessed or spelling.startswith("cupyops."))
        functions = (function, attrgetter(spelling)(cupy)) if is_shared else ()
        inputs, options, out = bound = self._arguments.bind(row, arguments, keywords, *functions)
        if isinstance(first, Selected):
            return composites.reduced(row, first, bound)
        if row.name in PARTS:
            return first.seen(f"{{}}.{row.name}", Call(row.name))
        if row.is_view:
            return self._view(row, first, self._program.constant(options).code, options)
        if row.name in ("dot", "vdot"):
            return self.product(row.name, inputs)
        if row.rule == "conj":
            return self._conj(first)
        if row.rule == "asarray":
            return first if options[0] is None else self._astype(first, options[0], "K", False)
        if row.rule == "astype":
            return self._astype(first, *options)
        if row.rule in JOINS and {*map(type, inputs := first)} != {Array}:
            raise DeclinedError("what it joins are not all CuPy arrays")
        return self._written(self._arrays.new(row.name, checked(inputs), options, out), out)

    def _view(self, row: Function, array: Array, code: str, options: Any) -> Array:
        """The `code` gives its options on the host."""
        view = array.seen(f"{self._maker_of(row)}({{}}, *{code})", Call(row.name, options))
        self._arrays.node_of(view)  # so that it is checked, even if nothing reads it
        return view

    def _maker_of(self, view: Function) -> str:
        """The code of CuPy's own function."""
        own = getattr(ndarray, view.rule, None) or getattr(cupy, view.rule)
        return self._program.constant(own).code

    def _with_new_shape(
        self, row: Function, array: Array, given: Sequence[Any], keywords: Any
    ) -> Array:
        """CuPy makes this view of an existing array, so a new shape needs no new plan."""
        if keywords or not (_accepts(row, len(given)) and {*map(type, given)} <= {Host}):
            raise DeclinedError(f"{row.rule} has arguments that cannot be fused")
        program = self._program
        shape = self._arguments.as_key(program.tuple_of(given))
        if not array.base:
            options = shape.value if shape.is_constant else self._arrays.varying(shape.code)
            return self._view(row, array, shape.code, options)
        host = self._arrays.on_host(array)
        is_a_view = f"{host.code}._c_contiguous"
        if row.rule != "ravel":  # which copies even a vector, to make it contiguous
            is_a_view += f" or {host.code}.ndim == 1"
        if row.rule in RESHAPES and not program.equal(program.compute(is_a_view)):
            raise DeclinedError("it reshapes an array that is not contiguous, and so may copy it")
        form = f"{self._maker_of(row)}({{}}, *{shape.code})"
        return self._arrays.made_on_host(self._arrays.existing(host), form, shape)

    def _astype(self, a: Array, dtype: Any, order: str, copies: bool) -> Array:
        """Unless it `copies`, CuPy gives an array itself that needs no change."""
        if a.base and not copies:
            host, wanted = self._arrays.on_host(a).code, self._program.constant(dtype).code
            is_in_order = "True" if order == "K" else f"{host}.flags.{order.lower()}_contiguous"
            is_as_wanted = self._program.compute(f"{host}.dtype == {wanted} and {is_in_order}")
            if self._program.equal(is_as_wanted):
                return a
        result = self._arrays.new("astype", [a], (dtype, order, copies))
        assert result.storage
        result.storage.may_alias = not (copies or a.base)
        return result

    def _conj(self, a: Array) -> Array:
        """Of a real array, CuPy gives the array itself."""
        if a.base:
            is_complex = self._program.compute(f"{a.base.code}.dtype.kind == 'c'")
            if not self._program.equal(is_complex) or a.is_a_part:
                return a
        result = self._arrays.new("conj", [a])
        assert result.storage
        result.storage.may_alias = not a.base
        return result
