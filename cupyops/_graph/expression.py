"""An expression: operations in order, each on values that come before it.

Values are numbered: first the inputs, and then each node's results.
"""

from collections.abc import Iterable, Iterator, Sequence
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
    def borrowed(self) -> list[str]:
        """The pieces of another library's C++ that it runs."""
        return [piece for node in self.nodes for piece in OPERATIONS[node.operation].borrowed]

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
        self._unsealed: set[int] = set()

    @classmethod
    def continuing(cls, expression: Expression) -> "Graph":
        """With that expression's values, under the same numbers."""
        graph = cls(expression.inputs)
        graph.inline(expression, range(len(expression.inputs)))
        return graph

    def inline(self, expression: Expression, inputs: Iterable[int]) -> list[int]:
        """Adds its operations, on these values. Returns its outputs."""
        values = list(inputs)
        for node in expression.nodes:
            values += self._add(node._replace(arguments=tuple([values[i] for i in node.arguments])))
        return [values[output] for output in expression.outputs]

    def _add(self, node: Node) -> range:
        if node not in self._results:
            check_limit(len(self._results) + 1, MAX_NODES, "operations in an expression")
            row, first = OPERATIONS[node.operation], len(self.dtypes)
            self.dtypes += row.gives(node.compute_dtype)
            self._results[node] = results = range(first, len(self.dtypes))
            if row.borrowed:
                self._unsealed.update(results)
        return self._results[node]

    def seal(self, value: int) -> int:
        """The same, in a form that the compiler cannot fuse with the next operation."""
        if self.dtypes[value].char not in "fdFD" and self.dtypes[value].kind not in "iu":
            return value
        return self._add(Node("seal", self.dtypes[value], (value,)))[0]

    def sealed(self, value: int) -> int:
        """Sealed if it comes from borrowed code."""
        return self.seal(value) if value in self._unsealed else value

    def apply_many(self, operation: str, compute_dtype: DType, *values: int) -> range:
        """The results of an operation. Its arguments are first converted as its row says."""
        row = OPERATIONS[operation]
        arguments = tuple(
            self.sealed(value if dtype is None else self.convert(value, dtype))
            for value, dtype in zip(values, row.takes(compute_dtype), strict=True)
        )
        return self._add(Node(operation, compute_dtype, arguments))

    def apply(self, operation: str, compute_dtype: DType, *values: int) -> int:
        (result,) = self.apply_many(operation, compute_dtype, *values)
        return result

    def convert(self, value: int, dtype: DType) -> int:
        return value if self.dtypes[value] == dtype else self.apply("convert", dtype, value)

    def finish(self, *outputs: int) -> Expression:
        check_limit(len(outputs), MAX_OUTPUTS, "outputs of an expression")
        return Expression(self._inputs, tuple(self._results), outputs)
