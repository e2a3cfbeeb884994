"""Sorts a traced call's arguments into inputs and options, by its row's signature."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._accelerate.cupy.internals import is_scalar
from ..._accelerate.cupy.options import bind
from ..._graph.table import Function
from ..._schedule.plan import FallbackError
from .arrays import Array, Arrays, DeclinedError, Items
from .program import Host, Program


class Bound(NamedTuple):
    inputs: Sequence[Any]
    options: Any
    out: Array | None


def checked(operands: Sequence[Any]) -> Sequence[Array | Host]:
    for x in operands:
        if not (isinstance(x, Array) or (isinstance(x, Host) and is_scalar(x.value))):
            kind = type(x.value if isinstance(x, Host) else ())
            raise DeclinedError(f"an operand is a {kind.__module__}.{kind.__qualname__}")
    return operands


class Arguments:
    def __init__(self, program: Program, arrays: Arrays) -> None:
        self._program, self._arrays = program, arrays

    def fixed(self, given: Any) -> Any:
        """An argument whose value is part of the graph."""
        if not isinstance(given, Host):
            raise DeclinedError("an array stands where a plain value is needed")
        if type(given.value) in (bool, int, float, str):
            return self._program.equal(given)
        if type(given.value) is tuple or isinstance(given.value, np.integer):
            return self._program.equal(self.as_key(given))
        if not (given.value is None or isinstance(given.value, type | np.dtype)):
            raise DeclinedError("an axis or a dtype is given in an unusual form")
        return self._program.identical(given)

    def as_key(self, given: Host) -> Host:
        """Integers, perhaps in tuples, in a form that is equal only to the same."""
        if type(given.value) is int:
            return given
        found = self._program.compute(f"frozen({given.code})")
        return self._program.fold(found) if given.is_constant else found

    def _list_as_tuple(self, given: Any) -> Any:
        if not isinstance(given, Items):
            return given
        items = [*map(self._list_as_tuple, given)]
        return self._program.tuple_of(items) if {*map(type, items)} == {Host} else given

    def _sorted(self, row: Function, rest: Sequence[Any], keywords: Mapping[str, Any]) -> Bound:
        """Of the arguments after its leading inputs."""
        bound = inspect.signature(row.signature).bind(*rest, **keywords)
        given, varying, out = bound.arguments, None, None
        inputs = [given.get(name, self._program.constant(usual)) for name, usual in row.operands]
        for name, own in given.items():
            if row.rule == "centre" and isinstance(getattr(own, "value", None), np.integer):
                raise TypeError("CuPy takes only Python's integers for one axis here")
            # Where CuPy takes a list in place of a tuple, and means the same by it.
            own = self._list_as_tuple(own) if row.is_guessed and not row.is_view else own
            if name in dict(row.operands):
                given[name] = None
            elif name == "out" and isinstance(own, Array):
                given[name], out = None, own
            elif name == row.varying and isinstance(own, Host) and not own.is_constant:
                varying = self.as_key(own)
                given[name] = varying.value
            else:  # a tuple holds what a starred parameter has gathered
                given[name] = tuple(map(self.fixed, own)) if type(own) is tuple else self.fixed(own)
        unusual_out, options = bind(row, bound.args, bound.kwargs)
        if unusual_out is not None:
            raise TypeError
        if varying:
            return Bound(inputs, self._arrays.varying(f"({varying.code},)", options[1:]), out)
        return Bound(inputs, options, out)

    def bind(
        self, row: Function, arguments: Sequence[Any], keywords: Any, *functions: Any
    ) -> Bound:
        """The `functions` must all accept the arguments, and the last says what each one means."""
        inputs, rest = arguments[: row.inputs], arguments[row.inputs :]
        try:
            if functions and (rest or keywords):
                *_, last = [inspect.signature(x).bind(*arguments, **keywords) for x in functions]
                rest, keywords = [], dict([*last.arguments.items()][row.inputs :])
            if len(inputs) == row.inputs:
                bound = self._sorted(row, rest, keywords)
                return bound._replace(inputs=[*inputs, *bound.inputs])
        except (TypeError, ValueError, FallbackError):
            pass
        raise DeclinedError(f"{row.name} has arguments that cannot be fused")
