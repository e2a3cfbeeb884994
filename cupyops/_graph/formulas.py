"""The expressions behind the public functions. Each takes its inputs' dtypes first."""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce

import numpy as np

from .._core.dtypes import DType
from .._core.rules.axpby import Steps
from .expression import Expression, Graph


@lru_cache(maxsize=1024)
def copy(source: DType, result: DType, library: str = "numpy") -> Expression:
    """With that library's conversion, so that one of its copies can be left to it at any time."""
    graph, value = Graph([source]), 0
    if library == "cupy" and source != result:
        return graph.finish(graph.apply("convert_as_cupy", result, value))
    if library == "torch" and source != result and result.name in ("float16", "bfloat16"):
        value = graph.convert(value, np.dtype(np.float32))  # and so it may round twice
    return graph.finish(graph.convert(value, result))


def rounds_apart(compute_dtype: DType, correct: bool) -> bool:
    """Whether to round correctly by a second method. The other dtypes have one for both."""
    return correct and compute_dtype.name in ("float32", "float64")


@lru_cache(maxsize=1024)
def power(
    base: DType, exponent: DType, compute_dtype: DType, result: DType, correct: bool, flags: bool
) -> Expression:
    """If it `flags`, a second output says whether the exponent is negative."""
    graph = Graph([base, exponent])
    operation = "correct_power" if rounds_apart(compute_dtype, correct) else "power"
    outputs = [graph.convert(graph.apply(operation, compute_dtype, 0, 1), result)]
    if flags:
        outputs.append(graph.apply("is_negative", compute_dtype, 1))
    return graph.finish(*outputs)


def is_negative(exponent: DType, compute_dtype: DType) -> Expression:
    graph = Graph([exponent])
    return graph.finish(graph.apply("is_negative", compute_dtype, 0))


def partials(inputs: Sequence[DType], result: DType, wanted: Sequence[bool]) -> Expression:
    """The inputs are a weight, a base and an exponent. `wanted` picks among the two partials."""
    graph = Graph(inputs)
    both = graph.apply_many("power_partials", result, 0, 1, 2)
    return graph.finish(*(value for value, is_wanted in zip(both, wanted) if is_wanted))


def axpby(
    inputs: Sequence[DType | None], steps: Steps, conj: bool, result: DType | None = None
) -> Expression:
    """``alpha * t + beta * add``, from those of t, alpha, add and beta that are not None."""
    graph = Graph([dtype for dtype in inputs if dtype is not None])
    numbers = iter(range(len(inputs)))
    value, (alpha, add, beta) = (
        next(numbers),
        [x if x is None else next(numbers) for x in inputs[1:]],
    )
    if conj and graph.dtypes[value].kind == "c":
        value = graph.apply("conjugate", graph.dtypes[value], value)
    if alpha is not None:
        value = graph.apply("multiply", steps.scaled, alpha, value)
    if add is not None and beta is None:
        value = graph.apply("add", steps.total, value, add)
    elif add is not None and beta is not None:
        weighted = graph.apply("multiply", steps.weighted, beta, add)
        total = graph.apply("add", steps.total, value, weighted)
        value = graph.apply("where", steps.total, beta, total, value)  # as in BLAS, 0 hides a NaN
    value = graph.convert(value, steps.total)
    return graph.finish(value if result is None else graph.convert(value, result))


@lru_cache(maxsize=64)
def union(dtype: DType, count: int) -> Expression:
    """The one input that is not zero."""
    graph = Graph([dtype] * count)
    return graph.finish(reduce(partial(graph.apply, "bitwise_or", dtype), range(count)))
