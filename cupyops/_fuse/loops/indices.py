"""Works out where a view begins, and how long it is, from an index that follows the counters."""

import ast
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

from ..groups.arrays import DeclinedError
from ..groups.program import Host
from .program import LoopProgram

# Each product of variables, with its coefficient.
Polynomial: TypeAlias = dict[tuple[str, ...], int]

NOT_A_VECTOR = "a slice changes its length from turn to turn, and is not a plain vector"


def _sum(first: Polynomial, second: Polynomial, sign: int = 1) -> Polynomial:
    total = {x: first.get(x, 0) + sign * second.get(x, 0) for x in first | second}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def _product(first: Polynomial, second: Polynomial) -> Polynomial:
    total = Counter[tuple[str, ...]]()
    for one, other in product(first, second):
        total[tuple(sorted(one + other))] += first[one] * second[other]
    return _sum({}, total)


class Extent(NamedTuple):
    """Of a vector that is *ragged*, in that its length changes from turn to turn."""

    code: str
    most: int
    moving_part: Polynomial  # two that differ in this are seldom of one length


class Picked(NamedTuple):
    like: tuple[Any, ...]  # an index that gives the same strides, and the same shape unless ragged
    offset: str  # the code of its bytes from the array's address
    extent: Extent | None


class Indices:
    """It follows the arithmetic on integers, so as to see that ``i : i + k`` has one length."""

    def __init__(self, program: LoopProgram) -> None:
        self._program, self._polynomials = program, dict[str, Polynomial]()

    def _polynomial(self, host: Host) -> Polynomial:
        if host.is_constant:
            return {(): int(host.value)}
        return self._polynomials.get(host.code, {(host.code,): 1})

    def note(self, result: Any, operator: ast.AST, operands: Sequence[Any]) -> None:
        if not all(isinstance(x, Host) and type(x.value) is int for x in operands):
            return
        first, last = self._polynomial(operands[0]), self._polynomial(operands[-1])
        if isinstance(operator, ast.Add | ast.Sub):
            sign = 1 if isinstance(operator, ast.Add) else -1
            self._polynomials[result.code] = _sum(first, last, sign)
        elif isinstance(operator, ast.Mult) and len(first) * len(last) <= 16:
            self._polynomials[result.code] = _product(first, last)
        elif isinstance(operator, ast.USub):
            self._polynomials[result.code] = _sum({}, first, -1)

    def _parts(self, host: Host) -> Sequence[Host]:
        """Of a tuple or a slice."""
        program, value = self._program, host.value
        if not host.is_constant and host.code in program.parts:
            return program.parts[host.code]
        program.equal(host)
        items = value if type(value) is tuple else (value.start, value.stop, value.step)
        return [*map(program.constant, items)]

    def _span(self, start: Host, stop: Host, step: int, size: int) -> Polynomial:
        """From one end of a slice to the other, if neither is clipped."""

        def end(host: Host, usual: int) -> Polynomial:
            if host.value is None:
                return {(): usual}
            is_from_the_end = host.is_constant and host.value < 0
            return _sum(self._polynomial(host), {(): size * is_from_the_end})

        first, last = (0, size) if step > 0 else (size - 1, -1)
        return _sum(end(stop, last), end(start, first), -1)

    def _sliced(self, item: Host, size: int) -> tuple[slice, str, Extent | None]:
        """A slice that is like it, the code of its first index, and its extent if that changes."""
        program, (start, stop, given_step) = self._program, self._parts(item)
        step, extent = 1 if given_step.value is None else int(program.equal(given_step)), None
        ends = f"{start.code}:{stop.code}:{step}"
        picked = program.derive(f"{program.constant(range(size)).code}[{ends}]", may_raise=True)
        span = self._span(start, stop, step, size)
        moving = {term: x for term, x in span.items() if any(map(program.changes, term))}
        if not program.changes(picked):
            length = len(range(size)[item.value])
            program.guard_layout(f"len({picked}) == {length}")
        elif moving:
            length = len(range(size)[::step])
            extent = Extent(program.derive(f"len({picked})"), length, moving)
        else:
            terms = (" * ".join([str(x), *term]) for term, x in span.items())
            distance = program.equal(program.compute(" + ".join(terms) or "0"))
            length = min(len(range(0, distance, step)), len(range(size)[::step]))
            program.check(f"len({picked}) == {length}")
        like = slice(0, length * step, step) if step > 0 else slice(-1, length * step - 1, step)
        return like, f"{picked}.start", extent

    def pick(self, sample: Any, index: Host) -> Picked:
        """From an array with the sample's layout."""
        program, items = self._program, self._parts(index)
        taken = sum(x.value is not None and x.value is not Ellipsis for x in items)
        if taken > sample.ndim:
            raise DeclinedError("an array has more indices than axes")
        like, offsets, extents, axis = list[Any](), ["0"], list[Extent | None](), 0
        for item in items:
            if item.value is None or item.value is Ellipsis:
                like.append(item.value)
                axis += (sample.ndim - taken) * (item.value is Ellipsis)
                continue
            size, stride = sample.shape[axis], sample.strides[axis]
            if type(item.value) is slice:
                own, first, extent = self._sliced(item, size)
                like, extents = [*like, own], [*extents, extent]
            else:
                first = program.derive(f"{program.constant(range(size)).code}[{item.code}]", True)
                like.append(0)
            offsets.append(f"{first} * {stride}")
            axis += 1
        offset = " + ".join(offsets[1:] or offsets)
        return Picked(tuple(like), offset, next(filter(None, extents), None))
