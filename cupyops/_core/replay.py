"""Writes a Trace as a Python function, with only the steps and the checks that can matter."""

import math
import operator
from collections.abc import Callable
from itertools import product, starmap
from typing import Any

from .symbols import UNBOUNDED, Deferred, Trace, is_symbol

_CODE: dict[Any, str] = {
    operator.pos: "{}",
    operator.mul: "({}) * ({})",
    operator.floordiv: "({}) // ({})",
    operator.mod: "({}) % {}",
    operator.lshift: "{} << ({})",
    int.bit_length: "({}).bit_length()",
    math.gcd: "gcd({}, {})",
}
_FAR = math.isqrt(UNBOUNDED)  # no extent comes near a bound beyond this, so it needs no check
_LONGEST_SHIFT = UNBOUNDED.bit_length()


class _Writer:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.globals: dict[str, Any] = {"gcd": math.gcd}
        self._ranges: list[tuple[int, int]] = []  # of each atom, once its check has passed
        self.checks: dict[int, str] = {}
        self.used: set[int] = set()
        for number, (low, high) in enumerate(trace.ranges):
            least, most = self._reach(*trace.atoms[number])
            failures = [f"a{number} < {low}"] * (low > max(least, -_FAR))
            failures += [f"a{number} > {high}"] * (high < min(most, _FAR))
            if failures:
                self.checks[number] = (
                    f"a{number} != {low}" if low == high else " or ".join(failures)
                )
            self._ranges.append((max(low, least), min(high, most)))

    def _range_of(self, x: Any) -> tuple[int, int]:
        if not is_symbol(x):
            return x, x
        ends = [sorted([factor * end for end in self._ranges[a]]) for a, factor in x.terms.items()]
        return x.constant + sum(own[0] for own in ends), x.constant + sum(own[1] for own in ends)

    def _is_idle(self, function: Any, operands: tuple[Any, ...]) -> bool:
        """Whether it is a remainder of what is in range already, as most words are."""
        low, high = self._range_of(operands[0]) if function is operator.mod else (-1, 0)
        return low >= 0 and high < operands[1]

    def _reach(self, function: Any, operands: tuple[Any, ...]) -> tuple[int, int]:
        """What an atom can be, by its operands alone. The Symbols have checked their signs."""
        if not operands or function is math.gcd:
            return -UNBOUNDED, UNBOUNDED
        if function is operator.mod:
            is_idle = self._is_idle(function, operands)
            return self._range_of(operands[0]) if is_idle else (0, operands[1] - 1)
        *others, (low, high) = map(self._range_of, operands)
        if function in (operator.floordiv, operator.lshift, int.bit_length):
            low = max(low, 1 if function is operator.floordiv else 0)
            high = min(high, _LONGEST_SHIFT) if function is operator.lshift else high
        corners = [*starmap(function, product(*others, (low, high)))]  # each is monotonic
        return min(corners), max(corners)

    def step(self, number: int) -> str:
        function, operands = self._trace.atoms[number]
        return _CODE[function].format(*map(self.code, operands)) if operands else str(function)

    def code(self, x: Any) -> str:
        if is_symbol(x):
            terms, constant = [], x.constant
            for atom, factor in x.terms.items():
                (low, high), own = self._ranges[atom], self._trace.atoms[atom]
                times = {1: "", -1: "-"}.get(factor, f"{factor} * ")
                if low == high:
                    constant += factor * low
                elif self._is_idle(*own):
                    terms.append(f"{times}({self.code(own.operands[0])})")
                else:
                    self.used.add(atom)
                    terms.append(f"{times}a{atom}")
            return " + ".join([*terms, str(constant)] if constant or not terms else terms)
        if isinstance(x, Deferred):
            return f"{self.code(x.function)}{self.code(x.arguments)}"
        if isinstance(x, tuple):
            return f"({''.join(f'{self.code(item)}, ' for item in x)})"
        if x is None or type(x) in (int, bool, bytes):
            return repr(x)
        self.globals[name := f"constant{len(self.globals)}"] = x
        return name


def replay(trace: Trace, result: Any) -> Callable[[Any], Any]:
    """A function of `given`, which the variables' code reads.

    It gives `result`, a nest of tuples, with each Symbol worked out afresh; or None if any
    comparison in the trace would now come out otherwise.
    """
    writer = _Writer(trace)
    lines = [f"return {writer.code(result)}"]
    for number in reversed(range(len(trace.atoms))):  # since a step makes its operands used
        if number in writer.checks:
            lines.append(f"if {writer.checks[number]}: return None")
        if number in writer.checks or number in writer.used:
            lines.append(f"a{number} = {writer.step(number)}")
    exec("\n ".join(["def replayed(given):", *reversed(lines)]), writer.globals)
    return writer.globals["replayed"]
