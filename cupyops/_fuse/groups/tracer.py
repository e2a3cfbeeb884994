"""Walks a group's statements with one call's values, and writes the variant for their types.

A variant that declines has guards too, for all that led it to decline, so that what becomes of a
call never depends on the calls before it.
"""

import ast
from collections.abc import Sequence
from itertools import chain, count, islice
from typing import Any

from ..._accelerate.cupy.internals import is_scalar
from ..._graph import calls
from ..._graph.calls import Call, Release
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS
from ..._graph.typed import store
from ..._schedule.plan import RESULT
from ..protocol import FIRST, NO_ARRAYS, RETURNED, AtStatement, Source, TracedGroup, Variant
from .arrays import ADVANCED_INDEX, Array, DeclinedError, Selected, name_of_new
from .expressions import Expressions, Items, arrays_in
from .launching import after_launching, launch
from .memory import releases_of
from .program import Host, Program
from .spelling import Spelling


class _Tracer:
    def __init__(self, source: Source, values: Sequence[Any]) -> None:
        self._source, self.program = source, Program(values)
        self._expressions = expressions = Expressions(self.program, source.inputs)
        self._arrays, self._names = expressions.arrays, expressions.names
        self.statement_ends: list[int] = []  # of those that have been traced
        self._store: tuple[str, Node] | None = None
        self._given = dict(self._names)
        self._named_until: dict[Node, int] = {}
        self._replaced: dict[str, Release] = {}  # by name, what it held before the group

    @property
    def has_arrays(self) -> bool:
        return self._expressions.has_arrays

    def statement(self, node: ast.stmt) -> None:
        value_of, whole = self._expressions.value, self._expressions.whole
        self._expressions.masks.clear()
        match node:
            case ast.Return(value=ast.expr() as value):
                self._names[RETURNED] = whole(value)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._names[name] = whole(value)
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
                self._names.update(zip([x.id for x in names], [*map(whole, values)]))  # type: ignore[attr-defined]
            case ast.Assign(targets=[ast.Subscript() as target], value=value):
                stored = value_of(value)
                self._assign(target, *self._target(target), stored)
            case ast.AugAssign(target=ast.Name(id=name), op=operator, value=value):
                self._names[name] = self._augmented(name, operator, whole(value))
            case ast.AugAssign(target=ast.Subscript() as target, op=operator, value=value):
                array, mask = self._target(target)
                old = self._expressions.selected(array, mask) if mask else array
                new = self._expressions.operate(operator, old, value_of(value), in_place=True)
                self._assign(target, array, mask, new)

    def _target(self, node: ast.Subscript) -> tuple[Array, Array | None]:
        """A view; or an array and its mask."""
        if not isinstance(owner := self._expressions.value(node.value), Array):
            raise DeclinedError("it assigns to an item of something that is no CuPy array")
        index = self._expressions.index(node.slice)
        return (
            (owner, index)
            if isinstance(index, Array)
            else (self._arrays.indexed(owner, index), None)
        )

    def _assign(self, node: ast.Subscript, target: Array, mask: Array | None, value: Any) -> None:
        if not mask:
            return self._write(target, value)
        if isinstance(value, Selected) and value.mask is mask:
            value = value.whole
        elif not (isinstance(value, Host) and is_scalar(value.value)):
            raise DeclinedError(ADVANCED_INDEX)
        arrays = self._arrays
        given = [arrays.node_of(mask), arrays.node_of(value)]
        if target.base or not isinstance(node.value, ast.Name):
            code, written = self._place_of(target)
            assigned = arrays.call(Call("assign", (False,), outs=1), [*given, written])
            self._store = code, store(written, assigned, given[0])
        else:
            self._check_private(node.value.id)
            blended = arrays.call(Call("assign", (True,), outs=1), [*given, arrays.node_of(target)])
            self._names[node.value.id] = Array(name_of_new(blended), root=blended)
        return None

    def _place_of(self, target: Array) -> tuple[str, Node]:
        # The results are made before the launches of a group that writes, too soon for a copy.
        if any(x.may_be_a_copy for own in self._names.values() for x in arrays_in(own)):
            raise DeclinedError("it writes to an existing array after reshaping a new one")
        return self._arrays.target(target)

    def _write(self, target: Array, value: Any) -> None:
        if isinstance(value, Selected):
            raise DeclinedError(ADVANCED_INDEX)
        if not isinstance(value, Array):
            raise DeclinedError("what it assigns to an array is no CuPy array")
        code, node = self._place_of(target)
        self._store = code, store(node, self._arrays.node_of(value))

    def _check_private(self, name: str) -> None:
        """If so, a new array that is changed in place may as well be replaced."""
        old = self._names[name]
        others = (x for key, own in self._names.items() if key != name for x in arrays_in(own))
        if old.views or old.may_alias or any(x.root == old.root or x.may_alias for x in others):
            raise DeclinedError(
                f"`{name}` is changed in place, and shares memory with another name"
            )

    def _augmented(self, name: str, operator: ast.operator, operand: Any) -> Any:
        old = self._names[name]
        if not isinstance(old, Array):
            return self._expressions.operate(operator, old, operand)
        new = self._expressions.operate(operator, old, operand, in_place=True)
        if old.base:
            self._write(old, new)
            return old
        self._check_private(name)
        return new

    def _note_lifetimes(self, before: dict[str, Any]) -> None:
        """After a statement. What the names held `before` it has lived to its end."""
        now = len(self._arrays.nodes)
        for array in arrays_in(Items([*before.values(), *self._names.values()])):
            if array.root is not None:
                self._named_until[array.root] = now
        for name in {*self._source.replaced} - self._replaced.keys():
            new, old = self._names.get(name), self._given.get(name)
            if isinstance(new, Array) and new.root is not None and not isinstance(old, Host):
                # An array that the group does not read is taken to be like its successor.
                read = self._arrays.input_node(old) if old else None
                self._replaced[name] = Release(read or new.root, now)

    def _releases(self) -> list[Release]:
        first = [x for name, x in self._given.items() if name.startswith(FIRST)]
        read = [self._arrays.input_node(x) for x in first if isinstance(x, Array)]
        own = releases_of(self._arrays.nodes, self._named_until, filter(None, read))
        return [*own, *self._replaced.values()]

    def _results(self, unmade: Any) -> tuple[dict[str, Any], list[Node]]:
        """The value of each result; and the calls that make the new arrays which those lie in."""
        steps = self._source.steps
        values = {name: self._names[name] for step in steps for name in step.binds}
        # One that nothing reads may still keep an existing array alive.
        spare = [x for x in steps[-1].unread if getattr(values.get(x), "root", None)]
        needed = (x for name, own in values.items() if name not in spare for x in arrays_in(own))
        roots = [*dict.fromkeys(x.root for x in needed if x.root)]
        left_out = [name for name in spare if values[name].root not in roots]
        return values | dict.fromkeys(left_out, self.program.constant(unmade)), roots

    def _item_of_outcome(self, results: dict[str, Any], spelling: Spelling) -> str:
        """Its code. In a chain each statement's values end with the next statement's."""
        steps, first_step = self._source.steps, self._source.first_step
        cells = ["".join(f"{spelling.of(results[x])}, " for x in step.binds) for step in steps]
        if first_step is None:
            return f"({cells[0]})"
        spelling.lines += ["rest = ()", *(f"rest = ({cell}rest,)" for cell in reversed(cells))]
        return f"({first_step + len(steps)}, rest)"

    def _graph(self, roots: Sequence[Node]) -> Node:
        """Its operands are the store's target or the first result, the inputs, and the others."""
        arrays, releases = self._arrays, self._releases()
        if not (roots or self._store):
            raise DeclinedError("nothing reads what it works out")
        made = [x.detail for x in arrays.nodes if x.operation == "call"]
        is_lone = len(made) == 1 and not self._store and FUNCTIONS[made[0].function].reducing
        if is_lone and made[0].options[0] is None:
            raise DeclinedError("a lone reduction of a whole array has nothing to be fused with")
        slots = chain([] if self._store else [RESULT], count(len(arrays.inputs) + 1))
        stores = [store(arrays.add(calls.operand(slot)), root) for root, slot in zip(roots, slots)]
        if self._store:
            stores.append(self._store[1])
        return calls.group(arrays.nodes, stores, releases)

    def _step(self, statement: ast.stmt) -> None:
        if self._store:
            raise DeclinedError("it goes on after a write to an existing array")
        before, nodes = dict(self._names), self._arrays.nodes
        self.statement(statement)
        new = islice(nodes, self.statement_ends[-1] if self.statement_ends else 0, None)
        if not (self._source.may_have_own_bits or calls.have_library_bits(new)):
            raise DeclinedError("it has a power or a reduction under another name")
        self._note_lifetimes(before)
        self.statement_ends.append(len(nodes))

    def run(self, unmade: Any) -> tuple[Variant, TracedGroup]:
        for statement in self._source.statements:
            self._step(statement)
        results, roots = self._results(unmade)
        traced = TracedGroup(self._graph(roots), self.statement_ends)
        arrays, constant = self._arrays, self.program.constant
        made = [*["_"] * bool(self._store), *map(name_of_new, roots)]
        operands = [self._store[0] if self._store else "None", *arrays.inputs]
        operands += ["None"] * (len(made) - 1)
        given = "".join(f"{code}, " for code in arrays.given)
        spelling = Spelling()
        returned = self._item_of_outcome(results, spelling)
        variant = self.program.finish(
            f"held = {'[]' if self._store else 'None'}",
            f"made = {constant(launch).code}({constant(traced).code}, ({given}), "
            f"({', '.join(operands)},), held)",
            "if isinstance(made, str): return made",
            f"{', '.join(made)} = made",
            *spelling.lines,
            f"return {constant(after_launching).code}(held, {returned})"
            if self._store
            else f"return ({returned},)",
        )
        return variant, traced


def trace(source: Source, values: Sequence[Any], unmade: Any) -> tuple[Variant, TracedGroup | None]:
    """The variant gives `unmade` in place of each result that nothing reads."""
    tracer = _Tracer(source, values)
    try:
        return tracer.run(unmade)
    except DeclinedError as declined:
        # If the fault is in no one statement, the first runs as written and the next starts anew.
        before = len(tracer.statement_ends) % len(source.statements)
        reason = AtStatement.at(before, str(declined)) if tracer.has_arrays else NO_ARRAYS
        return tracer.program.decline(reason), None
