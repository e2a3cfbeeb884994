"""The way from a value's own elements to those of a kernel, and what it makes of an array."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from .._core.segments import NeedsCopyError
from .._graph.node import Node
from .._graph.views import AnyView, Reshape
from .plan import Buffer
from .shapes import Shapes

RESHAPED = "a reshape merges axes that an input does not have side by side"
SEGMENTED = "an array is shifted or padded too often for one kernel to follow"


class CutError(Exception):
    """That value must be in memory before this kernel can run."""

    def __init__(self, value: Node, reason: str) -> None:
        super().__init__(reason)
        self.value = value


@dataclass(eq=False)  # its view may hold Symbols, which cannot be hashed
class ExtraView:
    """A view that is no node of the graph."""

    view: AnyView
    source: Node  # which must be stored if the view cannot be had


# A step is a view, or the number of a shape to broadcast to.
Path: TypeAlias = tuple[Node | ExtraView | int, ...]


def along(buffer: Buffer, path: Path, shapes: Shapes) -> Buffer:
    for step in path:
        if isinstance(step, int):
            buffer = buffer.seen_as(buffer.layout.broadcast_to(shapes.distinct[step]))
            continue
        extra = step if isinstance(step, ExtraView) else ExtraView(step.detail, step.arguments[0])
        try:
            buffer = buffer.seen_as(*extra.view.of(buffer.layout))
        except NeedsCopyError:
            reason = RESHAPED if type(extra.view) is Reshape else SEGMENTED
            raise CutError(extra.source, reason) from None
    return buffer


def in_memory(value: Node, stored: Mapping[Node, Buffer], shapes: Shapes, reason: str) -> Buffer:
    """Where it lies, with a plain layout; or else it raises a CutError for that reason."""
    if value in stored:
        return stored[value]
    if value.operation == "view":
        source = in_memory(value.arguments[0], stored, shapes, reason)
        try:
            if (buffer := along(source, (value,), shapes)).layout.is_plain:
                return buffer
        except CutError:
            pass
    raise CutError(value, reason)
