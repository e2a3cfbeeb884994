"""Makes functions of text, for the few that every warm call runs.

Beside a launch, each loop, branch and call in Python costs a percent or two. So those functions are
written out for their own count of operands, with only the lines that their plan needs.
"""

import builtins
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from textwrap import indent
from types import CodeType, FunctionType
from typing import Any, NamedTuple

_FILE = "<cupyops>"  # as a traceback or a profile names it
_NAMES = {"__name__": __name__}


class Code(NamedTuple):
    text: str
    constants: Mapping[str, Any]  # by the names that the text has for them

    def numbered(self, number: int, *variables: str) -> "Code":
        """With the number after those names and its constants', so that it can come twice."""
        text = _numbered(self.text, (*variables, *self.constants), number)
        return Code(text, {f"{name}{number}": x for name, x in self.constants.items()})


@lru_cache(maxsize=128)
def _numbered(text: str, names: tuple[str, ...], number: int) -> str:
    return re.sub(r"\w+", lambda word: f"{word[0]}{number if word[0] in names else ''}", text)


@lru_cache(maxsize=512)
def _maker(name: str, parameters: str, body: str, constants: tuple[str, ...]) -> CodeType:
    """Functions with the same text share their code, and have their constants in a closure."""
    function = f"def {name}({parameters}):\n{indent(body, ' ')}\nreturn {name}"
    module = compile(f"def maker({', '.join(constants)}):\n{indent(function, ' ')}", _FILE, "exec")
    return next(x for x in module.co_consts if isinstance(x, CodeType))


def function_of(
    name: str, parameters: str, body: Code, names: dict[str, Any] = _NAMES
) -> Callable[..., Any]:
    """The `names` are its globals."""
    names["__builtins__"] = builtins  # compiled code that imports looks for them in its caller's
    maker = FunctionType(_maker(name, parameters, body.text, tuple(body.constants)), names)
    return maker(*body.constants.values())
