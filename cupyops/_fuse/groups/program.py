"""Writes the Python function that a warm group runs: checks, work on the host, and one call."""

import re
import weakref
from collections.abc import Sequence
from contextvars import Context
from typing import Any, NamedTuple

import numpy as np

from ..._accelerate.cupy.internals import SCALAR_IDS, ndarray
from ..._accelerate.cupy.options import frozen, is_basic_index
from ..protocol import Variant

# These types never go, and are too common to pay for a weak reference.
_PERMANENT = {*SCALAR_IDS, id(ndarray), id(tuple)}
# NumPy keeps its error state in the context. A copy of this is far quicker to enter than errstate.
_RAISING = Context()
_RAISING.run(np.seterr, all="raise")


def variables_in(code: str) -> list[str]:
    return [*dict.fromkeys(re.findall(r"(?<![\w.'])(?:given|host)\d+", code))]


def _raising(code: str) -> str:
    """The same code, with an error in place of any warning of NumPy's."""
    variables = ", ".join(variables_in(code))
    return f"raising.copy().run(lambda {variables}: {code}, {variables})"


class Host(NamedTuple):
    """A value that the function has, or can make, on the host."""

    code: str  # a variable or a literal
    value: Any  # at the call that was traced
    is_constant: bool = False


class Program:
    """Each line is run as it is written, on the traced call's values."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.inputs = [Host(f"given{number}", value) for number, value in enumerate(values)]
        self._globals: dict[str, Any] = {
            "__name__": __name__,
            "frozen": frozen,
            "is_basic_index": is_basic_index,
            "raising": _RAISING,
        }
        self._locals = {x.code: x.value for x in self.inputs}
        self._lines: list[str] = []
        self._computed: dict[str, Host] = {}
        self.parts: dict[str, Sequence[Host]] = {}  # by its variable, of each tuple and slice

    def constant(self, value: Any) -> Host:
        return Host(self._name_of(value), value, True)

    def compute(self, code: str, may_warn: bool = False) -> Host:
        """It must have no side effects. Where NumPy would warn, the group runs as written."""
        if code not in self._computed:
            name = f"host{len(self._locals)}"
            line = f"{name} = {_raising(code) if may_warn else code}"
            exec(line, self._globals, self._locals)
            self._computed[code] = self._add(line, Host(name, self._locals[name]))
        return self._computed[code]

    def _add(self, line: str, result: Host) -> Host:
        self._lines.append(line)
        return result

    def compute_from(self, code: str, *parts: Host) -> Host:
        """From numbers. It is a constant if they are."""
        may_warn = any(isinstance(x.value, np.generic | np.ufunc | type) for x in parts)
        found = self.compute(code, may_warn)
        is_constant = not may_warn and all(part.is_constant for part in parts)
        return self.fold(found) if is_constant else self.typed(found)

    def tuple_of(self, items: Sequence[Host]) -> Host:
        return self.folded(self.compute(f"({''.join(f'{x.code}, ' for x in items)})"), items)

    def folded(self, found: Host, parts: Sequence[Host]) -> Host:
        """As a constant, if the parts that it was made of are."""
        if all(part.is_constant for part in parts):
            return self.fold(found)
        self.parts[found.code] = parts
        return found

    def fold(self, host: Host) -> Host:
        """It was computed from constants, and so needs no line."""
        self._lines = [line for line in self._lines if not line.startswith(f"{host.code} = ")]
        self._computed = {code: x for code, x in self._computed.items() if x.code != host.code}
        return self.constant(host.value)

    def guard(self, test: str) -> None:
        if (line := f"if not ({test}): return None") not in self._lines:
            self._lines.append(line)

    def typed(self, host: Host) -> Host:
        """From here on its type is the same in every call."""
        self.guard(f"type({host.code}) is {self._weakly(type(host.value))}")
        return host._replace(is_constant=host.value is None or host.value is Ellipsis)

    def identical(self, host: Host) -> Any:
        if not host.is_constant:
            self.guard(f"{host.code} is {self._weakly(host.value)}")
        return host.value

    def equal(self, host: Host) -> Any:
        if not host.is_constant:
            self.guard(f"{host.code} == {self._name_of(host.value)}")
        return host.value

    def _weakly(self, value: Any) -> str:
        """A class, a module or a function may hold the program's arrays, and must be free to go."""
        if id(value) in _PERMANENT or not type(value).__weakrefoffset__:
            return self._name_of(value)
        return f"{self._name_of(weakref.ref(value))}()"

    def _name_of(self, value: Any) -> str:
        known = (name for name, own in self._globals.items() if own is value and "constant" in name)
        name = next(known, f"constant{len(self._globals)}")
        self._globals[name] = value
        return name

    def decline(self, reason: str) -> Variant:
        """With only the work that its guards need, since the group then does it all again."""
        needed: list[str] = []
        for line in reversed(self._lines):
            name = re.search(r"(host\d+) = ", line)
            if not name or any(re.search(rf"{name[1]}\b", later) for later in needed):
                needed.append(line)
        self._lines = needed[::-1]
        return self.finish(f"return {self.constant(reason).code}")

    def finish(self, *lines: str) -> Variant:
        header = f"def variant({', '.join(x.code for x in self.inputs)}):"
        exec("\n ".join([header, *self._lines, *lines]), self._globals)
        variant = self._globals["variant"]
        arrays = (x for x in self._locals.values() if type(x) is ndarray)
        variant.array_bytes = max((x.nbytes for x in arrays), default=0)  # for the report
        return variant
