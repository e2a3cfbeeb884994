"""Gathers the operations of one kernel, folding views into the addresses of its inputs."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core.dtypes import DType
from .._core.layout import contiguous
from .._core.segments import PIECE_NUMBER, with_axes
from .._graph.expression import MAX_INPUTS, MAX_NODES, MAX_OUTPUTS, Expression, expression_of
from .._graph.node import Node, in_order
from .._graph.reduction import Reduction, Sweep
from .._graph.statistics import reduction_of
from .._graph.typed import Scalar, is_undefined
from .._graph.views import Reshape
from .._traversals.policy import Target
from .._traversals.sweep import suits_sweeping
from .paths import CutError, ExtraView, Path, along, in_memory
from .pieces import Pieces, pieces_of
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
IN_PARTS = "a joined or partly written array has too many pieces, or has them interleaved"
LOOKED_UP = "a table must be in memory before it is read by indices"
ADDRESS = np.dtype(np.uint64)  # what a table's elements count as, until they are fetched

# A Node here is a value that the kernel itself reduces, or works out once for each row.
Source: TypeAlias = Buffer | Scalar | Node


class Needs(NamedTuple):
    """What a term of the kernel's expression is worked out from."""

    inputs: frozenset[Node]
    operations: frozenset[Node]
    value: Node  # of the graph, that the term stands for


class FusedKernel:
    def __init__(
        self,
        like: Node,
        shapes: Shapes,
        stored: Mapping[Node, Buffer],
        must_store: Callable[[Node, bool], str],
        target: Target | None,
        is_group: bool,
        window: tuple[ExtraView, ...] = (),
    ) -> None:
        """It walks the shape of `like`, through the `window`. With no `target`, no reduction joins.

        `must_store` gives the reason to cut at a value, and is told if that would be seen as it is.
        """
        self._shape, self._shapes, self._stored = shapes[like], shapes, stored
        self._must_store, self._target, self._is_group = must_store, target, is_group
        self.window = window
        if window:
            whole = Buffer(0, contiguous(self._shape, PIECE_NUMBER))
            self._shape, self._target = along(whole, window, shapes).layout.shape, None
        self._pieces: dict[Node, Pieces | None] = {}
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

    def _seen(self, buffer: Buffer, path: Path) -> Buffer:
        buffer = along(buffer, path, self._shapes)
        return buffer._replace(layout=buffer.layout.broadcast_to(self._shape))

    def _new_term(self, value: Node, path: Path) -> Node:
        if value in self._stored:
            buffer = self._seen(self._stored[value], path)
            return self._input(buffer, buffer.layout.dtype, value)
        match value.operation:
            case "scalar":
                return self._input(value.detail, value.dtype, value)
            case "view":
                # The window has the last word on the shape, so nothing need have the one before it.
                is_undone = path and path == self.window and type(path[0].view) is Reshape  # type: ignore[union-attr]
                is_moot = is_undone and type(value.detail) is Reshape
                return self.term(value.arguments[0], path if is_moot else (value, *path))
            case "store" | "shaped_like" | "undefined":
                return self._argument(value, path, value.arguments[0])
        if reason := self._must_store(value, path == self.window):
            raise CutError(value, reason)
        if value.operation in ("join", "patch"):
            return self._from_pieces(value, path)
        if value.operation == "look_up":
            return self._looked_up(value, path)
        if value.operation == "reduce" and self._target and not path:
            self.reductions.append(value)
            return self._input(value, value.dtype, value)
        if value.operation == "reduce":
            if not self._sweeps(value, path):
                raise CutError(value, REDUCED)
            return self._stage(value, lambda: self.term(value.arguments[0]))
        arguments = [self._argument(value, path, x) for x in value.arguments]
        operation, size = self._operation(value, value.on(arguments)), prod(self._shape)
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

    def _operation(self, value: Node, term: Node) -> Node:
        needs = [self.needs[x] for x in term.arguments]
        inputs = frozenset[Node]().union(*(x.inputs for x in needs))
        operations = frozenset([term]).union(*(x.operations for x in needs))
        if len(inputs) > MAX_INPUTS or len(operations) > MAX_OPERATIONS:
            if value.operation in ("join", "patch"):
                raise CutError(value, IN_PARTS)
            largest = max(needs, key=lambda x: (len(x.inputs), len(x.operations)))
            raise CutError(largest.value, AT_A_LIMIT)
        self.needs[term] = Needs(inputs, operations, value)
        return term

    def _from_pieces(self, value: Node, path: Path) -> Node:
        """Each piece that the kernel reaches is worked out everywhere, and one is then chosen."""
        if value not in self._pieces:
            self._pieces[value] = pieces_of(value, self._shapes)
        if not (pieces := self._pieces[value]):
            raise CutError(value, IN_PARTS)
        numbers = self._seen(pieces.numbers, path)
        reached = pieces.reached(numbers.layout)
        (_, first, views), *later = [x for x in reached if not is_undefined(x.value)] or reached[:1]
        term = self.term(first, (*views, *path))
        for number, piece, views in later:
            own = self.term(piece, (*views, *path))
            arguments = self._input(numbers, PIECE_NUMBER, value), term, own
            term = self._operation(value, Node("from_piece", arguments, value.dtype, number))
        return term

    def _looked_up(self, value: Node, path: Path) -> Node:
        (table, *indices), (first, rank) = value.arguments, value.detail
        buffer = in_memory(table, self._stored, self._shapes, LOOKED_UP)
        layout, after = buffer.layout, first + len(indices)
        looked_up = tuple(zip(layout.shape[first:after], layout.strides[first:after]))
        others = [*range(first), *[None] * rank, *range(after, len(layout.shape))]
        buffer = buffer.seen_as(with_axes(layout, others)._replace(looked_up=looked_up))
        term = self._input(self._seen(buffer, (self._shapes.numbers[value], *path)), ADDRESS, value)
        for axis, index in enumerate(indices):
            own = self._argument(value, path, index)
            inputs = self.needs[term].inputs | self.needs[own].inputs
            operations = self.needs[term].operations | self.needs[own].operations
            # A cut at the limit must fall on the index, since no address can be stored.
            if len(inputs) > MAX_INPUTS or len(operations) + 2 > MAX_OPERATIONS:
                largest = max(indices, key=lambda x: len(in_order([x])) * (x not in self._stored))
                raise CutError(largest, AT_A_LIMIT)
            term = self._operation(value, Node("advance", (term, own), ADDRESS, axis))
        return self._operation(value, Node("fetch", (term,), value.dtype, value.dtype))

    def _by_rows(self, value: Node, path: Path, rank: int = 0) -> bool:
        """Whether each row of the kernel sees its own one element of the value."""
        rank = rank or self._row_rank
        rows = contiguous((*self._shape[:-rank], *[1] * rank), value.dtype).broadcast_to(
            self._shape
        )
        found = along(Buffer(0, contiguous(self._shapes[value], value.dtype)), path, self._shapes)
        moving = found.layout.broadcast_to(found.layout.shape).strides
        return found.layout.is_plain and not found.offset and moving == rows.strides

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
