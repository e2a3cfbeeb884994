"""Which reductions share a pass over memory, and what work joins it at its end."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.layout import memory_order
from .._graph import formulas
from .._graph.expression import MAX_INPUTS
from .._graph.node import Node
from .._graph.reduction import INDEX, in_one_pass
from .._graph.statistics import reduction_of
from .builder import Builder
from .kernel import MIN_REPEATED_ELEMENTS, FusedKernel
from .plan import Buffer
from .shapes import Shapes

MAX_STATE_BYTES = 48  # those of the largest reducer, which the planner has registers for
# One thread of a team does the work at the end. After so many elements, any such work is cheap.
LONG_REDUCTION = 512


def are_alike(values: Sequence[Node], shapes: Shapes) -> bool:
    """Whether one walk could serve these reductions."""
    walks, state_bytes = set(), 0
    for value in values:
        (source,) = value.arguments
        bare = reduction_of(value.detail, formulas.copy(source.dtype, source.dtype))
        walks.add((shapes.numbers[source], value.detail.axes, shapes.numbers[value], bare.indexes))
        state_bytes += bare.state_bytes(INDEX)
    return len(walks) == 1 and state_bytes <= MAX_STATE_BYTES


class SharedPass(NamedTuple):
    """Reductions that are alike, and the kernel of their elements."""

    values: Sequence[Node]
    shapes: Shapes
    kernel: FusedKernel
    terms: Sequence[Node]

    def repays_sharing(self) -> bool:
        """Whether they fit in one kernel, and all read its largest array."""
        buffers, needs = self.kernel.buffers, self.kernel.needs
        largest = max(buffers, key=lambda leaf: buffers[leaf].layout.distinct_bytes)
        return self.kernel.holds(self.terms) and all(largest in needs[x].inputs for x in self.terms)

    def can_end_with(self, after: FusedKernel, terms: Sequence[Node]) -> bool:
        """Whether that work on the results is better done here than by a launch of its own."""
        if after.stages or len(after.inputs) + len(self.kernel.inputs) > MAX_INPUTS:
            return False
        elements = self.shapes.size(self.values[0].arguments[0])
        length = elements // self.shapes.size(self.values[0])
        if elements < MIN_REPEATED_ELEMENTS or length >= LONG_REDUCTION:
            return True
        orders = [memory_order(x.layout) for x in after.buffers.values()]
        in_order = all(order == sorted(order, reverse=True) for order in orders)
        cheap = after.expression(terms).cost().cheap
        return in_order and cheap and len(orders) + len(terms) <= length

    def launch(
        self, builder: Builder, after: FusedKernel, terms: Sequence[Node], outputs: Sequence[Buffer]
    ) -> None:
        statistic, shape = self.values[0].detail, self.shapes[self.values[0].arguments[0]]

        def padded(buffer: Buffer) -> Buffer:
            return buffer.seen_as(statistic.padded(buffer.layout, shape))

        parts = {
            after.number_of(value): reduction_of(value.detail, self.kernel.expression([term]))
            for value, term in zip(self.values, self.terms)
        }
        inputs = [x for x in self.kernel.operands if x]
        others = [padded(x) if isinstance(x, Buffer) else x for x in after.operands if x]
        reduction = in_one_pass(parts, after.expression(terms))
        builder.reduce(reduction, statistic.axes, [*map(padded, outputs)], inputs, others)
