"""Which reductions share a pass over memory, and what work joins it at its end."""

from collections.abc import Sequence
from typing import NamedTuple

from .._accelerate.cupy.reductions import Resolved
from .._core.layout import Shape, memory_order
from .._fuse.groups.values import Value
from .._graph import formulas
from .._graph.expression import MAX_INPUTS
from .._graph.reduction import INDEX, Reduction, in_one_pass
from .builder import Builder
from .kernel import MIN_REPEATED_ELEMENTS, FusedKernel, Term
from .plan import Buffer

MAX_STATE_BYTES = 48  # those of the largest reducer, which the planner has registers for
# One thread of a team does the work at the end. After so many elements, any such work is cheap.
LONG_REDUCTION = 512


def _resolved(value: Value) -> Resolved:
    assert value.reduction
    return value.reduction


def walk_of(value: Value) -> tuple[Shape, Shape]:
    """The shape that a reduction reads, and its axes."""
    return value.arrays[0].layout.shape, _resolved(value).axes


def are_alike(values: Sequence[Value]) -> bool:
    """Whether one walk could serve these reductions."""
    dtypes = [x.arrays[0].layout.dtype for x in values]
    bare = [_resolved(x).statistic(formulas.copy(own, own)) for x, own in zip(values, dtypes)]
    walks = {(walk_of(x), x.layout.shape, own.indexes) for x, own in zip(values, bare)}
    return len(walks) == 1 and sum(x.state_bytes(INDEX) for x in bare) <= MAX_STATE_BYTES


class Pass(NamedTuple):
    """Reductions that are alike, and the kernel of their elements."""

    values: Sequence[Value]
    kernel: FusedKernel
    terms: Sequence[Term]

    def repays_sharing(self) -> bool:
        """Whether they fit in one kernel, and all read its largest array."""
        largest = max(self.kernel.buffers, key=lambda x: x.layout.distinct_bytes)
        return self.kernel.holds(self.terms) and all(largest in x.inputs for x in self.terms)

    def can_end_with(self, after: FusedKernel, terms: Sequence[Term]) -> bool:
        """Whether that work on the results is better done here than by a launch of its own."""
        if after.stages or len(after.inputs) + len(self.kernel.inputs) > MAX_INPUTS:
            return False
        elements = self.values[0].arrays[0].layout.size
        length = elements // self.values[0].layout.size
        if elements < MIN_REPEATED_ELEMENTS or length >= LONG_REDUCTION:
            return True
        orders = [memory_order(x.layout) for x in after.buffers]
        in_order = all(order == sorted(order, reverse=True) for order in orders)
        cheap = after.expression(terms).cost([False] * len(after.inputs)).cheap
        return in_order and cheap and len(orders) + len(terms) <= length

    def launch(
        self, builder: Builder, after: FusedKernel, terms: Sequence[Term], outputs: Sequence[Buffer]
    ) -> None:
        shape, axes = walk_of(self.values[0])

        def padded(buffer: Buffer) -> Buffer:
            return buffer.seen_as(_resolved(self.values[0]).padded(buffer.layout, shape))

        parts: dict[int, Reduction] = {
            [*after.inputs].index(value): _resolved(value).statistic(self.kernel.expression([term]))
            for value, term in zip(self.values, self.terms)
        }
        inputs = [x for x in self.kernel.operands if x]
        others = [padded(x) if isinstance(x, Buffer) else x for x in after.operands if x]
        reduction = in_one_pass(parts, after.expression(terms))
        builder.reduce(reduction, axes, [*map(padded, outputs)], inputs, others)
