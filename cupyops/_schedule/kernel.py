"""Gathers the operations of one kernel, folding views into the addresses of its inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._core.dtypes import DType
from .._core.layout import Shape, contiguous
from .._fuse.groups.values import Value, seen
from .._graph.expression import MAX_INPUTS, MAX_NODES, MAX_OUTPUTS, Expression, Graph
from .._graph.reduction import Reduction, Sweep
from .._traversals.policy import Target
from .._traversals.sweep import suits_sweeping
from .plan import Buffer, Scalar

MAX_OPERATIONS = MAX_NODES // 4  # each may bring conversions and a seal
MAX_STAGES = 6
# Costly work is stored first if a broadcast would repeat it so often, over so many elements.
MIN_REPEATS, MIN_REPEATED_ELEMENTS = 4, 1 << 16

AT_A_LIMIT = (
    f"a kernel takes at most {MAX_INPUTS} arrays and scalars, and {MAX_OPERATIONS} operations"
)
BROADCAST = "costly work would be repeated across a broadcast"
REDUCED = "a reduction's result is needed before the rest"

# From an operation's own elements to the kernel's: each step is a view, or a shape to broadcast to.
Path: TypeAlias = tuple[Value | Shape, ...]


class CutError(Exception):
    """That value must be in memory before this kernel can run."""

    def __init__(self, value: Value, reason: str) -> None:
        super().__init__(reason)
        self.value = value


@dataclass(frozen=True, eq=False)
class Term:
    """A value at the kernel's elements. One with no `value` is an input."""

    inputs: frozenset[Any]  # the Buffers, Scalars and stages that it needs
    value: Value | None = None
    arguments: tuple["Term", ...] = ()
    operations: frozenset[int] = frozenset()  # their terms' numbers


def along(buffer: Buffer, path: Path) -> Buffer:
    for step in path:
        if isinstance(step, tuple):
            buffer = buffer.seen_as(buffer.layout.broadcast_to(step))
        else:
            assert step.view
            buffer = seen(buffer, step.view)
    return buffer


def _moving_strides(buffer: Buffer) -> Shape:
    return buffer.layout.broadcast_to(buffer.layout.shape).strides


class FusedKernel:
    def __init__(
        self,
        shape: Shape,
        stored: Mapping[Value, Buffer],
        must_store: Callable[[Value, bool], str],
        is_costly: Callable[[Value], bool],
        target: Target | None,
    ) -> None:
        """`must_store` is told whether a value would be seen as it is. With no `target`, no
        reduction joins in."""
        self._shape, self._stored, self._target = shape, stored, target
        self._must_store, self._is_costly = must_store, is_costly
        self._terms: dict[tuple[Value, Path], Term] = {}
        self.inputs: dict[Any, DType] = {}  # by Buffer, Scalar, stage or reduction
        self.stages: dict[Value, Term] = {}
        self.reductions: list[Value] = []  # whose results it takes as they are
        self._row_rank = 0

    def _input(self, source: Any, dtype: DType) -> Term:
        self.inputs[source] = dtype
        return Term(frozenset([source]), arguments=(source,))

    def term(self, value: Value, path: Path = ()) -> Term:
        if (value, path) not in self._terms:
            self._terms[value, path] = self._new_term(value, path)
        return self._terms[value, path]

    def _new_term(self, value: Value, path: Path) -> Term:
        if value in self._stored:
            buffer = along(self._stored[value], path)
            layout = buffer.layout.broadcast_to(self._shape)
            return self._input(buffer.seen_as(layout), layout.dtype)
        if value.view:
            return self.term(value.arrays[0], (value, *path))
        if reason := self._must_store(value, not path):
            raise CutError(value, reason)
        if value.reduction and self._target and not path:
            self.reductions.append(value)
            return self._input(value, value.layout.dtype)
        if value.reduction:
            if not self._sweeps(value, path):
                raise CutError(value, REDUCED)
            return self._stage(value, lambda: self.term(value.arrays[0]))
        size = int(np.prod(self._shape))
        if size >= MIN_REPEATS * value.layout.size and self._is_costly(value):
            operation = self._operation(value, path)
            if any(x in self.stages for x in operation.inputs) and self._by_rows(value, path):
                return self._stage(value, lambda: operation)
            if size >= MIN_REPEATED_ELEMENTS:
                raise CutError(value, BROADCAST)
            return operation
        return self._operation(value, path)

    def _operation(self, value: Value, path: Path) -> Term:
        shape = value.layout.shape
        arguments = tuple(
            self.term(x, path if x.layout.shape == shape else (shape, *path))
            if isinstance(x, Value)
            else self._input(*x)
            for x in value.arguments
        )
        inputs = frozenset().union(*(x.inputs for x in arguments))
        operations = frozenset([len(self._terms)]).union(*(x.operations for x in arguments))
        if len(inputs) > MAX_INPUTS or len(operations) > MAX_OPERATIONS:
            largest = max(arguments, key=lambda x: (len(x.inputs), len(x.operations)))
            raise CutError(largest.value or largest.arguments[0], AT_A_LIMIT)  # type: ignore[arg-type]
        return Term(inputs, value, arguments, operations)

    def _by_rows(self, value: Value, path: Path, rank: int = 0) -> bool:
        """Whether each row of the kernel sees its own one element of the value."""
        rank, dtype = rank or self._row_rank, value.layout.dtype
        rows = contiguous((*self._shape[:-rank], *[1] * rank), dtype).broadcast_to(self._shape)
        found = along(Buffer(0, contiguous(value.layout.shape, dtype)), path)
        return not found.offset and _moving_strides(found) == rows.strides

    def _sweeps(self, value: Value, path: Path) -> bool:
        assert value.reduction
        source, rank = value.arrays[0].layout, len(value.reduction.axes)
        trailing = value.reduction.axes == tuple(range(len(self._shape)))[-rank:]
        fits = self._target and source.shape == self._shape and self._row_rank in (0, rank)
        if not (fits and trailing and self._by_rows(value, path, rank)):
            return False
        assert self._target
        self._row_rank = rank if suits_sweeping(source, rank, self._target) else 0
        return bool(self._row_rank)

    def _stage(self, value: Value, work: Callable[[], Term]) -> Term:
        if value not in self.stages:
            own = work()
            if len(self.stages) == MAX_STAGES or len(own.inputs) == MAX_INPUTS:
                raise CutError(value, AT_A_LIMIT)
            self.stages[value] = own
        term = self._input(value, value.layout.dtype)
        return Term(term.inputs | self.stages[value].inputs, arguments=term.arguments)

    def expression(self, terms: Sequence[Term]) -> Expression:
        graph, numbers = Graph([*self.inputs.values()]), dict[Term, int]()
        places = {source: number for number, source in enumerate(self.inputs)}

        def number_of(term: Term) -> int:
            if term not in numbers:
                if term.value:
                    assert term.value.emit
                    numbers[term] = term.value.emit(graph, *map(number_of, term.arguments))
                else:
                    numbers[term] = places[term.arguments[0]]
            return numbers[term]

        return graph.finish(*map(number_of, terms))

    def sweep(self, terms: Sequence[Term]) -> Sweep:
        stages: list[tuple[int, Reduction | Expression]] = []
        for value, term in self.stages.items():
            work = self.expression([term])
            number = [*self.inputs].index(value)
            stages.append((number, value.reduction.statistic(work) if value.reduction else work))
        return Sweep(self._row_rank, tuple(stages), self.expression(terms))

    def holds(self, terms: Sequence[Term]) -> bool:
        operations = frozenset().union(*(term.operations for term in terms))
        fits = len(self.inputs) <= MAX_INPUTS and len(operations) <= MAX_OPERATIONS
        return fits and len(terms) <= MAX_OUTPUTS

    @property
    def buffers(self) -> list[Buffer]:
        return [source for source in self.inputs if isinstance(source, Buffer)]

    @property
    def operands(self) -> list[Buffer | Scalar | None]:
        return [None if isinstance(source, Value) else source for source in self.inputs]
