"""Numba reads a function's bytecode, so it is given that of the function as written."""

import linecache
import sys
from collections.abc import Iterator
from functools import cache, partial
from importlib import import_module
from types import CodeType
from typing import Any

from ..._accelerate.imports import ImportWatch
from ..sites import NAME

_READERS = "numba.core.bytecode", "numba.cuda.core.bytecode"


def nested(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def all_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in nested(code):
        yield from all_within(inner)


def is_rewritten(code: CodeType) -> bool:
    return any(NAME in inner.co_names for inner in all_within(code))


@cache
def as_written(code: CodeType, file: str) -> CodeType:
    module = compile("".join(linecache.getlines(file)), file, "exec", dont_inherit=True)
    place = code.co_qualname, code.co_firstlineno, code.co_freevars
    alike = (
        x for x in all_within(module) if (x.co_qualname, x.co_firstlineno, x.co_freevars) == place
    )
    return next(alike, code)


def _hook(name: str) -> None:
    module: Any = import_module(name)  # which waits, if another thread is importing it
    if not (own := getattr(module, "get_code_object", None)):
        return  # a Numba that we do not know must still import

    def get_code_object(function: Any) -> Any:
        code = own(function)
        return as_written(code, code.co_filename) if code and is_rewritten(code) else code

    module.get_code_object = get_code_object


@cache
def watch_for_numba() -> None:
    for name in _READERS:
        if name in sys.modules:
            _hook(name)
        else:
            ImportWatch(name, partial(_hook, name))
