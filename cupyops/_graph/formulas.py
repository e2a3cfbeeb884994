"""The arithmetic behind cupyops' own functions."""

from functools import lru_cache, partial, reduce

import numpy as np

from .._core.dtypes import DType
from .._core.rules.axpby import Steps
from .expression import Expression, apply, convert, expression_of, leaves_of
from .node import Node


def conversion(value: Node, dtype: DType, library: str = "numpy") -> Node:
    """With that library's bits, so that one of its copies can be left to it at any time."""
    if library == "torch" and value.dtype != dtype and dtype.name in ("float16", "bfloat16"):
        value = convert(value, np.dtype(np.float32))  # and so it may round twice
    return convert(value, dtype, "convert_as_cupy" if library == "cupy" else "convert")


@lru_cache(maxsize=1024)
def copy(source: DType, result: DType) -> Expression:
    leaves = leaves_of([source])
    return expression_of(leaves, convert(leaves[0], result))


def rounds_apart(compute_dtype: DType, correct: bool) -> bool:
    """Whether to round correctly by a second method. The other dtypes have one for both."""
    return correct and compute_dtype.name in ("float32", "float64")


def power(base: Node, exponent: Node, compute_dtype: DType, correct: bool = False) -> Node:
    primitive = "correct_power" if rounds_apart(compute_dtype, correct) else "power"
    return apply(primitive, compute_dtype, base, exponent)


def axpby(
    value: Node, alpha: Node | None, add: Node | None, beta: Node | None, steps: Steps, conj: bool
) -> Node:
    """``alpha * value + beta * add``, without the terms that are None."""
    if conj and value.dtype.kind == "c":
        value = apply("conjugate", value.dtype, value)
    if alpha:
        value = apply("multiply", steps.scaled, alpha, value)
    if add and beta:
        total = apply("add", steps.total, value, apply("multiply", steps.weighted, beta, add))
        value = apply("where", steps.total, beta, total, value)  # as in BLAS, 0 hides a NaN
    elif add:
        value = apply("add", steps.total, value, add)
    return convert(value, steps.total)


def union(dtype: DType, count: int) -> Expression:
    """The one input that is not zero."""
    leaves = leaves_of([dtype] * count)
    return expression_of(leaves, reduce(partial(apply, "bitwise_or", dtype), leaves))
