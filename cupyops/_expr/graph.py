"""An expression: operations in order, each on values that come before it.

Values are numbered: first the inputs, and then each node's results.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.dtypes import DType
from .._core.limits import check_limit
from .operations import OPERATIONS, Cost

MAX_INPUTS, MAX_OUTPUTS, MAX_NODES = 16, 8, 256


class Node(NamedTuple):
    operation: str
    compute_dtype: DType
    arguments: tuple[int, ...]


class Expression(NamedTuple):
    inputs: tuple[DType, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @property
    def only_converts(self) -> bool:
        """Whether it is a copy, perhaps to another dtype."""
        alone = len(self.inputs) == len(self.outputs) == 1
        return alone and all(node.operation.startswith("convert") for node in self.nodes)

    @property
    def borrowed(self) -> str:
        """Another library's C++, if that is what it runs."""
        return "".join(OPERATIONS[node.operation].borrowed for node in self.nodes)

    def walk(self, flags: Sequence[bool]) -> Iterator[tuple[Node, list[bool]]]:
        """Each node, with its arguments' flags. A result has one if all its arguments do."""
        known = list(flags)
        for node in self.nodes:
            own = [known[argument] for argument in node.arguments]
            known += [all(own)] * len(OPERATIONS[node.operation].gives(node.compute_dtype))
            yield node, own

    def cost(self, uniform: Sequence[bool]) -> Cost:
        """`uniform` says which inputs are the same throughout."""
        costs = [OPERATIONS[n.operation].cost(n.compute_dtype, u) for n, u in self.walk(uniform)]
        costly = [cost for cost in costs if cost.instructions]
        if len(costly) == 1:
            return costly[0]
        return Cost(sum(cost.instructions for cost in costly), any(cost.tables for cost in costly))

    def evaluate(self, inputs: Sequence[Any]) -> list[Any]:
        """By NumPy, on arrays of the inputs' dtypes."""
        values = list(inputs)
        for name, compute_dtype, arguments in self.nodes:
            if not (function := OPERATIONS[name].numpy):
                raise NotImplementedError(f"{name} runs only on a GPU")
            found = function(compute_dtype, *(values[i] for i in arguments))
            values += map(np.asanyarray, found if isinstance(found, tuple) else (found,))
        return [values[output] for output in self.outputs]


class Graph:
    """Builds an expression. The same node is never added twice."""

    def __init__(self, inputs: Sequence[DType]) -> None:
        check_limit(len(inputs), MAX_INPUTS, "inputs to an expression")
        self._inputs = tuple(inputs)
        self.dtypes = list(inputs)  # of every value
        self._results: dict[Node, range] = {}

    def apply_many(self, operation: str, compute_dtype: DType, *values: int) -> range:
        """The results of an operation. Its arguments are first converted as its row says."""
        row = OPERATIONS[operation]
        arguments = tuple(
            value if dtype is None else self.convert(value, dtype)
            for value, dtype in zip(values, row.takes(compute_dtype), strict=True)
        )
        if (node := Node(operation, compute_dtype, arguments)) not in self._results:
            check_limit(len(self._results) + 1, MAX_NODES, "operations in an expression")
            first = len(self.dtypes)
            self.dtypes += row.gives(compute_dtype)
            self._results[node] = range(first, len(self.dtypes))
        return self._results[node]

    def apply(self, operation: str, compute_dtype: DType, *values: int) -> int:
        (result,) = self.apply_many(operation, compute_dtype, *values)
        return result

    def convert(self, value: int, dtype: DType) -> int:
        return value if self.dtypes[value] == dtype else self.apply("convert", dtype, value)

    def finish(self, *outputs: int) -> Expression:
        check_limit(len(outputs), MAX_OUTPUTS, "outputs of an expression")
        expression = Expression(self._inputs, tuple(self._results), outputs)
        if expression.borrowed:  # the compiler may fuse its products with the next one's sums
            check_limit(len(expression.nodes), 1, "operations in an expression that borrows one")
        return expression
