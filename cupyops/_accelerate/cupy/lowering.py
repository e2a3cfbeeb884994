"""Turns a group of CuPy's calls into a typed graph, by each row's rule, and has that planned."""

from collections.abc import Sequence
from functools import lru_cache, partial
from operator import attrgetter
from types import ModuleType
from typing import Any

from ..._core.layout import Layout
from ..._core.rules import shapes
from ..._graph import calls, typed
from ..._graph.calls import Call, Given
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS
from ..._schedule.passes import plan_phases
from ..._schedule.plan import RESULT, FallbackError, Plan, Spec
from ..reasons import Located
from ..refusals import NOT_PLAIN, OVERLAP, UNUSUAL, is_number, leaving_errors, require
from . import arrangements, joins, look_ups, masks, reductions, shifts, ufuncs, views, writes
from .internals import cupy
from .options import bind
from .values import Application, Context, Number, Rule, Value

UNKNOWN_STRIDES = "a result's strides, or whether it is a new array, are up to CuPy"


class AtNode(Located):
    """Its number is that of a node."""


def _call_by_name(context: Context, name: str, *inputs: Any, **keywords: Any) -> Any:
    if name not in FUNCTIONS or FUNCTIONS[name].rule == "ufunc":
        name, keywords = "ufunc", keywords | {"ufunc": attrgetter(name)(cupy)}
    row = FUNCTIONS[name]
    return RULES[row.rule](Application(context, row, bind(row, (), keywords)[1], inputs))


def _decomposed(call: Application) -> Any:
    assert call.row.decomposition
    require(not any(call.outs))
    return call.row.decomposition(partial(_call_by_name, call.context), *call.inputs, *call.options)


def _rules_in(module: ModuleType, names: str) -> dict[str, Rule]:
    return {name: getattr(module, name) for name in names.split()}


RULES: dict[str, Rule] = {
    "decomposition": _decomposed,
    **dict.fromkeys(("transpose", "swapaxes", "moveaxis"), views.moved_axes),
    **dict.fromkeys(("reshape", "ravel"), views.reshape),
    **dict.fromkeys(("real", "imag"), arrangements.part),
    **_rules_in(arrangements, "copy astype own_transpose"),
    **_rules_in(joins, "concatenate stack repeat tile"),
    **_rules_in(look_ups, "look_up take"),
    **_rules_in(masks, "select assign_by_mask fill_outside mean_by_mask"),
    **_rules_in(reductions, "reduction dot"),
    **_rules_in(shifts, "roll centre pad diff gradient"),
    **_rules_in(ufuncs, "ufunc special_power own_power conj clip_on_one_side"),
    **_rules_in(views, "getitem flip expand_dims squeeze broadcast_to"),
    **_rules_in(writes, "create fill assign patch"),
}


class Lowering:
    """`values` has a Value for each node of the group that is an array."""

    def __init__(
        self, group: Node, spec: Spec, uses_cub: bool, given: Sequence[Any] | None = None
    ) -> None:
        """Only a fused group has `given` options, of which it may have none."""
        self._spec, self._given, self._context = spec, given, Context(uses_cub)
        self.values: dict[Node, Any] = {}
        self._new: dict[int, Layout] = {}
        for node in group.arguments:
            self.values[node] = self._value(node) if given is None else self._value_in_group(node)
        self._phases = [[*map(self._store, stores)] for stores in group.detail.phases]

    def _value_in_group(self, node: Node) -> Any:
        try:
            value = self._value(node)
            if type(value) is Value:
                require(value.layout.size > 0, "an array is empty")
                require(node.arguments or value.layout.aligned, "an array is misaligned")
        except FallbackError as error:
            raise FallbackError(AtNode.at(len(self.values), error.reason)) from error.__cause__
        except Exception as error:  # as in `leaving_errors`
            raise FallbackError(AtNode.at(len(self.values), UNUSUAL)) from error
        return value

    def _value(self, node: Node) -> Any:
        arguments = [self.values[x] for x in node.arguments]
        if node.operation == "item":
            return arguments[0][node.detail]
        if node.operation == "stored":
            require(arguments[0].has_known_strides, UNKNOWN_STRIDES)
            layout = arguments[0].layout._replace(address=0)
            return Value(typed.array(node.detail, layout.dtype), layout)
        if node.operation == "call":
            name, options, outs, _ = node.detail
            if isinstance(options, Given):
                assert self._given
                options = *self._given[options.number], *options.later
            inputs, outs = arguments[: len(arguments) - outs], arguments[len(arguments) - outs :]
            require(all(inputs) and Number not in map(type, outs), NOT_PLAIN)
            row = FUNCTIONS[name]
            return RULES[row.rule](Application(self._context, row, options, inputs, outs))
        operand = self._spec.operands[node.detail]
        if not isinstance(operand, Layout):
            return None if operand is None else Number(node.detail, operand)
        if not is_number(operand.dtype):
            raise FallbackError(f"an array's dtype is {operand.dtype}")
        return Value(typed.array(node.detail, operand.dtype), operand)

    def _store(self, store: Node) -> Node:
        (value, *mask), slot = map(self.values.__getitem__, store.arguments), store.detail.target
        if not (target := self.values[slot]):
            require(value.has_known_strides, UNKNOWN_STRIDES)
            self._new[slot.detail] = layout = value.layout._replace(address=0)
            target = Value(typed.array(slot.detail, layout.dtype), layout)
        dtype = target.layout.dtype
        needed = shapes.broadcast([x.layout.shape for x in (target, value, *mask)])
        shapes.check_out(target.layout, needed)
        require(all(x.layout.dtype == bool for x in mask))
        node = value.node if value.node.dtype == dtype else ufuncs.conversion(value.node, dtype)
        return typed.store(target.node, node, *(x.node for x in mask))

    def plan(self) -> Plan:
        context, is_group = self._context, self._given is not None
        bits = context.has_library_bits
        plan = plan_phases(
            self._phases,
            self._spec._replace(target=self._spec.target._replace(may_be_untuned=True)),
            self._new,
            context.scalars,
            has_library_bits=bits,
            is_group=is_group,
        )
        # A temporary would take away the gain of a large single call, so that is left if it can be.
        require(is_group or not (bits and plan.is_tuned and plan.intermediate_bytes), OVERLAP)
        return plan


@lru_cache(maxsize=1024)
def _group_of_one(call: Call, inputs: int, is_masked: bool) -> Node:
    """Its operands are the first `out`, the inputs, any other outs, and perhaps a mask."""
    operands = [*map(calls.operand, range(inputs + call.outs + is_masked))]
    outs = [operands[RESULT], *operands[1 + inputs : inputs + call.outs]]
    mask = operands[-1] if is_masked else None
    node = calls.call(call, [*operands[1 : 1 + inputs], *outs])
    items = [Node("item", [node], detail=i) for i in range(call.outs)] if call.outs > 1 else []
    stores = [typed.store(out, value, mask) for out, value in zip(outs, items or [node])]
    return calls.group([*operands, node, *items], [stores])


@leaving_errors
def prepare_ufunc(spec: Spec) -> Plan:
    """The options are the ufunc, its dtype and its casting."""
    ufunc = spec.options[0]
    call = Call("ufunc", spec.options, ufunc.nout)
    group = _group_of_one(call, ufunc.nin, len(spec.operands) > ufunc.nargs)
    return Lowering(group, spec, False).plan()


@leaving_errors
def prepare_function(spec: Spec) -> Plan:
    """The options are a row's name, its own options, and whether CUB is in use."""
    name, options, uses_cub = spec.options
    group = _group_of_one(Call(name, options, 1), len(spec.operands) - 1, False)
    return Lowering(group, spec, uses_cub).plan()
