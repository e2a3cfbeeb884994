"""Walks a group's statements with one call's values, and writes the variant for their types.

A variant that declines has guards too, for all that led it to decline, so that what becomes of a
call never depends on the calls before it.
"""

import ast
from collections.abc import Sequence
from itertools import islice
from typing import Any

from ..._graph import calls
from ..._graph.calls import Release
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS
from ..protocol import FIRST, NO_ARRAYS, AtStatement, Source, TracedGroup, Variant
from .arrays import Array, Arrays, DeclinedError, Items, arrays_in
from .expressions import Expressions
from .launching import after_launching, launch
from .memory import releases_of
from .program import Host, Program
from .spelling import Spelling
from .statements import trace_statement
from .writes import Writes

RENAMED = "it has a power or a reduction under another name"
NOTHING_TO_FUSE = "it is one call, with nothing to be fused with"


class _Tracer:
    def __init__(self, source: Source, values: Sequence[Any]) -> None:
        self._source, self.program = source, Program(values)
        self._arrays, self._names = Arrays(self.program), dict[str, Any]()
        writes = Writes(self._arrays, self._names.values, source.may_write)
        self._expressions = Expressions(self.program, self._arrays, writes, self._names)
        self._names.update(zip(source.inputs, map(self._expressions.loaded, self.program.inputs)))
        self.statement_ends: list[int] = []  # of those that have been traced
        self._given = dict(self._names)
        self._named_until: dict[Node, int] = {}
        self._replaced: dict[str, Release] = {}  # by name, what it held before the group

    @property
    def has_arrays(self) -> bool:
        return self._expressions.has_arrays

    def _note_lifetimes(self, before: dict[str, Any]) -> None:
        """After a statement. What the names held `before` it has lived to its end."""
        now = len(self._arrays.nodes)
        for array in arrays_in(Items([*before.values(), *self._names.values()])):
            if array.storage:
                self._named_until[array.storage.node] = now
        for name in {*self._source.replaced} - self._replaced.keys():
            new, old = self._names.get(name), self._given.get(name)
            if isinstance(new, Array) and new.storage and not isinstance(old, Host):
                # An array that the group does not read is taken to be like its successor.
                read = self._arrays.input_node(old) if old else None
                self._replaced[name] = Release(read or new.storage.node, now)

    def _releases(self) -> list[Release]:
        first = [x for name, x in self._given.items() if name.startswith(FIRST)]
        read = [self._arrays.input_node(x) for x in first if isinstance(x, Array)]
        own = releases_of(self._arrays.nodes, self._named_until, filter(None, read))
        return [*own, *self._replaced.values()]

    def _results(self, unmade: Any) -> dict[str, Any]:
        """The value of each. It has the new arrays that those lie in stored."""
        steps = self._source.steps
        values = {name: self._names[name] for step in steps for name in step.binds}
        # One that nothing reads may still keep an existing array alive.
        spare = [x for x in steps[-1].unread if getattr(values.get(x), "storage", None)]
        needed = (x for name, own in values.items() if name not in spare for x in arrays_in(own))
        for storage in filter(None, (x.storage for x in needed)):
            self._arrays.keep(storage)
        left_out = [name for name in spare if values[name].storage.slot is None]
        return values | dict.fromkeys(left_out, self.program.constant(unmade))

    def _item_of_outcome(self, results: dict[str, Any], spelling: Spelling) -> str:
        """Its code. In a chain each statement's values end with the next statement's."""
        steps, first_step = self._source.steps, self._source.first_step
        cells = ["".join(f"{spelling.of(results[x])}, " for x in step.binds) for step in steps]
        if first_step is None:
            return f"({cells[0]})"
        spelling.lines += ["rest = ()", *(f"rest = ({cell}rest,)" for cell in reversed(cells))]
        return f"({first_step + len(steps)}, rest)"

    def _check_that_it_repays(self) -> None:
        if not self._arrays.phases():
            raise DeclinedError("nothing reads what it works out")
        if not self._arrays.has_existing:
            raise DeclinedError("it only makes new arrays")
        made = [x.detail for x in self._arrays.nodes if x.operation == "call"]
        work = [x for x in made if not FUNCTIONS[x.function].is_view]
        if len(made) == 1 and FUNCTIONS[made[0].function].reducing and made[0].options[0] is None:
            raise DeclinedError("a lone reduction of a whole array has nothing to be fused with")
        if len(work) == 1 and FUNCTIONS[work[0].function].rule in ("assign", "create"):
            raise DeclinedError(NOTHING_TO_FUSE)

    def _step(self, statement: ast.stmt) -> None:
        before, nodes = dict(self._names), self._arrays.nodes
        trace_statement(self._expressions, statement)
        new = islice(nodes, self.statement_ends[-1] if self.statement_ends else 0, None)
        if not (self._source.may_have_own_bits or calls.have_library_bits(new)):
            raise DeclinedError(RENAMED)
        self._note_lifetimes(before)
        self.statement_ends.append(len(nodes))

    def run(self, unmade: Any) -> tuple[Variant, TracedGroup]:
        for statement in self._source.statements:
            self._step(statement)
        arrays, constant, releases = self._arrays, self.program.constant, self._releases()
        results, spelling = self._results(unmade), Spelling()
        self._check_that_it_repays()
        graph = calls.group(arrays.nodes, arrays.phases(), releases)
        traced = TracedGroup(graph, self.statement_ends)
        given = "".join(f"{code}, " for code in arrays.given)
        returned = self._item_of_outcome(results, spelling)
        variant = self.program.finish(
            f"held = {'[]' if arrays.writes else 'None'}",
            f"made = {constant(launch).code}({constant(traced).code}, ({given}), "
            f"({', '.join(arrays.operands)},), held)",
            "if isinstance(made, str): return made",
            f"{', '.join(arrays.names_of_results())} = made",
            *spelling.lines,
            f"return {constant(after_launching).code}(held, {returned})"
            if arrays.writes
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
