"""The passes that turn any call's typed graph into a Plan. A single call is a group of one."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, permutations
from typing import Any

from .._core.layout import Layout
from .._graph import typed
from .._graph.node import Node, in_order
from .._graph.typed import Scalar, base_of
from .builder import Builder
from .cuts import Cutter
from .paths import along
from .phases import merge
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
    return plan_phases([graph], spec, new, scalars, **details)


def plan_phases(
    graphs: Sequence[Sequence[Node]],
    spec: Spec,
    new: Mapping[int, Layout],
    scalars: Sequence[Scalar] = (),
    **details: Any,
) -> Plan:
    """Each graph sees memory as those before it leave it. `details` are a Plan's.

    `new` has a layout for each operand that is None and is stored to. The `scalars` are checked in
    every call, even if nothing reads them.
    """
    builder, layouts = Builder(spec, scalars), [new.get(i, x) for i, x in enumerate(spec.operands)]
    existing = {slot for slot, operand in enumerate(spec.operands) if operand is not None}
    cuts, written = dict[str, None](), 0

    for builder.phase, (graph, builder.needs_arrays_apart) in enumerate(
        merge(graphs, layouts, spec)
    ):
        shapes = Shapes(graph, layouts)
        loaded = load(graph, layouts)
        batches = batch(graph, shapes, spec, existing)
        batches, places = place(batches, shapes, layouts, loaded, builder, existing)
        shared = find_shared([*places], shapes) if details.get("is_group") else None
        cuts |= dict.fromkeys(Cutter(builder, shapes, loaded, places, shared).launch(batches))
        sizes = {_slot_of(x): shapes.size(x) * x.dtype.itemsize for x in graph if not _is_flag(x)}
        written += sum(sizes.values())
        existing.update(sizes)

    later = tuple([(slot, layout) for slot, layout in new.items() if slot != RESULT])
    details |= {"later_results": later, "written_bytes": written, "cuts": tuple(cuts)}
    return builder.finish(layouts[RESULT], **details)


def _is_flag(store: Node) -> bool:
    return bool(store.detail.target.operation == "flag")


def _slot_of(store: Node) -> int:
    return int(base_of(store.detail.target)[0].detail)


def _is_given(store: Node, existing: Collection[int]) -> bool:
    """Whether it writes to an array that was there before this graph."""
    return not _is_flag(store) and _slot_of(store) in existing


def _must_take_turns(stores: Sequence[Node], spec: Spec) -> bool:
    """Whether two of them may write to the same memory."""
    slots = [_slot_of(store) for store in stores if not _is_flag(store)]
    return any(a == b or (a, b) in spec.distances for a, b in permutations(slots, 2))


def batch(
    graph: Sequence[Node], shapes: Shapes, spec: Spec, existing: Collection[int]
) -> list[list[Node]]:
    """The stores that may share a kernel. Those to existing arrays come last."""
    in_turn, batches = _must_take_turns(graph, spec), dict[Any, list[Node]]()
    given = [store for store in graph if _is_given(store, existing)]
    for number, store in enumerate([*(x for x in graph if x not in given), *given]):
        key: Any = (shapes.numbers[store], store.arguments[1:], store.detail.leading)
        key = number if in_turn else key
        if _is_flag(store):  # only a new result can be thrown away if the flag is raised
            key = "first" if given else [*batches][-1]
        if shapes.size(store) and not typed.is_undefined(store.arguments[0]):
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
    existing: Collection[int],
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
        is_clear = is_alone if _is_given(store, existing) else not in_turn
        is_made = (
            value.operation not in ("array", "view", "scalar", "shaped_like")
            and value not in places
        )
        is_whole = shapes.numbers[value] == shapes.numbers[store] and leading is None and not mask
        member = value if is_clear and is_made and is_whole else store
        places[member] = along(Buffer(array.detail, layouts[array.detail]), views, shapes)
        return member

    return [[*map(member_for, own)] for own in batches], places
