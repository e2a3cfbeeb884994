"""Assembles a Plan, with the temporaries that overlap and misalignment need."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.dtypes import DType, anonymous, owned_spans
from .._core.layout import Layout, Shape, contiguous, dense_like, round_up
from .._core.rules import overlap, promotion, shapes
from .._graph import formulas
from .._graph.expression import Expression
from .._graph.reduction import Reduction, Sweep
from .._traversals.iteration import Iteration, Reduced
from .._traversals.map import plan_map
from .._traversals.reduce import plan_reduce
from .._traversals.sweep import plan_sweep
from .plan import RESULT, WORKSPACE, Buffer, Plan, Scalar, Spec, Step

_TEMPORARY_ALIGNMENT = 256  # an allocation's


class Builder:
    def __init__(self, spec: Spec) -> None:
        self._spec, self.target = spec, spec.target
        self._steps: list[Step] = []
        self._scalars: list[Scalar] = []
        self._temporaries: list[Layout] = []
        self._flags: list[Buffer] = []
        self._workspace_bytes = 0

    def finish(self, result: Layout, **details: Any) -> Plan:
        parts = tuple(self._steps), tuple(self._scalars), tuple(self._temporaries)
        return Plan(result, *parts, self._workspace_bytes, **details)

    def plan(
        self,
        expression: Expression,
        outputs: Sequence[Buffer],
        inputs: Sequence[Buffer | Scalar | None],
        mask: Buffer | None = None,
        **details: Any,
    ) -> Step:
        """One launch, on operands that are safe as they are. `details` go to the Iteration."""
        layouts = _layouts(inputs)
        shape = next(filter(None, (*layouts, outputs[0].layout))).shape
        written = [
            Reduced("any", tuple(range(len(shape)))) if x in self._flags else x.layout
            for x in outputs
        ]
        iteration = Iteration(shape, tuple(written), layouts, mask and mask.layout, **details)
        launch = plan_map(expression, iteration, self.target)
        return Step(launch, (*outputs, *inputs, *([mask] if mask else [])), outputs=len(outputs))

    def add(self, step: Step, **details: Any) -> None:
        self._steps.append(step._replace(**details) if any(details.values()) else step)

    def map(
        self,
        expression: Expression,
        outputs: Sequence[Buffer],
        inputs: Sequence[Buffer | Scalar],
        mask: Buffer | None = None,
        count: int | None = None,
        twin: int | None = None,
        refusal: str = "",
    ) -> None:
        """Evaluate an expression, on arrays of one shape that may overlap or be misaligned.

        The first input is permuted in place if one launch can do that. `twin` is the Iteration's.
        """
        aligned = [x if x.layout.aligned else self.temporary(dense_like(x.layout)) for x in outputs]
        out, first = aligned[0], inputs[0]

        def readable(x: Any) -> Any:
            return self.aligned(self.apart(x, out)) if isinstance(x, Buffer) else x

        others, mask, step = [*map(readable, inputs[1:])], readable(mask), None
        if isinstance(first, Buffer) and first.layout.aligned and out.slot == RESULT and not mask:
            distance = self._spec.distances.get(first.slot)
            if count is None and overlap.reorders(out.layout, first.layout, distance):
                step = self.plan(expression, aligned, [first, *others], twin=twin, in_place=True)
        if not step or step.launch.traversal.variant != "pairs":
            source = readable(first)
            twin = twin if source is first else None
            step = self.plan(expression, aligned, [source, *others], mask, leading=count, twin=twin)
        replaced = [(given, own) for given, own in zip(outputs, aligned) if own is not given]
        for given, own in replaced if mask or count is not None else ():
            self.copy(own, given, purpose="keep the elements that are left alone")
        self.add(step, refusal=refusal)
        for given, own in replaced:
            self.copy(given, own, purpose="fill a misaligned out")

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
        if backward := [i for i, stride in enumerate(strides) if stride < 0 and i not in fixed]:
            outputs = [x.flipped(backward) for x in outputs]
            inputs, others = (
                [x.flipped(backward) if isinstance(x, Buffer) else x for x in operands]
                for operands in (inputs, others)
            )
        results = [x.layout for x in outputs]
        passes = plan_reduce(reduction, results, _layouts(inputs), self.target, _layouts(others))
        for launch, states in passes:
            written = [*map(self.temporary, states)] or outputs
            arguments = *written, *(() if states else others), *inputs
            self.add(Step(launch, arguments, outputs=len(written)))
            inputs = written

    def sweep(
        self, sweep: Sweep, outputs: Sequence[Buffer], inputs: Sequence[Buffer | Scalar | None]
    ) -> None:
        """On arrays of one shape that are aligned and apart. None stands for a stage's result."""
        launch = plan_sweep(sweep, [x.layout for x in outputs], _layouts(inputs), self.target)
        self.add(Step(launch, (*outputs, *inputs), outputs=len(outputs)))

    def scalar(self, slot: int, convert: Callable[[Any], np.ndarray]) -> Scalar:
        scalar = Scalar(slot, self._spec.operands[slot], lambda value: convert(value).tobytes())
        self._scalars.append(scalar)
        return scalar

    def temporary(self, layout: Layout) -> Buffer:
        """`layout` is dense."""
        shapes.check_size(layout.shape, layout.dtype)
        start = round_up(self._workspace_bytes, _TEMPORARY_ALIGNMENT)
        self._workspace_bytes = start + layout.nbytes
        self._temporaries.append(layout)
        return Buffer(WORKSPACE, layout, start)

    def flag(self) -> Buffer:
        """An output for whether any element is true."""
        self._flags.append(self.temporary(contiguous((), np.dtype(bool))))
        return self._flags[-1]

    def duplicate(self, source: Buffer, purpose: str, dtype: DType | None = None) -> Buffer:
        """An aligned copy in the workspace, in which a broadcast axis stays one."""
        shape, strides = source.layout.shape, source.layout.strides
        distinct = tuple(n if stride else min(n, 1) for n, stride in zip(shape, strides))
        layout = source.layout._replace(shape=distinct)
        copy = self.temporary(dense_like(layout._replace(dtype=dtype or layout.dtype)))
        self.copy(copy, source.seen_as(layout), purpose=purpose)
        return copy.seen_as(copy.layout.broadcast_to(shape))

    def aligned(self, source: Buffer) -> Buffer:
        return source if source.layout.aligned else self.duplicate(source, "align an input")

    def overlaps(self, out: Buffer, source: Buffer) -> bool:
        """Whether they may share memory, if only element for element."""
        return out.slot == RESULT and source.slot in self._spec.distances

    def clobbers(self, out: Buffer, source: Buffer) -> bool:
        """Whether writing `out` could change `source` before it is read."""
        distance = self._spec.distances.get(source.slot) if out.slot == RESULT else None
        if distance is None:
            return False
        return overlap.clobbers(out.layout, source.layout, distance + out.offset - source.offset)

    def apart(self, source: Buffer, out: Buffer) -> Buffer:
        """`source`, or a copy if writing `out` could change it before it is read."""
        if not self.clobbers(out, source):
            return source
        return self.duplicate(source, "set aside an input that out overlaps")

    def _writable_spans(self, out: Buffer) -> list[range]:
        """The bytes of each element to write. Those between a given `out`'s fields are not ours."""
        given = out.slot == RESULT and self._spec.operands[RESULT]
        return owned_spans(out.layout.dtype) if given else [range(out.layout.dtype.itemsize)]

    def copy(
        self,
        out: Buffer,
        source: Buffer,
        mask: Buffer | None = None,
        purpose: str = "",
        library: str = "numpy",
    ) -> None:
        """Copy, converting as that library does, wherever `mask` is true. All have one shape."""
        promotion.check_conversion(source.layout.dtype, out.layout.dtype)
        if not out.layout.nbytes:
            return
        if source.layout.dtype != out.layout.dtype and not out.layout.aligned:
            source = self.duplicate(source, "convert for a misaligned out", out.layout.dtype)
        source, mask = self.apart(source, out), mask and self.apart(mask, out)
        if source.layout.dtype != out.layout.dtype:
            pairs = [(out, self.aligned(source))]
        else:
            pairs = [(_part(out, span), _part(source, span)) for span in self._writable_spans(out)]
        for written, read in pairs:
            expression = formulas.copy(read.layout.dtype, written.layout.dtype, library)
            self.add(self.plan(expression, [written], [read], mask), purpose=purpose)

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
        self,
        exponent: Buffer,
        compute_dtype: DType,
        mask: Buffer | None = None,
        count: int | None = None,
    ) -> None:
        """Have the call raise if it would use an exponent that is negative as a `compute_dtype`."""
        expression = formulas.is_negative(exponent.layout.dtype, compute_dtype)
        step = self.plan(expression, [self.flag()], [exponent], mask, leading=count)
        purpose = "look for a negative exponent, and wait for the answer"
        self.add(step, purpose=purpose, refusal=promotion.NEGATIVE_EXPONENT)


def dtype_of(operand: Buffer | Scalar, compute_dtype: DType) -> DType:
    """As the kernel gets it. The host converts a scalar."""
    return operand.layout.dtype if isinstance(operand, Buffer) else compute_dtype


def _layouts(operands: Sequence[Buffer | Scalar | None]) -> tuple[Layout | None, ...]:
    return tuple([x.layout if isinstance(x, Buffer) else None for x in operands])


def _part(buffer: Buffer, span: range) -> Buffer:
    """The same bytes of each element."""
    if len(span) == buffer.layout.dtype.itemsize:
        return buffer
    return buffer.seen_as(buffer.layout._replace(dtype=anonymous(len(span))), span.start)
