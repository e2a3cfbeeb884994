"""Cuts a batch of values into kernels, and has the builder launch those in order.

It walks back from the batch, and gathers all that one kernel can hold. Where it meets a value that
must be in memory first, it computes that one in the same way, and then gathers again.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import permutations
from typing import TypeAlias

from .._core.device import SMALL_BYTES
from .._core.layout import contiguous, memory_order
from .._core.rules import overlap
from .._graph import typed
from .._graph.node import Node
from .._graph.views import Reshape
from .builder import SETTING_ASIDE, Builder
from .joins import join, stores_of_pieces
from .kernel import AT_A_LIMIT, IN_PARTS, REDUCED, FusedKernel
from .paths import RESHAPED, CutError, ExtraView, along, in_memory
from .plan import Buffer, FallbackError
from .regions import is_read_across, regions_of
from .shapes import Shapes
from .shared_reductions import SharedPass, are_alike

SHARED = "a costly value is needed more than once"
KEPT = "a variable that is read later is also used in another shape or through a view"
OVERLAPS = "the target overlaps what is read, so one of them goes through a temporary"
CONSTANT = "an array of one repeated value is reduced"
ACROSS = "it shifts or joins a large array whose axes lie in another order than the result's"

Gathered: TypeAlias = tuple[FusedKernel, list[Node]]


def _is_partial(member: Node) -> bool:
    return member.operation == "store" and bool(member.arguments[1:] or member.detail.leading)


class Cutter:
    def __init__(
        self,
        builder: Builder,
        shapes: Shapes,
        stored: dict[Node, Buffer],
        places: dict[Node, Buffer],
        shared: set[Node] | None,
    ) -> None:
        """`stored` is in memory, and `places` must be. `shared` is None for a single call."""
        self._builder, self._shapes, self._stored, self._places = builder, shapes, stored, places
        self._shared, self._is_group = shared or set(), shared is not None
        self._loaded, self._cuts = [*stored], dict[str, None]()
        self._members_left = 0

    def launch(self, batches: Sequence[Sequence[Node]]) -> tuple[str, ...]:
        """A batch's members have one shape and one mask. Returns the reasons for any cuts."""
        self._members_left = sum(map(len, batches))
        for batch in batches:
            self._compute(batch)
            for member in batch:
                if member.operation == "store":  # a later store may be just like it
                    self._stored.pop(member, None)
        return tuple(self._cuts)

    def _compute(self, batch: Sequence[Node]) -> None:
        while batch := [value for value in batch if value not in self._stored]:
            try:
                self._launch(batch)
            except CutError as cut:
                self._cuts[str(cut)] = None
                self._compute([cut.value])

    def _set_aside(self, batch: Sequence[Node]) -> None:
        """The arrays that it could change before a later kernel has read them."""
        places = [self._places[x] for x in batch if x in self._places]
        for array in self._loaded if len(places) < self._members_left else ():
            if any(self._builder.overlaps(place, self._stored[array]) for place in places):
                self._stored[array] = self._builder.duplicate(self._stored[array], SETTING_ASIDE)

    def _launch(self, batch: Sequence[Node]) -> None:
        """All of the batch, or a part of it."""
        first = batch[0]
        self._set_aside(batch)
        for value in batch:
            if value.operation == "join" or self._is_large_and_unfinished(value):
                return self._in_parts(value)
        if first.operation == "store" and first.arguments[0].operation == "scalar":
            scalar = first.arguments[0].detail
            purpose = "" if scalar else "zero what `where` leaves out"
            return self._builder.fill(
                self._take_places([first])[0], scalar, self._mask(first), purpose
            )
        try:
            kernel, terms = self._gather_in_any_shape(batch)
        except CutError as cut:
            if not (cut.value in batch and str(cut) == IN_PARTS):
                raise
            self._cuts[IN_PARTS] = None
            return self._in_parts(cut.value)
        if len(batch) > 1 and not kernel.holds(terms):
            self._cuts[AT_A_LIMIT] = None
            return self._launch(batch[: len(batch) // 2])
        if kernel.reductions:
            return self._reduce(batch, kernel.reductions)
        mask, regions = self._mask(first), [*self._regions(batch, kernel, terms)]
        places = self._take_places(batch)
        for kernel, terms in regions:
            outputs = [along(place, kernel.window, self._shapes) for place in places]
            self._map(batch, kernel, terms, outputs, mask)
        return None

    def _gather_in_any_shape(self, batch: Sequence[Node]) -> Gathered:
        """Where a reshape merges axes, the kernel may walk the shape that has them apart."""
        try:
            return self._gather(batch, False)
        except CutError as cut:
            is_as_large = self._shapes.size(cut.value) == self._shapes.size(batch[0])
            if str(cut) == RESHAPED and is_as_large and not _is_partial(batch[0]):
                window = (ExtraView(Reshape(self._shapes[cut.value]), cut.value),)
                with suppress(CutError):
                    for place in filter(None, map(self._places.get, batch)):
                        along(place, window, self._shapes)
                    return self._gather(batch, False, window)
            raise

    def _regions(
        self, batch: Sequence[Node], kernel: FusedKernel, terms: list[Node]
    ) -> Iterator[Gathered]:
        """A large kernel that chooses between pieces becomes one for each part of its result."""
        read, places = kernel.buffers.values(), filter(None, map(self._places.get, batch))
        parts = regions_of(read, batch[0], self._builder.target.policy)
        is_tied = parts and any(self._builder.overlaps(place, x) for place in places for x in read)
        if not parts or is_tied or kernel.stages or _is_partial(batch[0]):
            yield kernel, terms
            return
        for part in parts:
            yield from self._regions(batch, *self._gather(batch, False, (*kernel.window, part)))

    def _gather(
        self, wanted: Sequence[Node], for_a_pass: bool, window: tuple[ExtraView, ...] = ()
    ) -> Gathered:
        def must_store(value: Node, as_it_is: bool) -> str:
            if value in wanted and as_it_is and not for_a_pass:
                return ""
            if value.operation == "reduce":
                return REDUCED if value in self._places else ""
            return KEPT if value in self._places else SHARED if value in self._shared else ""

        first = wanted[0]
        target = None if for_a_pass or _is_partial(first) else self._builder.target
        kernel = FusedKernel(
            first, self._shapes, self._stored, must_store, target, self._is_group, window
        )
        return kernel, [kernel.term(value, window) for value in wanted]

    def _take_places(self, batch: Sequence[Node]) -> list[Buffer]:
        """From now on the batch counts as stored, in temporaries where it has no places."""
        for value in batch:
            if not (place := self._places.get(value)):
                place = self._builder.temporary(contiguous(self._shapes[value], value.dtype))
            self._stored[value] = place
            self._members_left -= value in self._places
        return [self._stored[value] for value in batch]

    def _in_memory(self, value: Node) -> Buffer:
        while True:
            try:
                return in_memory(value, self._stored, self._shapes, "")
            except CutError as cut:
                self._compute([cut.value])

    def _mask(self, member: Node) -> Buffer | None:
        if member.operation != "store" or not member.arguments[1:]:
            return None
        mask = self._in_memory(member.arguments[1])
        return along(mask, (self._shapes.numbers[member],), self._shapes)

    # ---- Joins, and arrays that are written in parts ----

    def _is_large_and_unfinished(self, value: Node) -> bool:
        """Whether one kernel might write much more of it than the program did."""
        base = value
        while base.operation == "patch":
            base = base.arguments[0]
        if base is value or not typed.is_undefined(base):
            return False
        return self._shapes.size(value) * value.dtype.itemsize >= SMALL_BYTES

    def _store_all(self, places: Mapping[Node, Buffer]) -> None:
        """Those of one shape may share a kernel."""
        self._shapes.add([*(x.detail.target for x in places if x.operation == "store"), *places])
        self._places |= places
        self._members_left += len(places)
        batches = defaultdict[int, list[Node]](list)
        for member in places:
            batches[self._shapes.numbers[member]].append(member)
        for batch in batches.values():
            self._compute(batch)
        for member in places:
            del self._places[member], self._stored[member]

    def _in_parts(self, value: Node) -> None:
        """Each piece goes straight into its own part."""
        (place,) = self._take_places([value])
        if value.operation == "patch":
            return self._patch(value, place)
        try:
            pieces = [in_memory(x, self._stored, self._shapes, "") for x in value.arguments]
        except CutError:
            return self._store_all(stores_of_pieces(value, place, self._shapes))
        return join(self._builder, place, pieces, value.detail)

    def _patch(self, patch: Node, place: Buffer) -> None:
        (base, value), part = patch.arguments, patch
        is_made_here = base not in self._stored and base not in self._places
        if not typed.is_undefined(base):
            self._store_all({base if is_made_here else typed.store(patch, base): place})
        if is_made_here:  # for as long as the value may read it
            self._stored[base] = place
        for view in patch.detail:
            part, place = typed.view(part, view), place.seen_as(*view.of(place.layout))
        self._store_all({typed.store(part, value): place})
        if is_made_here:
            del self._stored[base]

    # ---- Reductions ----

    def _needed_besides(self, batch: Sequence[Node]) -> list[Node]:
        """The reductions that will still be wanted once the batch is in memory."""
        wanted = set(self._places)
        for value in reversed(self._shapes.numbers):
            if value in batch or value in self._stored:
                wanted.discard(value)
            elif value in wanted:
                wanted.update(value.arguments)
        return [x for x in self._shapes.numbers if x.operation == "reduce" and x in wanted]

    def _pass_of(self, first: Node, candidates: Sequence[Node]) -> SharedPass:
        """With as many of the candidates as are ready, and can share it."""
        found = SharedPass([first], self._shapes, *self._gather(first.arguments, True))
        if not found.kernel.buffers:
            raise CutError(first.arguments[0], CONSTANT)
        for candidate in candidates:
            values = [*found.values, candidate]
            if candidate not in found.values and are_alike(values, self._shapes):
                with suppress(CutError):
                    elements = self._gather([x.arguments[0] for x in values], True)
                    wider = SharedPass(values, self._shapes, *elements)
                    found = wider if wider.repays_sharing() else found
        return found

    def _reduce(self, batch: Sequence[Node], reductions: Sequence[Node]) -> None:
        """The batch takes those reductions' results as they are."""
        first, later = reductions[0], self._needed_besides(batch)
        own = self._pass_of(first, [*reductions, *later])
        if apart := [x for x in reductions if x not in own.values]:
            raise CutError(apart[0], REDUCED)
        batch = [*(x for x in own.values if x in later), *batch]
        after, terms = self._gather(batch, False)
        if any(x.operation != "reduce" for x in batch):
            # Two threads may work out the same result, so no input can be its place.
            read = [*after.buffers.values(), *own.kernel.buffers.values()]
            places = [self._places[x] for x in batch if x in self._places]
            overlaps = any(self._builder.overlaps(place, x) for place in places for x in read)
            if overlaps or not (after.holds(terms) and own.can_end_with(after, terms)):
                raise CutError(first, REDUCED)
        own.launch(self._builder, after, terms, self._take_places(batch))

    # ---- Element-wise work ----

    def _map(
        self,
        batch: Sequence[Node],
        kernel: FusedKernel,
        terms: list[Node],
        outputs: Sequence[Buffer],
        mask: Buffer | None,
    ) -> None:
        builder, read = self._builder, [*kernel.buffers.values()]
        if any(is_read_across(x, outputs[0], builder.target.policy) for x in read):
            raise FallbackError(ACROSS)
        targets = [x.detail for x in batch if x.operation == "store"]
        leading = targets[0].leading if targets else None
        refusal = "".join(x.target.detail for x in targets if x.target.operation == "flag")
        may_need_a_temporary = self._is_group and not builder.reads_first(outputs, read)
        if may_need_a_temporary and any(builder.clobbers(out, x) for out in outputs for x in read):
            self._cuts[OVERLAPS] = None
        if kernel.stages:
            return builder.map(kernel.sweep(terms), outputs, kernel.operands)
        kernel.inputs = dict(sorted(kernel.inputs.items(), key=lambda x: x[1].slot))  # type: ignore[union-attr]
        twin = None if mask or leading else self._put_mirror_first(kernel, outputs[0])
        expression, (source, *_) = kernel.expression(terms), kernel.operands
        if expression.only_converts and isinstance(source, Buffer) and leading is None:
            return builder.copy(outputs[0], source, mask, expression=expression)
        return builder.map(expression, outputs, kernel.operands, mask, leading, twin, refusal)

    def _put_mirror_first(self, kernel: FusedKernel, out: Buffer) -> int | None:
        """As in ``a + a.T``, so that memory is read once. Returns the number of the other."""
        for (leaf, mirror), (other, dense) in permutations(kernel.buffers.items(), 2):
            alike = self._builder.distance(mirror, dense) == 0 and leaf.dtype == other.dtype
            follows_out = alike and memory_order(dense.layout) == memory_order(out.layout)
            if follows_out and overlap.reorders(dense.layout, mirror.layout, 0):
                kernel.inputs = {leaf: mirror} | kernel.inputs
                return [*kernel.inputs].index(other)
        return None
