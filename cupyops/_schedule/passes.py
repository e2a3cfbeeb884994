"""The passes that turn any call's typed graph into a Plan. A single call is a group of one."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

from .._core.layout import Layout
from .._graph import typed
from .._graph.node import Node, in_order
from .._graph.typed import Scalar, base_of
from .._graph.views import Axis, View
from .builder import Builder
from .cuts import Cutter
from .kernel import along
from .plan import RESULT, Buffer, Plan, Spec
from .shapes import Shapes
from .sharing import find_shared


def plan_graph(
    graph: Sequence[Node],
    spec: Spec,
    new: Mapping[int, Layout],
    scalars: Sequence[Scalar] = (),
    **details: Any,
) -> Plan:
    """`new` has the layouts of the operands that are None, and are to be made.

    The `scalars` are checked in every call, even if nothing reads them. `details` are a Plan's.
    """
    builder, is_group = Builder(spec, scalars), details.get("is_group", False)
    layouts = [
        new[slot] if x is None and slot in new else x for slot, x in enumerate(spec.operands)
    ]

    graph = unwrap(graph)
    shapes = Shapes(graph, layouts)
    batches = batch(graph, shapes, spec)
    stored = load(batches, shapes, layouts, builder)
    batches, places = place(batches, shapes, layouts, builder)
    shared = find_shared([*places], shapes) if is_group else None
    cutter = Cutter(builder, shapes, stored, places, shared)
    for own in batches:
        cutter.compute(own)

    written = {_slot_of(x): shapes.size(x) * x.dtype.itemsize for x in graph if not _is_flag(x)}
    return builder.finish(
        layouts[RESULT],
        later_results=tuple(
            [(slot, layouts[slot]) for slot in new if spec.operands[slot] is None and slot]
        ),
        written_bytes=sum(written.values()),
        cuts=tuple(dict.fromkeys(cutter.cuts)),
        **details,
    )


def _is_flag(store: Node) -> bool:
    return bool(store.detail.target.operation == "flag")


def _slot_of(store: Node) -> int:
    return int(base_of(store.detail.target)[0].detail)


def _is_given(store: Node, spec: Spec) -> bool:
    """Whether it writes to an array that was there before the call."""
    return not _is_flag(store) and spec.operands[_slot_of(store)] is not None


def _joined(source: Node, axes: tuple[Axis, ...]) -> Node:
    at = next((number for number, axis in enumerate(axes) if axis.wrap), None)
    if at is None:
        return typed.view(source, View(axes))
    ends = Axis(axes[at].source, -axes[at].wrap), Axis(axes[at].source, None, -axes[at].wrap)
    return typed.join([_joined(source, (*axes[:at], end, *axes[at + 1 :])) for end in ends], at)


def unwrap(graph: Sequence[Node]) -> Sequence[Node]:
    """A view that wraps becomes a join of its two ends. It wraps whole axes, by less than those."""
    changed: dict[Node, Node] = {}
    for node in in_order(graph):
        if node.operation == "view" and any(axis.wrap for axis in node.detail.axes):
            (source,) = node.arguments
            changed[node] = _joined(changed.get(source, source), node.detail.axes)
        elif changed:
            changed[node] = node.on([changed.get(x, x) for x in node.arguments])
    return [changed.get(store, store) for store in graph]


def _must_take_turns(stores: Sequence[Node], spec: Spec) -> bool:
    """Whether two of them may write to the same memory."""
    slots = [_slot_of(store) for store in stores if not _is_flag(store)]
    return any(a == b or (a, b) in spec.distances for a, b in permutations(slots, 2))


def batch(graph: Sequence[Node], shapes: Shapes, spec: Spec) -> list[list[Node]]:
    """The stores that may share a kernel. Those to existing arrays come last."""
    in_turn, batches = _must_take_turns(graph, spec), dict[Any, list[Node]]()
    given = [store for store in graph if _is_given(store, spec)]
    for number, store in enumerate([*(x for x in graph if x not in given), *given]):
        key: Any = (shapes.numbers[store], store.arguments[1:], store.detail.leading)
        key = number if in_turn else key
        if _is_flag(store):  # only a new result can be thrown away if the flag is raised
            key = "first" if given else [*batches][-1]
        if shapes.size(store):
            batches[key] = [*batches.pop(key, []), store]
    return [*batches.values()]


def _arrays_read(batches: Sequence[Sequence[Node]]) -> list[Node]:
    return [
        x for x in in_order(store for own in batches for store in own) if x.operation == "array"
    ]


def load(
    batches: Sequence[Sequence[Node]], shapes: Shapes, layouts: Sequence[Any], builder: Builder
) -> dict[Node, Buffer]:
    """Where each array is read. One that an earlier batch could change is first set aside."""
    stored = {
        x: Buffer(x.detail, layouts[x.detail]) for x in shapes.numbers if x.operation == "array"
    }
    early = [x for own in batches[:-1] for x in own if _is_given(x, builder.spec)]
    targets = [stored[base_of(store.detail.target)[0]] for store in early]
    for array in _arrays_read(batches) if early else ():
        if any(builder.overlaps(target, stored[array]) for target in targets):
            stored[array] = builder.duplicate(stored[array], "set aside an input that out overlaps")
    return stored


def place(
    batches: Sequence[Sequence[Node]], shapes: Shapes, layouts: Sequence[Any], builder: Builder
) -> tuple[list[list[Node]], dict[Node, Buffer]]:
    """The batches, and where each of their members goes.

    A value takes the place of its store if it can be made right there, and read back from there.
    """
    spec, places, placed = builder.spec, dict[Node, Buffer](), list[list[Node]]()
    stores = [store for own in batches for store in own]
    in_turn = _must_take_turns(stores, spec)
    for own in batches:
        placed.append([])
        for store in own:
            (value, *mask), (target, leading) = store.arguments, store.detail
            if _is_flag(store):
                member, buffer = store, builder.flag()
            else:
                slot, views = _slot_of(store), base_of(target)[1]
                buffer = along(Buffer(slot, layouts[slot]), views, shapes)
                is_clear = not in_turn
                if spec.operands[slot] is not None:
                    read = (x.detail for x in _arrays_read(batches))
                    is_clear = len(stores) == 1 and not spec.distances and slot not in read
                is_made = value.operation not in ("array", "view", "scalar") and value not in places
                is_whole = shapes.numbers[value] == shapes.numbers[store] and leading is None
                member = value if is_clear and is_made and is_whole and not mask else store
            places[member] = buffer
            placed[-1].append(member)
    return placed, places
