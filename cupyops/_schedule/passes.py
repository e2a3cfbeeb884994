"""The passes that turn any call's typed graph into a Plan. A single call is a group of one."""

from collections.abc import Mapping, Sequence
from itertools import chain, permutations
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
    """`new` has a layout for each operand that is None and is stored to. `details` are a Plan's.

    The `scalars` are checked in every call, even if nothing reads them.
    """
    builder, layouts = Builder(spec, scalars), [new.get(i, x) for i, x in enumerate(spec.operands)]

    graph = unwrap(graph)
    shapes = Shapes(graph, layouts)
    loaded = load(graph, layouts)
    batches, places = place(batch(graph, shapes, spec), shapes, layouts, loaded, builder)
    shared = find_shared([*places], shapes) if details.get("is_group") else None
    cuts = Cutter(builder, shapes, loaded, places, shared).launch(batches)

    later = tuple([(slot, layout) for slot, layout in new.items() if slot != RESULT])
    written = {_slot_of(x): shapes.size(x) * x.dtype.itemsize for x in graph if not _is_flag(x)}
    details |= {"later_results": later, "written_bytes": sum(written.values()), "cuts": cuts}
    return builder.finish(layouts[RESULT], **details)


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


def load(graph: Sequence[Node], layouts: Sequence[Any]) -> dict[Node, Buffer]:
    """Where each array that is read lies."""
    arrays = (node for node in in_order(graph) if node.operation == "array")
    return {node: Buffer(node.detail, layouts[node.detail]) for node in arrays}


def place(
    batches: Sequence[Sequence[Node]],
    shapes: Shapes,
    layouts: Sequence[Any],
    loaded: Mapping[Node, Buffer],
    builder: Builder,
) -> tuple[list[list[Node]], dict[Node, Buffer]]:
    """The batches, and where each of their members goes.

    A value stands in for its store if it can be made right there, and be read back from there.
    """
    spec, places, stores = builder.spec, dict[Node, Buffer](), [*chain(*batches)]
    in_turn = _must_take_turns(stores, spec)

    def member_for(store: Node) -> Node:
        (value, *mask), (target, leading) = store.arguments, store.detail
        if _is_flag(store):
            places[store] = builder.flag()
            return store
        array, views = base_of(target)
        is_alone = len(stores) == 1 and not spec.distances and array not in loaded
        is_clear = is_alone if _is_given(store, spec) else not in_turn
        is_made = value.operation not in ("array", "view", "scalar") and value not in places
        is_whole = shapes.numbers[value] == shapes.numbers[store] and leading is None and not mask
        member = value if is_clear and is_made and is_whole else store
        places[member] = along(Buffer(array.detail, layouts[array.detail]), views, shapes)
        return member

    return [[*map(member_for, own)] for own in batches], places
