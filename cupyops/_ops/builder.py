"""Assembles a Call, with the temporaries that overlap and misalignment need."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.dtypes import DType, anonymous, owned_spans
from .._core.layout import Layout, contiguous, dense_like, round_up
from .._plan.copy_kernel import AS_NUMPY, plan_copy, plan_fill
from .._plan.launch import Launch
from .._plan.power_kernels import plan_negative_search
from .._rules import overlap, promotion, shapes
from .call import RESULT, WORKSPACE, Buffer, Call, Scalar, Spec, Step

_TEMPORARY_ALIGNMENT = 256  # an allocation's


class Builder:
    def __init__(self, spec: Spec) -> None:
        self._spec, self.target = spec, spec.target
        self._steps: list[Step] = []
        self._scalars: list[Scalar] = []
        self._temporaries: list[Layout] = []
        self._workspace_bytes = 0

    def finish(self, result: Layout, **details: Any) -> Call:
        parts = tuple(self._steps), tuple(self._scalars), tuple(self._temporaries)
        return Call(result, *parts, self._workspace_bytes, **details)

    def add(self, launch: Launch, *arguments: Buffer | Scalar | None, **details: Any) -> None:
        self._steps.append(Step(launch, arguments, **details))

    def scalar(self, slot: int, convert: Callable[[Any], np.ndarray]) -> Scalar:
        scalar = Scalar(slot, self._spec.operands[slot], lambda value: convert(value).tobytes())
        self._scalars.append(scalar)
        return scalar

    def temporary(self, layout: Layout) -> Buffer:
        """`layout` is dense."""
        shapes.check_size(layout.shape, layout.dtype)
        start = round_up(self._workspace_bytes, _TEMPORARY_ALIGNMENT)
        self._workspace_bytes = start + layout.size * layout.dtype.itemsize
        self._temporaries.append(layout)
        return Buffer(WORKSPACE, layout, start)

    def flag(self) -> Buffer:
        return self.temporary(contiguous((), np.dtype(bool)))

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

    def apart(self, source: Buffer, out: Buffer) -> Buffer:
        """`source`, or a copy if writing `out` could change it before it is read."""
        distance = self._spec.distances.get(source.slot) if out.slot == RESULT else None
        if distance is None or not overlap.clobbers(out.layout, source.layout, distance):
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
        conversion: str = AS_NUMPY,
    ) -> None:
        """Copy and convert, wherever `mask` is true. The three have one shape."""
        promotion.check_conversion(source.layout.dtype, out.layout.dtype)
        if not out.layout.size * out.layout.dtype.itemsize:
            return
        if source.layout.dtype != out.layout.dtype and not out.layout.aligned:
            source = self.duplicate(source, "convert for a misaligned out", out.layout.dtype)
        source, mask = self.apart(source, out), mask and self.apart(mask, out)
        if source.layout.dtype != out.layout.dtype:
            pairs = [(out, self.aligned(source))]
        else:
            pairs = [(_part(out, span), _part(source, span)) for span in self._writable_spans(out)]
        for written, read in pairs:
            launch = plan_copy(
                written.layout, read.layout, mask and mask.layout, self.target, conversion
            )
            self.add(launch, written, read, mask, purpose=purpose)

    def fill(
        self, out: Buffer, scalar: Scalar, mask: Buffer | None = None, purpose: str = ""
    ) -> None:
        """Write a scalar of `out`'s dtype, in as many words as its alignment takes."""
        if not out.layout.size * out.layout.dtype.itemsize:
            return
        mask = mask and self.apart(mask, out)
        for span in self._writable_spans(out):
            size = _part(out, span).layout.word_size
            for start in span[::size]:
                word = _part(out, range(start, start + size))
                launch = plan_fill(word.layout, mask and mask.layout, self.target)
                self.add(launch, word, scalar._replace(offset=start), mask, purpose=purpose)

    def refuse_negative(
        self, exponent: Buffer, number: DType, mask: Buffer | None = None, count: int | None = None
    ) -> None:
        """Have the call raise if it would use an exponent that is negative as a `number`."""
        flag, masking = self.flag(), mask and mask.layout
        launch = plan_negative_search(exponent.layout, masking, number, count, self.target)
        purpose = "look for a negative exponent, and wait for the answer"
        self.add(launch, flag, exponent, mask, purpose=purpose, refusal=promotion.NEGATIVE_EXPONENT)


def _part(buffer: Buffer, span: range) -> Buffer:
    """The same bytes of each element."""
    if len(span) == buffer.layout.dtype.itemsize:
        return buffer
    return buffer.seen_as(buffer.layout._replace(dtype=anonymous(len(span))), span.start)
