"""Finds the statements of a function that a loop calls, and what its names stand for."""

import ast
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ..._core.installed import is_the_users
from ..groups.arrays import DeclinedError
from ..groups.program import Host
from ..reading import scopes, written
from ..reading.definitions import NoSourceError, definition_of
from ..reading.loops import obstacle_in
from .program import LoopProgram

_UNUSUAL_FLAGS = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
) | inspect.CO_ASYNC_GENERATOR


class Body(NamedTuple):
    statements: Sequence[ast.stmt]
    unread_after: Mapping[ast.stmt, set[str]]


_bodies = WeakKeyDictionary[CodeType, Body]()


def _read(function: FunctionType) -> Body:
    try:
        node = definition_of(written.as_written(function.__code__), function.__globals__).node
    except NoSourceError as error:
        raise DeclinedError(str(error)) from None
    if isinstance(node, ast.Lambda):
        body = Body([ast.copy_location(ast.Return(node.body), node.body)], {})
    else:
        own, live = scopes.assigned_names(node.body), scopes.Liveness(node).after
        body = Body(node.body, {statement: own - live[statement] for statement in live})
    if obstacle := obstacle_in(body.statements, may_return=True):
        raise DeclinedError(f"it has {obstacle}")
    return body


def is_a_function(value: Any) -> bool:
    """One that is written in Python, and has perhaps been given to `fuse`."""
    is_fused = issubclass(type(value), partial) and type(value).__module__ == "cupyops._api.fuse"
    return is_fused or type(value) is FunctionType


class Callee:
    """It adds the guards for all that it reads."""

    def __init__(self, program: LoopProgram, called: Host, loops_file: str) -> None:
        self._program, self.first = program, list[Host]()  # a method's object
        if type(called.value) is MethodType:
            self.first.append(program.compute(f"{called.code}.__self__"))
            called = program.typed(program.compute(f"{called.code}.__func__"))
        if is_a_function(called.value) and type(called.value) is not FunctionType:
            called = program.typed(program.compute(f"{called.code}.__wrapped__"))
        if type(called.value) is not FunctionType:
            raise DeclinedError("it is not written in Python")
        self._function = called
        self._code = code = program.identical(program.compute(f"{called.code}.__code__"))
        if code.co_filename != loops_file and not is_the_users(code.co_filename):
            raise DeclinedError("it belongs to an installed package")
        if code.co_flags & _UNUSUAL_FLAGS:
            raise DeclinedError("it is a generator, or gathers its arguments")
        self.body = _bodies.get(code) or _bodies.setdefault(code, _read(called.value))

    def _part(self, path: str) -> Host:
        return self._program.compute(f"{self._function.code}.{path}")

    def parameters(self, arguments: Sequence[Any], keywords: Mapping[Any, Any]) -> dict[str, Any]:
        """The value of each. A default is a Host whose type has yet to be guarded."""
        code, count = self._code, self._code.co_argcount
        names = code.co_varnames[: count + code.co_kwonlyargcount]
        given = dict(zip(names, arguments))
        by_name = {*names[code.co_posonlyargcount :]} - given.keys()
        if len(arguments) > count or keywords.keys() - by_name:
            raise TypeError("the function does not take these arguments")
        given |= keywords
        for number, name in enumerate(names):
            if name not in given:
                is_positional = number < count
                path = f"__defaults__[{number - count}]" if is_positional else ""
                given[name] = self._part(path or f"__kwdefaults__[{name!r}]")
        return given

    def find(self, name: str) -> Host | None:
        """A name that the function has not bound."""
        code = self._code
        if name in code.co_freevars:
            return self._part(f"__closure__[{code.co_freevars.index(name)}].cell_contents")
        if name in code.co_varnames + code.co_cellvars:
            return None
        if name in self._function.value.__globals__:
            return self._part(f"__globals__[{name!r}]")
        self._program.guard(f"{name!r} not in {self._function.code}.__globals__")
        return self._part(f"__builtins__[{name!r}]")
