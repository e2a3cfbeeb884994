"""Gathers the operations of one kernel, folding views into the addresses of its inputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import NamedTuple, TypeAlias

from .._core.dtypes import DType
from .._core.layout import contiguous
from .._graph.expression import MAX_INPUTS, MAX_NODES, MAX_OUTPUTS, Expression, expression_of
from .._graph.node import Node
from .._graph.reduction import Reduction, Sweep
from .._graph.statistics import reduction_of
from .._graph.typed import Scalar
from .._graph.views import NeedsCopyError
from .._traversals.policy import Target
from .._traversals.sweep import suits_sweeping
from .plan import Buffer
from .shapes import Shapes
from .sharing import instructions

MAX_OPERATIONS = MAX_NODES // 4  # each may bring conversions and a seal
MAX_STAGES = 6
# Costly work is stored first if a broadcast would repeat it so often, over so many elements.
COSTLY_INSTRUCTIONS, MIN_REPEATS, MIN_REPEATED_ELEMENTS = 20, 4, 1 << 16

AT_A_LIMIT = (
    f"a kernel takes at most {MAX_INPUTS} arrays and scalars, and {MAX_OPERATIONS} operations"
)
BROADCAST = "costly work would be repeated across a broadcast"
REDUCED = "a reduction's result is needed before the rest"
JOINED = "a join is made in memory"
RESHAPED = "a reshape merges axes that an input does not have side by side"

# From a value's own elements to the kernel's. A step is a view, or a shape to broadcast to.
Path: TypeAlias = tuple[Node | int, ...]
# A Node here is a value that the kernel itself reduces, or works out once for each row.
Source: TypeAlias = Buffer | Scalar | Node


class CutError(Exception):
    """That value must be in memory before this kernel can run."""

    def __init__(self, value: Node, reason: str) -> None:
        super().__init__(reason)
        self.value = value


class Needs(NamedTuple):
    """What a term of the kernel's expression is worked out from."""

    inputs: frozenset[Node]
    operations: frozenset[Node]
    value: Node  # of the graph, that the term stands for


def along(buffer: Buffer, path: Path, shapes: Shapes) -> Buffer:
    for step in path:
        if isinstance(step, int):
            buffer = buffer.seen_as(buffer.layout.broadcast_to(shapes.distinct[step]))
            continue
        try:
            buffer = buffer.seen_as(*step.detail.of(buffer.layout))
        except NeedsCopyError:
            raise CutError(step.arguments[0], RESHAPED) from None
    return buffer


class FusedKernel:
    def __init__(
        self,
        like: Node,
        shapes: Shapes,
        stored: Mapping[Node, Buffer],
        must_store: Callable[[Node, bool], str],
        target: Target | None,
        is_group: bool,
    ) -> None:
        """It walks the shape of `like`. With no `target`, no reduction joins in.

        `must_store` gives the reason to cut at a value, and is told if that would be seen as it is.
        """
        self._shape, self._shapes, self._stored = shapes[like], shapes, stored
        self._must_store, self._target, self._is_group = must_store, target, is_group
        self._terms: dict[tuple[Node, Path], Node] = {}
        self.needs: dict[Node, Needs] = {}
        self.inputs: dict[Node, Source] = {}  # by the leaf that stands for each
        self.stages: dict[Node, Node] = {}  # by value, the term of its elements
        self.reductions: list[Node] = []  # whose results it takes as they are
        self._row_rank = 0

    def leaf_of(self, source: Source) -> Node | None:
        # By a search, since a Buffer may hold Symbols, and those cannot be hashed.
        alike = (
            leaf for leaf, own in self.inputs.items() if type(own) is type(source) and own == source
        )
        return next(alike, None)

    def _input(self, source: Source, dtype: DType, value: Node) -> Node:
        if not (leaf := self.leaf_of(source)):
            leaf = Node("input", (), dtype, len(self.inputs))
            self.inputs[leaf] = source
            self.needs[leaf] = Needs(frozenset([leaf]), frozenset(), value)
        return leaf

    def term(self, value: Node, path: Path = ()) -> Node:
        """The value at the kernel's elements, as a node whose leaves are the kernel's inputs."""
        if (value, path) not in self._terms:
            self._terms[value, path] = self._new_term(value, path)
        return self._terms[value, path]

    def _argument(self, value: Node, path: Path, argument: Node) -> Node:
        own = self._shapes.numbers[value]
        return self.term(argument, path if self._shapes.numbers[argument] == own else (own, *path))

    def _new_term(self, value: Node, path: Path) -> Node:
        if value in self._stored:
            buffer = along(self._stored[value], path, self._shapes)
            layout = buffer.layout.broadcast_to(self._shape)
            return self._input(buffer._replace(layout=layout), layout.dtype, value)
        match value.operation:
            case "scalar":
                return self._input(value.detail, value.dtype, value)
            case "view":
                return self.term(value.arguments[0], (value, *path))
            case "store":
                return self._argument(value, path, value.arguments[0])
            case "join":
                raise CutError(value, JOINED)
        if reason := self._must_store(value, not path):
            raise CutError(value, reason)
        if value.operation == "reduce" and self._target and not path:
            self.reductions.append(value)
            return self._input(value, value.dtype, value)
        if value.operation == "reduce":
            if not self._sweeps(value, path):
                raise CutError(value, REDUCED)
            return self._stage(value, lambda: self.term(value.arguments[0]))
        operation, size = self._operation(value, path), prod(self._shape)
        # As written, a single call repeats its work too, and must not allocate more than that.
        is_costly = self._is_group and instructions(value) >= COSTLY_INSTRUCTIONS
        if is_costly and size >= MIN_REPEATS * self._shapes.size(value):
            sources = (self.inputs[leaf] for leaf in self.needs[operation].inputs)
            if any(type(x) is Node and x in self.stages for x in sources) and self._by_rows(
                value, path
            ):
                return self._stage(value, lambda: operation)
            if size >= MIN_REPEATED_ELEMENTS:
                raise CutError(value, BROADCAST)
        return operation

    def _operation(self, value: Node, path: Path) -> Node:
        term = value.on(map(partial(self._argument, value, path), value.arguments))
        needs = [self.needs[x] for x in term.arguments]
        inputs = frozenset[Node]().union(*(x.inputs for x in needs))
        operations = frozenset([term]).union(*(x.operations for x in needs))
        if len(inputs) > MAX_INPUTS or len(operations) > MAX_OPERATIONS:
            largest = max(needs, key=lambda x: (len(x.inputs), len(x.operations)))
            raise CutError(largest.value, AT_A_LIMIT)
        self.needs[term] = Needs(inputs, operations, value)
        return term

    def _by_rows(self, value: Node, path: Path, rank: int = 0) -> bool:
        """Whether each row of the kernel sees its own one element of the value."""
        rank = rank or self._row_rank
        rows = contiguous((*self._shape[:-rank], *[1] * rank), value.dtype).broadcast_to(
            self._shape
        )
        found = along(Buffer(0, contiguous(self._shapes[value], value.dtype)), path, self._shapes)
        moving = found.layout.broadcast_to(found.layout.shape).strides
        return not found.offset and moving == rows.strides

    def _sweeps(self, value: Node, path: Path) -> bool:
        """Whether the kernel can itself make a reduction that is broadcast back along its rows."""
        (source,), axes = value.arguments, value.detail.axes
        trailing = axes == tuple(range(len(self._shape)))[-len(axes) :]
        fits = self._shapes[source] == self._shape and self._row_rank in (0, len(axes))
        if not (self._target and fits and trailing and self._by_rows(value, path, len(axes))):
            return False
        suits = suits_sweeping(contiguous(self._shape, source.dtype), len(axes), self._target)
        self._row_rank = len(axes) if suits else 0
        return suits

    def _stage(self, value: Node, work: Callable[[], Node]) -> Node:
        if value not in self.stages:
            own = work()
            if len(self.stages) == MAX_STAGES or len(self.needs[own].inputs) == MAX_INPUTS:
                raise CutError(value, AT_A_LIMIT)
            self.stages[value] = own
        leaf = self._input(value, value.dtype, value)
        inputs = self.needs[self.stages[value]].inputs | {leaf}
        self.needs[leaf] = self.needs[leaf]._replace(inputs=inputs)
        return leaf

    def expression(self, terms: Sequence[Node]) -> Expression:
        return expression_of(tuple(self.inputs), *terms)

    def number_of(self, value: Node) -> int:
        """Among the inputs, of a stage or a reduction."""
        return [*self.inputs].index(self.leaf_of(value))  # type: ignore[arg-type]

    def sweep(self, terms: Sequence[Node]) -> Sweep:
        stages: list[tuple[int, Reduction | Expression]] = []
        for value, term in self.stages.items():
            work = self.expression([term])
            stage = reduction_of(value.detail, work) if value.operation == "reduce" else work
            stages.append((self.number_of(value), stage))
        return Sweep(self._row_rank, tuple(stages), self.expression(terms))

    def holds(self, terms: Sequence[Node]) -> bool:
        operations = frozenset[Node]().union(*(self.needs[term].operations for term in terms))
        fits = len(self.inputs) <= MAX_INPUTS and len(operations) <= MAX_OPERATIONS
        return fits and len(terms) <= MAX_OUTPUTS

    @property
    def buffers(self) -> dict[Node, Buffer]:
        return {leaf: x for leaf, x in self.inputs.items() if isinstance(x, Buffer)}

    @property
    def operands(self) -> list[Buffer | Scalar | None]:
        return [None if isinstance(x, Node) else x for x in self.inputs.values()]
