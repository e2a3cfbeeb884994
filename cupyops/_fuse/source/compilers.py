"""Numba reads a function's bytecode, so it is given that of the function as written."""

import sys
from functools import cache, partial
from importlib import import_module
from typing import Any

from ..._accelerate.imports import ImportWatch
from ..reading.written import as_written

_READERS = "numba.core.bytecode", "numba.cuda.core.bytecode"


def _hook(name: str) -> None:
    module: Any = import_module(name)  # which waits, if another thread is importing it
    if not (own := getattr(module, "get_code_object", None)):
        return  # a Numba that we do not know must still import

    def get_code_object(function: Any) -> Any:
        code = own(function)
        return code and as_written(code)

    module.get_code_object = get_code_object


@cache
def watch_for_numba() -> None:
    for name in _READERS:
        if name in sys.modules:
            _hook(name)
        else:
            ImportWatch(name, partial(_hook, name))
