"""A reduction: an expression of each element, reducers of its outputs, and one of their results."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from .._core.dtypes import DType, cpp_type, real_dtype
from .._core.layout import round_up
from .expression import Expression, expression_of, leaves_of, seal

INDEX, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)
SHORT_COUNT = np.dtype(np.uint32)  # which counts the elements of all but the longest
_SUMS, _INTEGERS, _EXTREMES = (f"reducers/{name}.cuh" for name in ("sums", "integers", "extremes"))
MAX_INTEGER_VARIANCE_LENGTH = 2**34  # for elements of 16 bits


class ReducerKind(NamedTuple):
    """A row of the table of reducers."""

    cpp: str  # {T} is the elements' type, and {Count} one that can count them
    header: str
    state: Callable[[DType, DType], tuple[DType, ...]]  # its members, from those two dtypes
    gives: Callable[[DType], DType] = lambda dtype: dtype
    indexes: bool = False  # whether it needs each element's position, in C order


def _extreme(largest: str) -> ReducerKind:
    return ReducerKind(
        f"Extreme<{{T}}, {largest}, {{skips_nans}}>", _EXTREMES, lambda own, _: (own,)
    )


def _first_extreme(largest: str) -> ReducerKind:
    cpp = f"FirstExtreme<{{T}}, {{Count}}, {largest}>"
    return ReducerKind(cpp, _EXTREMES, lambda own, count: (own, count), indexes=True)


def _position(largest: str) -> ReducerKind:
    cpp = f"PositionOfExtreme<{{T}}, {{Count}}, {largest}, {{skips_nans}}>"
    return ReducerKind(
        cpp, _EXTREMES, lambda own, count: (own, count), lambda _: INDEX, indexes=True
    )


REDUCERS = {
    "sum": ReducerKind("SumOf<{T}>", _SUMS, lambda own, _: (own,)),
    "prod": ReducerKind("ProductOf<{T}>", _SUMS, lambda own, _: (own,)),
    "mean": ReducerKind("Mean<PlainSum, {T}>", _SUMS, lambda own, _: (own,)),
    "nanmean": ReducerKind(
        "NanMean<PlainSum, {T}, {Count}>", _SUMS, lambda own, count: (own, count)
    ),
    # These are for elements whose partial results could overflow.
    "guarded_sum": ReducerKind("GuardedSum<{T}>", _SUMS, lambda own, _: (own, own)),
    "guarded_prod": ReducerKind(
        "GuardedProduct<{T}>", "reducers/products.cuh", lambda own, _: (own, INDEX)
    ),
    "guarded_mean": ReducerKind("Mean<GuardedSum, {T}>", _SUMS, lambda own, _: (own, own)),
    "guarded_nanmean": ReducerKind(
        "NanMean<GuardedSum, {T}, {Count}>", _SUMS, lambda own, count: (own, own, count)
    ),
    "var": ReducerKind(
        "Variance<{T}, {Count}, {skips_nans}, {ddof}>",
        "reducers/variance.cuh",
        lambda own, count: (own, own, real_dtype(own), count),
        real_dtype,
    ),
    "integer_sum": ReducerKind("IntegerSum<{T}>", _INTEGERS, lambda *_: (INDEX,), lambda _: INDEX),
    "integer_mean": ReducerKind(
        "IntegerMean<{T}>", _INTEGERS, lambda *_: (INDEX,), lambda _: _FLOAT64
    ),
    "integer_var": ReducerKind(
        "IntegerVariance<{T}, {ddof}>", _INTEGERS, lambda *_: (INDEX, INDEX), lambda _: _FLOAT64
    ),
    "max": _extreme("true"),
    "min": _extreme("false"),
    "complex_max": _first_extreme("true"),
    "complex_min": _first_extreme("false"),
    "argmax": _position("true"),
    "argmin": _position("false"),
}


class Reducer(NamedTuple):
    name: str
    dtype: DType  # of its elements, which is no 16-bit float
    skips_nans: bool = False
    ddof: int = 0

    @property
    def kind(self) -> ReducerKind:
        return REDUCERS[self.name]


def _struct(members: list[tuple[int, int]]) -> tuple[int, int]:
    """The size and alignment of a C++ struct, from its members'."""
    size, widest = 0, max(alignment for _, alignment in members)
    for own, alignment in members:
        size = round_up(size, alignment) + own
    return round_up(size, widest), widest


class Reduction(NamedTuple):
    before: Expression  # with an output for each reducer
    reducers: tuple[Reducer, ...]
    after: Expression  # with an input for each, and then any others

    @property
    def indexes(self) -> bool:
        return any(reducer.kind.indexes for reducer in self.reducers)

    @property
    def is_heavy(self) -> bool:
        cost = self.before.cost()
        many = len(self.reducers) > 2
        return (
            many or not cost.cheap or any(x.name in ("var", "guarded_prod") for x in self.reducers)
        )

    @property
    def headers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(reducer.kind.header for reducer in self.reducers))

    def reducer_in_cpp(self, count: DType) -> str:
        names = [
            x.kind.cpp.format(
                T=cpp_type(x.dtype),
                Count=cpp_type(count),
                skips_nans=str(x.skips_nans).lower(),
                ddof=x.ddof,
            )
            for x in self.reducers
        ]
        return f"Together<{', '.join(names)}>"

    def state_bytes(self, count: DType) -> int:
        """Of all its reducers' states, as a Tuple holds them."""
        states = [
            _struct([(x.itemsize, x.alignment) for x in reducer.kind.state(reducer.dtype, count)])
            for reducer in self.reducers
        ]
        tail = states.pop()
        while states:
            tail = _struct([states.pop(), tail])
        return tail[0]


def in_one_pass(parts: Mapping[int, Reduction], after: Expression) -> Reduction:
    """Reductions of the same inputs. Each gives `after` the input that it is listed under."""
    shared = next(iter(parts.values())).before.inputs
    elements = [output for part in parts.values() for output in part.before.outputs]
    reducers = tuple([reducer for part in parts.values() for reducer in part.reducers])

    others = [leaf.dtype for leaf in after.inputs if leaf.detail not in parts]
    leaves = leaves_of([x.kind.gives(x.dtype) for x in reducers] + others)
    unused, results = iter(leaves), {}
    for number, part in parts.items():
        (result,) = part.after.on([*islice(unused, len(part.reducers))])
        # Without a seal, the compiler could merge a reducer's last product with the next sum.
        results[number] = seal(result) if after.borrowed else result
    given = [results.get(leaf.detail) or next(unused) for leaf in after.inputs]
    before = expression_of(shared, *elements)
    return Reduction(before, reducers, expression_of(leaves, *after.on(given)))


class Sweep(NamedTuple):
    """Reductions along the last axes, whose results are broadcast back into an expression.

    All its expressions take the same inputs. Each stage gives one of those a value for each row.
    """

    rank: int  # of a row
    stages: tuple[tuple[int, Reduction | Expression], ...]  # each with the number of its input
    final: Expression
