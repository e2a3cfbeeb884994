"""Integers that record what is done with them, so that one plan can serve many extents.

The planner runs once on Symbols in place of extents and strides. Arithmetic builds formulas, and
each comparison confines a formula to the range in which it would come out the same. The trace then
becomes a short function, which checks those ranges and works out the plan's numbers. So a plan from
a trace is exactly the one that the planner would make. PyTorch's SymInt works on this principle.

A Symbol is no subclass of int, so compiled code cannot read it unnoticed: it has to ask for the
value, which pins the Symbol to that value.
"""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

UNBOUNDED = 1 << 200  # in place of infinity, since it stays an integer under division


class NotGeneralError(Exception):
    """The plan holds only for these very extents."""


class Atom(NamedTuple):
    """A variable, which has no operands; or a step that is not linear in its operands."""

    function: Any  # for a variable, the code that reads it
    operands: tuple[Any, ...]


class Deferred(NamedTuple):
    """A call that waits for the values of the Symbols among its arguments."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Trace:
    def __init__(self) -> None:
        self.atoms: list[Atom] = []  # each after its operands
        self.ranges: list[tuple[int, int]] = []  # to which each is confined, ends included
        self._known: dict[tuple[Any, ...], Symbol] = {}
        self._free: set[int] = set()  # the variables that are not pinned

    def variable(self, code: str, value: int) -> Any:
        self._free.add(len(self.atoms))
        return self._add(Atom(code, ()), value)

    def _add(self, atom: Atom, value: int) -> "Symbol":
        self.atoms.append(atom)
        self.ranges.append((-UNBOUNDED, UNBOUNDED))
        return Symbol(self, {len(self.atoms) - 1: 1}, 0, value)

    def apply(self, function: Callable[..., int], *operands: Any) -> Any:
        forms = [(x.constant, *sorted(x.terms.items())) if is_symbol(x) else x for x in operands]
        if (key := (function, *forms)) not in self._known:
            value = function(*map(value_of, operands))
            self._known[key] = self._add(Atom(function, operands), value)
        return self._known[key]

    def confine(self, number: int, low: int, high: int) -> None:
        """A range is passed down to the operand where it can be, so that many merge into one."""
        function, operands = self.atoms[number]
        if function is operator.floordiv and not is_symbol(operands[1]):
            return operands[0].confine(low * operands[1], (high + 1) * operands[1] - 1)
        if function is int.bit_length:
            least = 1 << (low - 1) if low > 0 else 0
            return operands[0].confine(least, (1 << min(high, UNBOUNDED.bit_length())) - 1)
        if function is operator.lshift and not is_symbol(operands[0]):  # which is then 1
            return operands[1].confine(max(low - 1, 0).bit_length(), high.bit_length() - 1)
        low, high = max(low, self.ranges[number][0]), min(high, self.ranges[number][1])
        self.ranges[number] = low, high
        if low == high and number in self._free:
            self._free.remove(number)
            if not self._free:
                raise NotGeneralError
        return None


def _pinning(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: function(int(self), other)


class Symbol:
    """A constant plus a sum of atoms, each with its factor."""

    __slots__ = "constant", "terms", "trace", "value"
    __array_ufunc__ = None  # NumPy's scalars then leave their operators to this class

    def __init__(self, trace: Trace, terms: dict[int, int], constant: int, value: int) -> None:
        self.trace, self.terms, self.constant, self.value = trace, terms, constant, value

    def _over(self, divisor: int) -> Any:
        """The quotient by a divisor of every factor."""
        if divisor == 1:
            return self
        terms = {atom: factor // divisor for atom, factor in self.terms.items()}
        return Symbol(self.trace, terms, self.constant // divisor, self.value // divisor)

    def _factored(self) -> tuple[int, Any]:
        """A number and a Symbol whose product this is, such that its multiples share the Symbol."""
        common = math.gcd(self.constant, *self.terms.values())
        common *= 1 if self.terms[min(self.terms)] > 0 else -1
        return common, self._over(common)

    # ---- Arithmetic ----

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int):
            return Symbol(self.trace, self.terms, self.constant + other, self.value + other)
        if not is_symbol(other):
            return int(self) + other
        summed = {atom: self.terms.get(atom, 0) + factor for atom, factor in other.terms.items()}
        terms = {atom: factor for atom, factor in (self.terms | summed).items() if factor}
        constant = self.constant + other.constant
        return Symbol(self.trace, terms, constant, self.value + other.value) if terms else constant

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            terms = {atom: factor * other for atom, factor in self.terms.items()}
            return Symbol(self.trace, terms, self.constant * other, self.value * other)
        if not is_symbol(other):
            return int(self) * other
        (own, first), (others, second) = self._factored(), other._factored()
        pair = sorted([first, second], key=lambda x: (sorted(x.terms.items()), x.constant))
        return self.trace.apply(operator.mul, *pair) * (own * others)

    def __floordiv__(self, divisor: Any) -> Any:
        if not (is_symbol(divisor) or isinstance(divisor, int)):
            return int(self) // divisor
        if divisor < 0:
            return -self // -divisor
        if not divisor:
            raise ZeroDivisionError
        if is_symbol(divisor):
            (own, first), (others, second) = self._factored(), divisor._factored()
            if not is_symbol(first - second) and first.value == second.value:
                return own // others
            return self.trace.apply(operator.floordiv, self, divisor)
        common = math.gcd(divisor, *self.terms.values())
        if common == divisor:
            return self._over(divisor)
        return self.trace.apply(operator.floordiv, self._over(common), divisor // common)

    def __rfloordiv__(self, dividend: Any) -> Any:
        if isinstance(dividend, int) and self > 0:
            return self.trace.apply(operator.floordiv, dividend, self)
        return dividend // int(self)

    def __mod__(self, divisor: Any) -> Any:
        if not (isinstance(divisor, int) and divisor > 0):
            return self - self // divisor * divisor
        common = math.gcd(divisor, *self.terms.values())
        if common == divisor:
            return self.constant % divisor
        remainder = self.trace.apply(operator.mod, self._over(common), divisor // common)
        return remainder * common + self.constant % common

    def __rmod__(self, dividend: Any) -> Any:
        return dividend - dividend // self * self

    def __rlshift__(self, other: int) -> Any:
        if self < 0:
            raise ValueError("negative shift count")
        return self.trace.apply(operator.lshift, 1, self) * other

    def bit_length(self) -> Any:
        return self.trace.apply(int.bit_length, abs(self))

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    __radd__, __rmul__ = __add__, __mul__
    __truediv__ = _pinning(operator.truediv)
    __rtruediv__ = _pinning(lambda divisor, dividend: dividend / divisor)

    # ---- Whatever the planner may branch on ----

    def confine(self, low: int, high: int) -> None:
        if len(self.terms) == 1:
            ((atom, factor),) = self.terms.items()
        else:
            factor, core = (self - self.constant)._factored()
            (atom,) = self.trace.apply(operator.pos, core).terms
        low, high = low - self.constant, high - self.constant
        low, high = (low, high) if factor > 0 else (high, low)
        self.trace.confine(atom, -(-low // factor), high // factor)

    def __le__(self, other: Any) -> bool:
        if is_symbol(other):
            return bool(self - other <= 0)
        if abs(other) < UNBOUNDED:
            limit = math.floor(other)
            self.confine(*((-UNBOUNDED, limit) if self.value <= limit else (limit + 1, UNBOUNDED)))
        return bool(self.value <= other)

    def __lt__(self, other: Any) -> bool:
        if isinstance(other, float):
            return self <= (math.ceil(other) - 1 if math.isfinite(other) else other)
        return bool(self <= other - 1)

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __eq__(self, other: object) -> bool:
        if is_symbol(other):
            return self is other or bool(self - other == 0)
        return hasattr(other, "__float__") and self <= other and self >= other

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.confine(self.value, self.value)
        return self.value

    def __float__(self) -> float:
        return float(int(self))

    def __format__(self, specification: str) -> str:
        return format(int(self), specification)

    def __repr__(self) -> str:
        return repr(int(self))

    def __hash__(self) -> int:
        raise NotGeneralError  # a cache would keep the Symbol, and hand it to another call

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotGeneralError


def is_symbol(x: Any) -> bool:
    return type(x) is Symbol


def value_of(x: Any) -> Any:
    """At the call that is traced."""
    return x.value if is_symbol(x) else x


def _gcd_of_two(a: Any, b: Any) -> Any:
    a, b = (a, b) if is_symbol(a) else (b, a)
    if not is_symbol(a):
        return math.gcd(a, b)
    if is_symbol(b):
        (own, first), (others, second) = a._factored(), b._factored()
        if not is_symbol(first - second) and first.value == second.value:
            return abs(first) * math.gcd(own, others)
    elif not b or not is_symbol(a % abs(b)):
        return math.gcd(a % abs(b), b) if b else abs(a)
    return a.trace.apply(math.gcd, a, b)


def gcd(*numbers: int) -> int:
    """As math.gcd, which would pin a Symbol."""
    return reduce(_gcd_of_two, numbers) if Symbol in map(type, numbers) else math.gcd(*numbers)


def packed(words: Sequence[int], bits: int) -> Any:
    """The bytes of unsigned words, which wrap. With Symbols among them, the result is Deferred."""
    code, modulus = "I" if bits == 32 else "Q", 1 << bits
    words = [word % modulus for word in words]
    if Symbol not in map(type, words):
        return struct.pack(f"={len(words)}{code}", *words)
    layout, parts = "=", list[Any]()
    for varies, run in groupby(words, is_symbol):
        own: list[Any] = [*run]
        own = own if varies else [packed(own, bits)]
        layout += code * len(own) if varies else f"{len(own[0])}s"
        parts += own
    return Deferred(struct.Struct(layout).pack, tuple(parts))
