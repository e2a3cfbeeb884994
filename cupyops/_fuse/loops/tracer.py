"""Walks a loop's body with one call's values, and writes the variant for their types and layouts.

The statements between one block's edge and the next are a group, with those of any functions that
they call. A variable that a block sets is *carried* through it, in variables of the variant's own.
"""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._accelerate.cupy.internals import fusion, is_scalar
from ..._accelerate.cupy.reductions import uses_cub
from ..._accelerate.cupy.taking import vetted
from ..._core.device import SMALL_BYTES
from ..._graph import calls
from ..._graph.node import Node
from ..._runtime.driver import runtime
from ..._runtime.loops import LoopExecutable
from ..._schedule.plan import FallbackError
from ..groups import attributes
from ..groups.arrays import Array, DeclinedError, Items, NotInMemoryError, arrays_in
from ..groups.program import Host
from ..groups.statements import trace_statement
from ..groups.tracer import RENAMED
from ..protocol import NO_ARRAYS, RETURNED, ForNow, Source, TracedGroup, Variant
from ..reading.scopes import assigned_names
from ..reading.words import spelt
from .arrays import LayoutError
from .blocks import Block
from .expressions import LoopExpressions, TraceAgainError
from .functions import Callee, is_a_function
from .pieces import TracedLoop, run_piece
from .planning import Planner, ragged_nodes
from .program import LoopProgram
from .variables import Carried, Scope, holding_of

FIRST_TURN = ForNow("a variable has another type or shape after the turn than before it")
MAX_DEPTH = 8  # of calls, and of blocks
MAX_STATEMENTS = 400  # with those of each call, since they take time to trace and to compile
_MAX_PEELED = 2


@dataclass
class _Lessons:
    """What earlier traces of the same loop have found."""

    begin_groups: set[ast.stmt] = field(default_factory=set)
    # By inner loop, the turns that go before it, since they change the type of a variable.
    peeled: Counter[ast.stmt] = field(default_factory=Counter)
    set_attributes: set[str] = field(default_factory=set)


def _settings() -> tuple[Any, ...]:
    return runtime().current_device(), uses_cub(), fusion.is_fusing()


class _LoopTracer(LoopExpressions):
    def __init__(self, source: Source, values: Sequence[Any], lessons: _Lessons) -> None:
        super().__init__(LoopProgram(values), source, lessons.set_attributes)
        self._source, self._lessons, self._planner = source, lessons, Planner(self.arrays)
        self._blocks: list[Block] = []  # that are open
        self._named_until: dict[Node, int] = {}
        self._limits = [0]  # the most rows in a piece, once that is known
        self._statements_left = MAX_STATEMENTS
        self._whole_call: ast.expr | None = None  # one that is all of this statement's value
        # An attribute is carried only from where it is first used. Before that, this has the root
        # of what an earlier turn left in it.
        self._attribute_roots = {x: self.program.here("0") for x in sorted(lessons.set_attributes)}

    # ---- Groups ----

    def _settled(self, value: Any) -> Any:
        if isinstance(value, Items):
            return type(value)(map(self._settled, value))
        return self.arrays.in_memory(value) if isinstance(value, Array) else value

    def _is_new(self, value: Any) -> bool:
        """Whether it has an array that the loop has made, or may have."""
        arrays = self.arrays
        roots = (arrays.spots[x.base.code].root if x.base else "" for x in arrays_in(value))
        return not all(root.isdigit() for root in roots)

    def _end_group(self) -> None:
        arrays = self.arrays
        held = [root for name, root in self._attribute_roots.items() if name not in self.owners]
        if not self.scopes[-1].can_end_a_group:
            raise DeclinedError("it has a loop or a branch, and is called within an expression")
        if not (self._source.may_have_own_bits or calls.have_library_bits(arrays.nodes)):
            raise DeclinedError(RENAMED)
        for scope in self.scopes:
            scope.pending.clear()
            for name in scope.unread:
                if isinstance(value := scope.names.get(name), Items) or self._is_new(value):
                    scope.names[name] = None
        for value in self.scopes.values():
            held += [value.holding.root] if isinstance(value, Carried) else []
            for array in arrays_in(value):
                if array.storage:
                    arrays.keep(array.storage)
                else:
                    held.append(arrays.spot_of(array).root)
        if arrays.nodes:
            self._planner.end_group(self._named_until, held)
        for scope in self.scopes:
            scope.names.update({name: self._settled(x) for name, x in scope.names.items()})
        arrays.begin_group()
        self._named_until = {}

    def _live_arrays(self) -> list[Array]:
        pairs = ((x, name in own.unread) for own in self.scopes for name, x in own.names.items())
        return arrays_in(Items(value for value, is_unread in pairs if not is_unread))

    def _simple(self, node: ast.stmt) -> None:
        scope, arrays = self.scopes[-1], self.arrays
        before = [*scope.names.values()]
        self._whole_call = node.value if _only_binds(node) else None  # type: ignore[attr-defined]
        trace_statement(self, node)
        scope.pending.clear()
        for array in arrays_in(Items([*before, *self.scopes.values()])):
            if array.storage and array.storage.node in arrays.nodes:
                self._named_until[array.storage.node] = len(arrays.nodes)
        scope.unread = scope.unread_after.get(node, ())
        if scope.can_end_a_group and arrays.extents:  # the next may have another extent
            ragged, _ = ragged_nodes(arrays)
            if not any(x.storage and x.storage.node in ragged for x in self._live_arrays()):
                self._end_group()

    # ---- Statements ----

    def _statements(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            if RETURNED in self.names:
                return
            self._statements_left -= 1
            if self._statements_left < 0 or len(self.scopes) + len(self._blocks) > 2 * MAX_DEPTH:
                raise DeclinedError("its body is too long, or is nested too deeply")
            if node in self._lessons.begin_groups and self.scopes[-1].can_end_a_group:
                self._end_group()
            try:
                self._statement(node)
            except NotInMemoryError:
                if node in self._lessons.begin_groups or not self.scopes[-1].can_end_a_group:
                    raise
                self._lessons.begin_groups.add(node)
                raise TraceAgainError from None

    def _statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.For):
            self._inner_loop(node)
        elif isinstance(node, ast.If):
            self._branch(node)
        elif isinstance(node, ast.Return) and not self.scopes[-1].may_return:
            raise DeclinedError("it returns from a loop, or on a test that changes with the turn")
        else:
            self._simple(node)

    def _block(self, header: str, names: set[str], body: Callable[[], None]) -> bool:
        """Returns whether each variable that it reads first is of one kind at both of its ends."""
        scope = self.scopes[-1]
        for name in names if scope is self.scopes[1] else ():
            self.look_up(scope, name)
        self._end_group()
        self._blocks.append(block := Block(self.arrays, header))
        for name in sorted(names):
            block.carry(scope, name)
        for name in self.owners:
            block.carry(self.attributes, name)
        could_return, scope.may_return, scope.unread = scope.may_return, False, ()
        body()
        self._end_group()
        scope.may_return, scope.unread = could_return, ()
        is_steady = self._blocks.pop().end_turn()
        for name in self.owners:
            root = holding_of(self.attributes.names[name], self.arrays).root
            self.program.here(root, self._attribute_roots[name])
        if not self._blocks:
            self.program.do(f"if len(rows) >= {self.program.constant(self._limits).code}[1]: break")
        block.close()
        return is_steady

    def _carry_attribute(self, name: str) -> None:
        for block in self._blocks:
            block.carry(self.attributes, name)

    def _branch(self, node: ast.If) -> None:
        test = self.truth(node.test)
        if not self.program.changes(test.code):
            return self._statements(node.body if self.program.equal(test) else node.orelse)
        for header, arm in (f"if {test.code}:", node.body), (f"if not {test.code}:", node.orelse):
            if arm:
                self._block(header, assigned_names(arm), lambda arm=arm: self._statements(arm))  # type: ignore[misc]
        return None

    def _range(self, node: ast.expr) -> Host:
        assert isinstance(node, ast.Call)
        function, *arguments = map(self.whole, [node.func, *node.args])
        if not isinstance(function, Host) or self.program.identical(function) is not range:
            raise DeclinedError("`range` is not Python's own")
        if not all(isinstance(x, Host) and is_scalar(x.value) for x in arguments):
            raise DeclinedError("the bounds of a range are not integers on the host")
        return self.program.compute(f"range({', '.join(x.code for x in arguments)})")

    def _loop(self, node: ast.For, turns: str, traced: range) -> bool:
        """A turn in the middle is the likeliest to be like the rest."""

        def body() -> None:
            some = traced[: 1 << 30]
            counter = self.program.counter(some[len(some) // 2] if some else traced.start)
            self.bind(node.target, counter)
            self._statements(node.body)

        return self._block(f"for {{}} in {turns}:", assigned_names([node]), body)

    def _inner_loop(self, node: ast.For) -> None:
        program, scope, turns = self.program, self.scopes[-1], self._range(node.iter)
        peeled, could_return = self._lessons.peeled[node], scope.may_return
        for number in range(peeled):
            first = program.derive(f"{turns.code}[{number}]", may_raise=True)
            value = turns.value.start + number * turns.value.step
            self.bind(node.target, program.pretend(first, value))
            scope.may_return = False
            self._statements(node.body)
        scope.may_return, limits = could_return, program.constant(self._limits).code
        program.do(f"if len(rows) + len({turns.code}) > {limits}[0]: raise TurnError")
        rest = f"{turns.code}[{peeled}:]" if peeled else turns.code
        if not self._loop(node, rest, turns.value[peeled:]):
            if peeled == _MAX_PEELED:
                raise LayoutError("a variable changes its type or shape from turn to turn")
            self._lessons.peeled[node] += 1
            raise TraceAgainError

    # ---- Calls of the program's own functions ----

    def _call_on(self, owner: Any, node: ast.Call) -> Any:
        name, program = getattr(node.func, "attr", ""), self.program
        if not (isinstance(owner, Host) and attributes.is_method(owner.value, name)):
            return super()._call_on(owner, node)
        lookup = program.constant(attributes.inherited).code
        found = program.typed(program.compute(f"{lookup}(type({owner.code}), {name!r})"))
        is_static = type(found.value) is staticmethod
        if not (is_static or is_a_function(found.value)) or name in self._lessons.set_attributes:
            return super()._call_on(owner, node)
        if program.equal(program.compute(f"{name!r} in getattr({owner.code}, '__dict__', ())")):
            raise DeclinedError(f"an object has its own {name} in place of its class's")
        if is_static:
            return self._call_unknown(
                program.typed(program.compute(f"{found.code}.__func__")), node
            )
        return self._call_unknown(found, node, owner)

    def _call_unknown(self, function: Host, node: ast.Call, *first: Host) -> Any:
        try:
            callee = Callee(self.program, function, self.file)
        except DeclinedError as error:
            self._guard_unknown(function)
            name = spelt(node.func)
            raise DeclinedError(f"this call of {name} cannot be fused, since {error}") from None
        caller, is_whole = self.scopes[-1], node is self._whole_call
        arguments = [*first, *map(self.loaded, callee.first), *map(self.whole, node.args)]
        given = callee.parameters(arguments, {x.arg: self.whole(x.value) for x in node.keywords})
        scope = Scope(callee.find, callee.body.unread_after)
        scope.can_end_a_group = is_whole and caller.can_end_a_group
        scope.names = {n: self.loaded(x) if isinstance(x, Host) else x for n, x in given.items()}
        self.scopes.append(scope)
        self.names = scope.names
        self._statements(callee.body.statements)
        self.scopes.pop()
        self.names = caller.names
        self.masks.clear()
        return scope.names.get(RETURNED, self.program.constant(None))

    # ---- The whole loop ----

    def _compiled(self) -> TracedLoop:
        planner, arrays = self._planner, [x.value for x, _ in self.arrays.given_arrays.values()]
        if not planner.loop.parts:
            raise DeclinedError("nothing reads what it works out")
        executable = LoopExecutable(planner.loop, vetted(arrays, "fused loop", False).place)
        self._limits[:] = executable.max_rows, executable.launch_rows
        room = planner.peak_as_written + SMALL_BYTES - planner.loop.workspace_bytes
        return TracedLoop(executable, planner.new_layouts, room, [*self.owners])

    def run(self) -> tuple[Variant, TracedGroup | None]:
        program, (node,), scope = self.program, self._source.statements, self.scopes[1]
        assert isinstance(node, ast.For)
        assert self._source.loop
        progress, settings = program.inputs[0], f"{program.constant(_settings).code}()"
        program.guard_layout(f"{program.derive(settings)} == {program.constant(_settings()).code}")
        if not self._loop(node, "turns", progress.value.turns):
            return program.decline(FIRST_TURN), None
        loop = self._compiled()
        values = [scope.names[name] for name in self._source.loop.binds]
        values += [self.attributes.names[name] for name in self.owners]
        codes = "".join(f"{holding_of(value, self.arrays).value}, " for value in values)
        program.do(f"return b''.join(({', '.join(self._planner.fixed)},)), ({codes})")
        owners = "".join(f"{owner.code}, " for owner in self.owners.values())
        arguments = f"{program.constant(loop).code}, {progress.code}, piece, ({owners})"
        variant = program.finish_with_piece(
            f"return {program.constant(run_piece).code}({arguments})"
        )
        return variant, TracedGroup(None, (), loop.executable)


def _only_binds(node: ast.stmt) -> bool:
    """Whether it holds no other value while it works out its own."""
    return isinstance(node, ast.Assign | ast.Return | ast.Expr)


def trace(source: Source, values: Sequence[Any]) -> tuple[Variant, TracedGroup | None]:
    lessons = _Lessons()
    while True:
        tracer = _LoopTracer(source, values, lessons)
        try:
            return tracer.run()
        except TraceAgainError:
            continue
        except DeclinedError as declined:
            reason = str(declined)
            if not isinstance(declined, LayoutError):
                tracer.program.forget_layouts()
        except FallbackError as fallback:
            reason = fallback.reason
        return tracer.program.decline(reason if tracer.has_arrays else NO_ARRAYS), None
