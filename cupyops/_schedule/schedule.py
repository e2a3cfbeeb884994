"""Cuts a group into kernels, and orders them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import permutations
from typing import Any

from .._accelerate import overrides
from .._accelerate.overrides import require
from .._core.device import SMALL_BYTES
from .._core.layout import Layout, Shape, contiguous
from .._core.rules import overlap, shapes
from .._fuse.groups.memory import peak_as_written
from .._fuse.groups.recipe import Options
from .._fuse.groups.values import Value, Values, conversion
from .._graph.expression import MAX_INPUTS, Graph
from .._runtime.admission import admit_overlap
from .builder import Builder
from .kernel import AT_A_LIMIT, REDUCED, CutError, FusedKernel, Term, along
from .plan import RESULT, Buffer, Plan, Spec, elementwise
from .shared_reductions import Pass, are_alike, walk_of

# A value that is needed twice is worked out twice, unless that takes more than storing it would.
MAX_REPEATED_INSTRUCTIONS, MAX_REREAD_ARRAYS = 60, 2
COSTLY_INSTRUCTIONS = 20  # in one operation, which a broadcast should then not repeat

SHARED = "a costly value is needed more than once"
KEPT = "a variable that is read later is also used in another shape or through a view"
OVERLAPS = "the target overlaps what is read, so the result goes through a temporary"
UNKNOWN_STRIDES = "a result's strides, or whether it is a new array, are up to CuPy"
MORE_MEMORY = "it would hold more arrays at once than it does as written"


def _instructions(value: Value) -> int:
    """Of its own operation."""
    if not value.emit:
        return 0
    dtypes = [x.layout.dtype if isinstance(x, Value) else x.dtype for x in value.arguments]
    graph = Graph(dtypes)
    expression = graph.finish(value.emit(graph, *range(len(dtypes))))
    cost = expression.cost([not isinstance(x, Value) for x in value.arguments])
    return cost.instructions


class Schedule:
    def __init__(self, builder: Builder, values: Sequence[Value], results: dict[Value, Buffer]):
        self._builder, self._values, self._results = builder, values, results
        self._stored = {x: Buffer(x.slot, x.layout) for x in values if x.slot is not None}
        self._instructions = cache(_instructions)
        self._shared: set[Value] = set()
        self.cuts: list[str] = []
        self.temporary_bytes = 0

    def _behind(self, value: Value) -> set[Value]:
        """It and all that it is worked out from, as far back as memory and reductions."""
        found, waiting = set[Value](), [value]
        while waiting:
            if (last := waiting.pop()) not in found:
                found.add(last)
                waiting += [] if last in self._stored or last.reduction else last.arrays
        return found

    def _is_costly(self, value: Value) -> bool:
        return self._instructions(value) >= COSTLY_INSTRUCTIONS

    def _repays_storing(self, value: Value) -> bool:
        behind = self._behind(value)
        large = [x for x in behind if x.slot is not None and 2 * x.layout.size > value.layout.size]
        instructions = sum(map(self._instructions, behind))
        return instructions > MAX_REPEATED_INSTRUCTIONS or len(large) > MAX_REREAD_ARRAYS

    def find_shared(self, roots: Sequence[Value]) -> None:
        """A use is a kernel, and the views between it and a value."""
        uses, depths = defaultdict[Value, set[Any]](set), dict[Value, int]()
        for value in self._values:
            depths[value] = max(map(depths.__getitem__, value.arrays), default=0)
            depths[value] += bool(value.reduction)
        for root in roots:
            uses[root].add((root.layout.shape,))
        for value in reversed(self._values):
            own = uses[value]
            if value.view:
                own = {(*use, value) for use in own}
            elif value.reduction and own:  # those of one depth are independent, and share a pass
                own = {(walk_of(value), depths[value])}
            elif len(own) > 1 and (len(own) > MAX_INPUTS or self._repays_storing(value)):
                self._shared.add(value)
                own = {(value,)}
            for argument in value.arrays:
                uses[argument] |= own

    def _needed_besides(self, batch: Sequence[Value]) -> list[Value]:
        """The reductions that will still be wanted once the batch is in memory."""
        wanted = set(self._results)
        for value in reversed(self._values):
            if value in batch or value in self._stored:
                wanted.discard(value)
            elif value in wanted:
                wanted.update(value.arrays)
        return [x for x in self._values if x.reduction and x in wanted]

    def _gather(self, wanted: Sequence[Value], for_a_pass: bool) -> tuple[FusedKernel, list[Term]]:
        def must_store(value: Value, as_it_is: bool) -> str:
            if value in wanted and as_it_is and not for_a_pass:
                return ""
            if value.reduction:
                return REDUCED if value in self._results else ""
            return KEPT if value in self._results else SHARED if value in self._shared else ""

        target = None if for_a_pass else self._builder.target
        kernel = FusedKernel(
            wanted[0].layout.shape, self._stored, must_store, self._is_costly, target
        )
        return kernel, [kernel.term(value) for value in wanted]

    def _pass_of(self, first: Value, candidates: Sequence[Value]) -> Pass:
        """With as many of the candidates as are ready, and can share it."""
        found = Pass([first], *self._gather(first.arrays, True))
        for candidate in candidates:
            values = [*found.values, candidate]
            if candidate not in found.values and are_alike(values):
                with suppress(CutError):
                    wider = Pass(values, *self._gather([x.arrays[0] for x in values], True))
                    found = wider if wider.repays_sharing() else found
        return found

    def compute(self, batch: Sequence[Value]) -> None:
        """Into memory. They have one shape, and a store's value comes last."""
        while batch := [value for value in batch if value not in self._stored]:
            try:
                kernel, terms = self._gather(batch, False)
                if len(batch) > 1 and not kernel.holds(terms):
                    self.cuts.append(AT_A_LIMIT)
                    self.compute(batch[: len(batch) // 2])
                elif kernel.reductions:
                    self._reduce(batch, kernel.reductions)
                else:
                    self._map(batch, kernel, terms)
            except CutError as cut:
                self.cuts.append(str(cut))
                self.compute([cut.value])

    def _temporary(self, like: Layout) -> Buffer:
        self.temporary_bytes += like.nbytes
        return self._builder.temporary(contiguous(like.shape, like.dtype))

    def _places(self, batch: Sequence[Value]) -> list[Buffer]:
        places = [self._results.get(x) or self._temporary(x.layout) for x in batch]
        self._stored.update(zip(batch, places))
        return places

    def _reduce(self, batch: Sequence[Value], reductions: Sequence[Value]) -> None:
        """The batch takes those reductions' results as they are."""
        first, later = reductions[0], self._needed_besides(batch)
        own = self._pass_of(first, [*reductions, *later])
        if apart := [x for x in reductions if x not in own.values]:
            raise CutError(apart[0], REDUCED)
        batch = [*(x for x in own.values if x in later), *batch]
        after, terms = self._gather(batch, False)
        if not all(x.reduction for x in batch):
            # Two threads may work out the same result, so no input can be its place.
            target, read = self._results.get(batch[-1]), after.buffers + own.kernel.buffers
            overlaps = target and any(self._builder.overlaps(target, x) for x in read)
            if overlaps or not (after.holds(terms) and own.can_end_with(after, terms)):
                raise CutError(first, REDUCED)
        own.launch(self._builder, after, terms, self._places(batch))

    def _map(self, batch: Sequence[Value], kernel: FusedKernel, terms: list[Term]) -> None:
        builder, outputs = self._builder, self._places(batch)
        twin = _put_mirror_first(kernel)
        inputs, target = kernel.operands, outputs[-1]
        if any(builder.clobbers(target, x) for x in kernel.buffers):
            self.cuts.append(OVERLAPS)
            outputs[-1] = self._temporary(target.layout)
        if kernel.stages:
            builder.sweep(kernel.sweep(terms), outputs, inputs)
        else:
            builder.add(builder.plan(kernel.expression(terms), outputs, inputs, twin=twin))
        if outputs[-1] is not target:
            builder.copy(target, outputs[-1])


def _put_mirror_first(kernel: FusedKernel) -> int | None:
    """As in ``a + a.T``, so that memory is read once. Returns the number of the other."""
    for mirror, dense in permutations(kernel.buffers, 2):
        start_together = (mirror.slot, mirror.offset) == (dense.slot, dense.offset)
        alike = start_together and shapes.is_contiguous(dense.layout, "C")
        if alike and overlap.reorders(dense.layout, mirror.layout, 0):
            kernel.inputs = {mirror: mirror.layout.dtype} | kernel.inputs
            return [*kernel.inputs].index(dense)
    return None


def _target(value: Value) -> Buffer:
    path: tuple[Value, ...] = ()
    while value.view:
        value, path = value.arrays[0], (value, *path)
    target = along(Buffer(RESULT, value.layout), path)
    shapes.check_out(target.layout, target.layout.shape)
    return target


def _assigned(value: Value, target: Layout) -> Value:
    shape, dtype = target.shape, target.dtype
    require(shapes.broadcast([value.layout.shape, shape]) == shape)
    return Value(contiguous(shape, dtype), [value], emit=conversion(value.layout.dtype, dtype))


@overrides.leaving_errors
def prepare_group(spec: Spec) -> Plan:
    recipe = Options(*spec.options).recipe
    out, builder = spec.operands[RESULT], Builder(spec)
    if recipe.has_cupys_bits:
        admit_overlap(spec)
    nodes = Values(spec, builder).of(recipe)
    values = [x for x in nodes if isinstance(x, Value)]
    new: list[Value] = [nodes[number] for number in recipe.results]
    require(all(x.has_known_strides for x in new), UNKNOWN_STRIDES)
    layouts = [x.layout._replace(address=0) for x in new]
    later = layouts if out else layouts[1:]
    last_slots = range(len(spec.operands) - len(later), len(spec.operands))
    slots = [*last_slots] if out else [RESULT, *last_slots]
    results = dict(zip(new, map(Buffer, slots, layouts)))
    if recipe.store:
        target = _target(nodes[recipe.store[0]])
        values.append(_assigned(nodes[recipe.store[1]], target.layout))
        results[values[-1]] = target

    schedule = Schedule(builder, values, results)
    schedule.find_shared([*results])
    batches: dict[Shape, list[Value]] = {}
    for value in results:  # the batch of a store, which is the last value, goes to the end
        batches[value.layout.shape] = [*batches.pop(value.layout.shape, []), value]
    for batch in batches.values():
        schedule.compute(batch)
    allocated = schedule.temporary_bytes + sum(x.nbytes for x in layouts)
    excess = allocated - peak_as_written(recipe, nodes)
    require(excess < SMALL_BYTES, MORE_MEMORY)
    rank = len((out or layouts[0]).shape)
    is_local = all(not (x.view or x.reduction) and len(x.layout.shape) <= rank for x in values)
    plan = builder.finish(
        out or layouts[0],
        later_results=tuple(later),
        optional=recipe.has_cupys_bits,
        is_group=True,
        grows=is_local and excess <= 0,
    )
    recipe.kernels, recipe.cuts = len(plan.steps), [*dict.fromkeys(schedule.cuts)]
    recipe.written_bytes = sum(x.layout.distinct_bytes for x in results.values())
    return plan


@elementwise
def prepare_elementwise_group(spec: Spec) -> Plan:
    """For a recipe with no views or reductions."""
    return prepare_group(spec)
