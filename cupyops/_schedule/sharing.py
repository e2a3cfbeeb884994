"""Which values are stored because they are needed more than once, rather than worked out again."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from .._graph.expression import MAX_INPUTS
from .._graph.node import Node
from .._graph.primitives import PRIMITIVES, primitive_of
from .shapes import Shapes

# A value that is needed twice is worked out twice, unless that takes more than storing it would.
MAX_REPEATED_INSTRUCTIONS, MAX_REREAD_ARRAYS = 60, 2


@lru_cache(maxsize=1024)
def instructions(value: Node) -> int:
    """For each element, in its own operation."""
    if value.operation != "borrowed" and value.operation not in PRIMITIVES:
        return 0
    uniform = [x.operation == "scalar" for x in value.arguments]
    return primitive_of(value).cost(value.detail, uniform).instructions


def _behind(value: Node) -> set[Node]:
    """It and all that it is worked out from, as far back as memory and reductions."""
    found, waiting = set[Node](), [value]
    while waiting:
        if (last := waiting.pop()) not in found:
            found.add(last)
            waiting += () if last.operation == "reduce" else last.arguments
    return found


def _repays_storing(value: Node, shapes: Shapes) -> bool:
    behind, size = _behind(value), shapes.size(value)
    large = [x for x in behind if x.operation == "array" and 2 * shapes.size(x) > size]
    return (
        sum(map(instructions, behind)) > MAX_REPEATED_INSTRUCTIONS or len(large) > MAX_REREAD_ARRAYS
    )


def find_shared(roots: Sequence[Node], shapes: Shapes) -> set[Node]:
    """It counts each value's uses. A use is a kernel, with the views between it and the value."""
    uses, depths, shared = defaultdict[Node, set[Any]](set), dict[Node, int](), set[Node]()
    for value in shapes.numbers:
        depths[value] = max(map(depths.__getitem__, value.arguments), default=0)
        depths[value] += value.operation == "reduce"
    for root in roots:
        uses[root].add((shapes.numbers[root],))
    for value in reversed(shapes.numbers):
        own = uses[value]
        if value.operation == "view":
            own = {(*use, value) for use in own}
        elif value.operation == "reduce" and own:  # those of one depth can share a pass
            own = {(shapes.numbers[value.arguments[0]], value.detail.axes, depths[value])}
        elif (
            len(own) > 1
            and value.arguments
            and (len(own) > MAX_INPUTS or _repays_storing(value, shapes))
        ):
            shared.add(value)
            own = {(value,)}
        for number, argument in enumerate(value.arguments):
            is_a_piece = value.operation == "join" or (value.operation == "patch" and number)
            uses[argument] |= {(*use, value, number) for use in own} if is_a_piece else own
    return shared
