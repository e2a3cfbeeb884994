"""A power's higher derivatives, each in closed form.

Differentiating one formula to get the next would multiply 0 by infinity at a base of zero, where
the derivative itself is finite. So a framework only ever raises the order.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import comb
from operator import mul
from typing import Any, TypeAlias

Order: TypeAlias = tuple[int, int]  # how often by the base, and how often by the exponent
BY_BASE, BY_EXPONENT = (1, 0), (0, 1)


def raised(order: Order, by: Order) -> Order:
    return order[0] + by[0], order[1] + by[1]


def _falling_factorial(y: Any, length: int, derivatives: int) -> list[Any]:
    """y (y - 1) ... (y - length + 1), and so many of its derivatives. Its zeros are exact."""
    values: list[Any] = [1] + [0] * derivatives
    for root in range(length):
        lower = [0, *values]
        values = [(y - root) * value + j * lower[j] for j, value in enumerate(values)]
    return values


def derivative(xp: Any, power: Callable[[Any, Any], Any], x: Any, y: Any, order: Order) -> Any:
    """By Leibniz's rule, from P(y) x^(y - a) for `a` times by the base. `xp` is the framework."""
    by_base, by_exponent = order
    lowered, logarithm = power(x, y - by_base), xp.log(x) if by_exponent else None
    result = xp.zeros_like(lowered)
    factors = _falling_factorial(y, by_base, min(by_base, by_exponent))
    for j, factor in enumerate(factors):
        term = comb(by_exponent, j) * factor * lowered
        for _ in range(by_exponent - j):
            term = term * logarithm
        result = result + xp.where((lowered == 0) | (factor == 0), 0, term)
    if not by_base:  # 0**y jumps at 0, where the first derivative is taken to be 0
        return xp.where((x == 0) & (y == 0), 0, result)
    return result


def weighted(xp: Any, weights: Sequence[Any], value: Any, order: Order) -> Any:
    """Tangents or gradients, times the `value` of a derivative of this order.

    Those by the exponent have logarithms, which are infinite at 0 even for a whole exponent. With
    no weight, they must not spoil a derivative in another direction.
    """
    weight = reduce(mul, weights)
    product = weight * value
    return xp.where(weight == 0, 0, product) if order[1] and sum(order) > 1 else product


def total(terms: list[Any]) -> Any:
    """The sum of those that are not None; or None."""
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None
