"""Assembles a Plan, with the temporaries that overlap and misalignment need."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from .._core.dtypes import DType, anonymous, owned_spans
from .._core.layout import Layout, Shape, contiguous, dense_like, round_up
from .._core.rules import overlap, promotion, shapes
from .._graph import formulas
from .._graph.expression import Expression, apply, expression_of, leaves_of
from .._graph.reduction import Reduction, Sweep
from .._graph.typed import Scalar
from .._traversals import untuned
from .._traversals.iteration import Iteration, Reduced
from .._traversals.map import plan_map
from .._traversals.reduce import plan_reduce
from .._traversals.sweep import plan_sweep
from .plan import NOWHERE, WORKSPACE, Buffer, Plan, Spec, Step

_TEMPORARY_ALIGNMENT = 256  # an allocation's
SETTING_ASIDE = "set aside an input that out overlaps"
_CHECKING = "look for a negative exponent, and wait for the answer"


class Builder:
    def __init__(self, spec: Spec, scalars: Sequence[Scalar] = ()) -> None:
        self.spec, self.target, self.scalars = spec, spec.target, [*scalars]
        self._steps: list[Step] = []
        self._temporaries: list[Layout] = []
        self._flags: list[Buffer] = []
        self._aligned: list[tuple[Buffer, Buffer]] = []  # each misaligned input, with its copy
        self._workspace_bytes = self._scratch_bytes = 0
        self.phase = 0
        self.needs_arrays_apart = False  # in this phase, even those that are read before any write

    def finish(self, result: Layout, **details: Any) -> Plan:
        parts = tuple(self._steps), tuple(self.scalars), tuple(self._temporaries)
        details = {"written_bytes": result.nbytes} | details
        return Plan(result, *parts, self._workspace_bytes, self._scratch_bytes, **details)

    def plan(
        self,
        work: Expression | Sweep,
        outputs: Sequence[Buffer],
        inputs: Sequence[Buffer | Scalar | None],
        mask: Buffer | None = None,
        **details: Any,
    ) -> Step:
        """One launch, on operands that are safe as they are. `details` go to the Iteration."""
        layouts = _layouts(inputs)
        if isinstance(work, Sweep):
            launch = plan_sweep(work, [x.layout for x in outputs], layouts, self.target)
        else:
            shape = next(filter(None, (*layouts, outputs[0].layout))).shape
            written = [
                Reduced("any", tuple(range(len(shape)))) if x in self._flags else x.layout
                for x in outputs
            ]
            iteration = Iteration(shape, tuple(written), layouts, mask and mask.layout, **details)
            launch = plan_map(work, iteration, self.target)
        arguments = *outputs, *inputs, *([mask] if mask else [])
        return Step(launch, arguments, outputs=len(outputs), in_step=True)

    def add(self, step: Step, **details: Any) -> None:
        arguments = [None if x and x.slot == NOWHERE else x for x in step.arguments]
        if self.needs_arrays_apart:
            launch = step.launch._replace(reads_first=False)
            details |= {"launch": launch, "in_step": False}
        self._steps.append(step._replace(arguments=tuple(arguments), phase=self.phase, **details))

    def reads_first(self, outputs: Sequence[Buffer], inputs: Sequence[Any]) -> bool:
        """Whether a map of these needs no temporary, whatever they overlap."""
        arrays = [x.layout for x in (*outputs, *inputs) if isinstance(x, Buffer)]
        return untuned.reads_first(arrays[0].shape, arrays, self.target)

    def _is_better_moved(self, out: Buffer, inputs: Sequence[Any], is_partial: bool) -> bool:
        """Whether sending `out` through a temporary moves less than setting inputs aside would."""
        in_the_way = [x for x in inputs if isinstance(x, Buffer) and self.clobbers(out, x)]
        if any(x.layout.looked_up for x in in_the_way):  # a table has no copy in the result's shape
            return True
        if is_partial or not in_the_way:
            return False
        return sum(x.layout.distinct_bytes for x in in_the_way) > out.layout.nbytes

    def map(
        self,
        work: Expression | Sweep,
        outputs: Sequence[Buffer],
        inputs: Sequence[Buffer | Scalar | None],
        mask: Buffer | None = None,
        count: int | None = None,
        twin: int | None = None,
        refusal: str = "",
    ) -> None:
        """Evaluate an expression, on arrays of one shape that may overlap or be misaligned.

        The first input is permuted in place if one launch can do that. `twin` is the Iteration's.
        """
        is_partial = bool(mask) or count is not None
        is_whole_map = isinstance(work, Expression) and count is None and not refusal
        if is_whole_map and self.reads_first(outputs, [*inputs, mask]):
            return self.add(self.plan(work, outputs, inputs, mask))
        written = [
            self.temporary(dense_like(x.layout))
            if not x.layout.aligned or self._is_better_moved(x, inputs, is_partial)
            else x
            for x in outputs
        ]

        def readable(x: Any) -> Any:
            return self.aligned(reduce(self.apart, written, x)) if isinstance(x, Buffer) else x

        (first, *others), step = inputs, None
        others, mask = [*map(readable, others)], readable(mask)
        if isinstance(first, Buffer) and isinstance(work, Expression) and not is_partial:
            reorders = overlap.reorders(
                written[0].layout, first.layout, self.distance(written[0], first)
            )
            if (
                reorders
                and first.layout.aligned
                and not any(self.clobbers(x, first) for x in written[1:])
            ):
                step = self.plan(work, written, [first, *others], twin=twin, in_place=True)
        if not step or step.launch.traversal.variant != "pairs":
            source = readable(first)
            twin = twin if source is first else None
            step = self.plan(work, written, [source, *others], mask, leading=count, twin=twin)
        moved = [(given, own) for given, own in zip(outputs, written) if own is not given]
        for given, own in moved if is_partial else ():
            self.copy(own, given, purpose="keep the elements that are left alone")
        only_checks = all(x in self._flags for x in outputs)
        self.add(step, refusal=refusal, purpose=_CHECKING if only_checks else "")
        for given, own in moved:
            why = "an out that an input overlaps" if given.layout.aligned else "a misaligned out"
            self.copy(given, own, purpose=f"fill {why}")
        return None

    def reduce(
        self,
        reduction: Reduction,
        axes: Shape,
        outputs: Sequence[Buffer],
        inputs: Sequence[Buffer | Scalar],
        others: Sequence[Buffer | Scalar] = (),
    ) -> None:
        """On arrays that are aligned and apart. All but `inputs` have an extent of 1 along `axes`.

        `others` are for the work after the reducers.
        """
        arrays = [x.layout for x in inputs if isinstance(x, Buffer)]
        strides = max(arrays, key=lambda layout: layout.distinct_bytes).strides
        fixed = axes if reduction.indexes else ()
        backward = [i for i, stride in enumerate(strides) if stride < 0 and i not in fixed]
        if backward and self.target.policy.reduces_forwards:
            outputs = [x.flipped(backward) for x in outputs]
            inputs, others = (
                [x.flipped(backward) if isinstance(x, Buffer) else x for x in operands]
                for operands in (inputs, others)
            )
        results = [x.layout for x in outputs]
        passes = plan_reduce(reduction, results, _layouts(inputs), self.target, _layouts(others))
        for launch, states in passes:
            written = [*map(self.temporary, states)] or outputs
            self._scratch_bytes += sum(layout.nbytes for layout in states)
            arguments = *written, *(() if states else others), *inputs
            self.add(Step(launch, arguments, outputs=len(written)))
            inputs = written

    def temporary(self, layout: Layout) -> Buffer:
        """`layout` is dense."""
        shapes.check_size(layout.shape, layout.dtype)
        start = round_up(self._workspace_bytes, _TEMPORARY_ALIGNMENT)
        self._workspace_bytes = start + layout.nbytes
        self._temporaries.append(layout)
        return Buffer(WORKSPACE, layout, start, len(self._temporaries))

    def flag(self) -> Buffer:
        """An output for whether any element is true."""
        self._flags.append(self.temporary(contiguous((), np.dtype(bool))))
        return self._flags[-1]

    def duplicate(self, source: Buffer, purpose: str, dtype: DType | None = None) -> Buffer:
        """An aligned copy in the workspace, in which a broadcast axis stays one."""
        shape, strides = source.layout.shape, source.layout.strides
        distinct = tuple(n if stride else min(n, 1) for n, stride in zip(shape, strides))
        layout = source.layout._replace(shape=distinct if source.layout.is_plain else shape)
        copy = self.temporary(dense_like(layout._replace(dtype=dtype or layout.dtype)))
        self.copy(copy, source.seen_as(layout), purpose=purpose)
        return copy.seen_as(copy.layout.broadcast_to(shape))

    def aligned(self, source: Buffer) -> Buffer:
        if source.layout.aligned:
            return source
        if not any(own == source for own, _ in self._aligned):
            self._aligned.append((source, self.duplicate(source, "align an input")))
        return next(copy for own, copy in self._aligned if own == source)

    def distance(self, first: Buffer, second: Buffer) -> int | None:
        """In bytes, from the second to the first; or None if they are not known to interleave."""
        if first.slot == second.slot:
            between: int | None = 0
        elif (second.slot, first.slot) in self.spec.distances:
            between = -self.spec.distances[second.slot, first.slot]
        else:
            between = self.spec.distances.get((first.slot, second.slot))
        return None if between is None else between + first.offset - second.offset

    def overlaps(self, out: Buffer, source: Buffer) -> bool:
        """Whether they may share memory, if only element for element."""
        return out.temporary == source.temporary and self.distance(out, source) is not None

    def clobbers(self, out: Buffer, source: Buffer) -> bool:
        """Whether writing `out` could change `source` before it is read."""
        distance = self.distance(out, source) if self.overlaps(out, source) else None
        return distance is not None and overlap.clobbers(out.layout, source.layout, distance)

    def apart(self, source: Buffer, out: Buffer) -> Buffer:
        """`source`, or a copy if writing `out` could change it before it is read."""
        if not self.clobbers(out, source):
            return source
        return self.duplicate(source, SETTING_ASIDE)

    def _writable_spans(self, out: Buffer) -> list[range]:
        """The bytes of each element to write. Those between a given `out`'s fields are not ours."""
        given = out.slot != WORKSPACE and self.spec.operands[out.slot]
        return owned_spans(out.layout.dtype) if given else [range(out.layout.dtype.itemsize)]

    def copy(
        self,
        out: Buffer,
        source: Buffer,
        mask: Buffer | None = None,
        purpose: str = "",
        expression: Expression | None = None,
    ) -> None:
        """Wherever `mask` is true. All have one shape. `expression` may convert its own way."""
        promotion.check_conversion(source.layout.dtype, out.layout.dtype)
        if not out.layout.nbytes:
            return
        expression = expression or formulas.copy(source.layout.dtype, out.layout.dtype)
        if expression.nodes and not out.layout.aligned:
            source = self.duplicate(source, "convert for a misaligned out", out.layout.dtype)
            expression = formulas.copy(out.layout.dtype, out.layout.dtype)
        if not self.reads_first([out], [source, mask]):
            source, mask = self.apart(source, out), mask and self.apart(mask, out)
        if expression.nodes:
            self.add(self.plan(expression, [out], [self.aligned(source)], mask), purpose=purpose)
            return
        for span in self._writable_spans(out):
            written, read = _part(out, span), _part(source, span)
            bare = formulas.copy(read.layout.dtype, read.layout.dtype)
            self.add(self.plan(bare, [written], [read], mask), purpose=purpose)

    def fill(
        self, out: Buffer, scalar: Scalar | None, mask: Buffer | None = None, purpose: str = ""
    ) -> None:
        """Write a scalar of `out`'s dtype, or zero, in as many words as its alignment takes."""
        if not out.layout.nbytes:
            return
        mask = mask and self.apart(mask, out)
        for span in self._writable_spans(out):
            size = _part(out, span).layout.word_size
            for start in span[::size]:
                word = _part(out, range(start, start + size))
                word = word.seen_as(word.layout._replace(dtype=anonymous(size)))
                expression = formulas.copy(anonymous(size), anonymous(size))
                step = self.plan(
                    expression, [word], [scalar and scalar._replace(offset=start)], mask
                )
                self.add(step, purpose=purpose)

    def refuse_negative(
        self, exponent: Buffer, compute_dtype: DType, mask: Buffer | None = None
    ) -> None:
        """Have the call raise if it would use an exponent that is negative as a `compute_dtype`."""
        leaves = leaves_of([exponent.layout.dtype])
        expression = expression_of(leaves, apply("is_negative", compute_dtype, *leaves))
        self.map(expression, [self.flag()], [exponent], mask, refusal=promotion.NEGATIVE_EXPONENT)


def _layouts(operands: Sequence[Buffer | Scalar | None]) -> tuple[Layout | None, ...]:
    return tuple([x.layout if isinstance(x, Buffer) else None for x in operands])


def _part(buffer: Buffer, span: range) -> Buffer:
    """The same bytes of each element."""
    if len(span) == buffer.layout.dtype.itemsize:
        return buffer
    return buffer.seen_as(buffer.layout._replace(dtype=anonymous(len(span))), span.start)
