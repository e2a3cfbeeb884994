"""The arrays of a loop that is being traced.

No array is made or looked at while a piece's tape is written. Each one that lies in memory has a
*sample* at an address that is never used, which answers for its layout; and a Spot, which has the
code that finds it in any turn.
"""

from dataclasses import dataclass, replace
from typing import Any

from ..._accelerate.cupy.internals import cupy
from ..._accelerate.cupy.lowering import Lowering
from ..._accelerate.cupy.options import frozen
from ..._backends.cupy.arrays import CUPY, empty
from ..._core.layout import Layout
from ..._core.rules.overlap import danger_zone
from ..._graph import calls
from ..._graph.calls import Call
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS
from ..._schedule.plan import Spec
from ..groups.arrays import Array, Arrays, DeclinedError, NotInMemoryError, Storage
from ..groups.program import Host, variables_in
from .indices import NOT_A_VECTOR, Extent, Indices
from .pieces import Unmade, root_of_given
from .program import LoopProgram

_SAMPLES_ADDRESS = 1 << 60
_FORWARDS, _BACKWARDS = (Call("getitem", frozen((slice(None, None, x),))) for x in (None, -1))


class LayoutError(DeclinedError):
    """Arrays of other layouts might be fused."""


@dataclass(frozen=True)
class Spot:
    layout: Layout
    array: str  # the code of the array itself, or of an Unmade
    address: str
    offset: int  # in bytes, from that
    root: str  # its code. pieces.py says what a root is
    traced_root: int  # in the turn that is being traced
    extent: Extent | None = None

    @property
    def start(self) -> str:
        return f"{self.address} + {self.offset}" if self.offset else self.address


def layout_of(array: Any) -> Layout:
    """An untuned kernel needs no more of an address than that its elements are aligned."""
    return CUPY.layout(array)._replace(address=0)


class LoopArrays(Arrays):
    def __init__(self, program: LoopProgram) -> None:
        super().__init__(program)
        self.program, self.indices = program, Indices(program)
        self.spots: dict[str, Spot] = {}  # by the code of each sample
        self.given_arrays: dict[str, tuple[Host, Array]] = {}  # by its code
        self.written: set[str] = set()  # of the group's operands
        self._in_memory: dict[Array | Storage, Array] = {}
        self._bases: dict[tuple[Layout, str], Host] = {}

    def begin_group(self) -> None:
        super().__init__(self.program)
        self.written, self._in_memory, self._bases = set(), {}, {}

    def spot_of(self, array: Array) -> Spot:
        return self.spots[self.in_memory(array).code]

    def at(self, spot: Spot) -> Array:
        (low, high), cuda = spot.layout.bounds, cupy.cuda
        memory = cuda.UnownedMemory(_SAMPLES_ADDRESS + low, high - low, None, 0)
        sample = self.program.constant(empty(spot.layout, cuda.MemoryPointer(memory, -low)))
        self.spots[sample.code] = spot
        return Array(sample.code, base=sample)

    def existing(self, host: Host) -> Array:
        if host.code in self.spots:
            return Array(host.code, base=host)
        if self.program.changes(host.code):
            raise DeclinedError("it takes an array from a container that changes with the turn")
        if host.code not in self.given_arrays:
            self.given_arrays[host.code] = host, self._given(host)
        return self.given_arrays[host.code][1]

    def _given(self, host: Host) -> Array:
        """The variant will take only arrays that are laid out, and that overlap, as this one is."""
        program, (code, value, _) = self.program, host
        layout, address = layout_of(value), program.compute(f"{code}.data.ptr")
        facts = f"({code}.shape, {code}.strides, {code}.dtype, {code}.data.device_id)"
        program.guard_layout(f"{facts} == {program.constant(program.value_of(facts)).code}")
        remainder = f"{address.code} % {layout.dtype.itemsize or 1}"
        program.guard_layout(f"{remainder} == {program.value_of(remainder)}")
        if not (layout.size and CUPY.layout(value).aligned):
            raise LayoutError("an array is empty or misaligned")
        root = root_of_given(len(self.given_arrays))
        for number, (_, other) in enumerate(self.given_arrays.values()):
            low, high = danger_zone(layout, (spot := self.spots[other.code]).layout)
            test = f"({low} <= {address.code} - {spot.address} <= {high})"
            program.guard_layout(f"{test} is {(overlaps := program.value_of(test))}")
            root |= overlaps * root_of_given(number)
        return self.at(Spot(layout, code, address.code, 0, str(root), root))

    # ---- Views ----

    def _view(self, parent: Spot, form: str, sample: Any, **changes: Any) -> Array:
        """Of an array in memory. Only the `sample`'s layout counts."""
        if not sample.size:
            raise LayoutError("an array is empty")
        program, others = self.program, variables_in(form)
        maker = program.constant(program.function_of(["array", *others], form.format("array")))
        items = ", ".join([maker.code, parent.array, *others])
        array = program.here(f"{program.constant(Unmade).code}(({items}))")
        return self.at(replace(parent, layout=layout_of(sample), array=array, **changes))

    def _fixed_view(self, array: Array, form: str, view: Call | None = None) -> Array:
        parent = self.in_memory(array)
        spot, sample = self.spots[parent.code], self.program.value_of(form.format(parent.code))
        if not spot.extent:
            offset = spot.offset + sample.data.ptr - _SAMPLES_ADDRESS
            return self._view(spot, form, sample, offset=offset)
        rule = view and FUNCTIONS[view.function].rule
        if view not in (_FORWARDS, _BACKWARDS) and rule not in ("flip", "transpose"):
            raise DeclinedError(NOT_A_VECTOR)
        if sample.data.ptr == _SAMPLES_ADDRESS:
            return self._view(spot, form, sample)
        last = f"{spot.address} + ({spot.extent.code} - 1) * {spot.layout.strides[0]}"
        return self._view(spot, form, sample, address=self.program.derive(last))

    def _moving_view(self, array: Array, index: Host) -> Array:
        parent = self.in_memory(array)
        spot, sample = self.spots[parent.code], self.program.value_of(parent.code)
        like, offset, extent = self.indices.pick(sample, index)
        if spot.extent or (extent and sample[like].ndim != 1):
            raise DeclinedError(NOT_A_VECTOR)
        address = self.program.derive(f"{spot.address} + {offset}")
        return self._view(spot, f"{{}}[{index.code}]", sample[like], address=address, extent=extent)

    def stored_at(self, storage: Storage, spot: Spot) -> None:
        self._in_memory[storage] = self.at(spot)

    def in_memory(self, array: Array) -> Array:
        """As an array with a Spot of its own."""
        if array.storage and (array.storage not in self._in_memory or array.may_be_a_copy):
            raise NotInMemoryError("it needs a new array, or a reshape of one, to be in memory")
        if not array.parent:
            return self._in_memory[array.storage] if array.storage else array
        if array not in self._in_memory:
            self._in_memory[array] = self._fixed_view(array.parent, array.form, array.views[-1])
        return self._in_memory[array]

    def indexed(self, array: Array, index: Host) -> Array:
        if index.is_constant or (array.storage and not self.program.changes(index.code)):
            return super().indexed(array, index)
        return self._moving_view(array, index)

    def made_on_host(self, array: Array, form: str, options: Host) -> Array:
        self.program.equal(options)
        return self._fixed_view(array, form)

    def on_host(self, array: Array) -> Host:
        found = self.in_memory(array).base
        assert found
        return found

    def varying(self, code: str, later: tuple[Any, ...] = ()) -> Any:
        return *self.program.equal(self.program.compute(code)), *later

    # ---- The group ----

    def node_of(self, operand: Array | Host) -> Node:
        if isinstance(operand, Host) or not operand.base:
            return super().node_of(operand)
        if self.spots[operand.base.code].extent:  # the graph must not see where it ends
            operand = self.in_memory(operand)
        assert operand.base
        spot = self.spots[operand.base.code]
        # Views that are spelt alike are one operand.
        key = spot.layout, f"{spot.start} {spot.extent and spot.extent.code}"
        return super().node_of(replace(operand, base=self._bases.setdefault(key, operand.base)))

    def write(self, target: Array, value: Node, mask: Node | None = None) -> None:
        node = self.node_of(target)
        while node.arguments:
            node = node.arguments[0]
        if target.base:
            self.written.add(self.operands[node.detail])
        super().write(target, value, mask)

    @property
    def extents(self) -> list[Extent]:
        """Of the group's ragged operands."""
        spots = (self.spots[code] for code in self.operands if code in self.spots)
        return [spot.extent for spot in spots if spot.extent]

    def described(self, extent: int = 0) -> tuple[Any, ...]:
        """The operands as a Spec has them, with that extent for each one that is ragged."""

        def description(code: str) -> Any:
            if spot := self.spots.get(code):
                return spot.layout._replace(shape=(extent,)) if spot.extent else spot.layout
            value = self.program.value_of(code)
            return None if value is None else getattr(value, "dtype", type(value))

        return tuple(map(description, self.operands))

    def measured(self, array: Array) -> Host:
        if self.spot_of(array).extent if array.base else self.extents:
            raise DeclinedError("it needs the length of a slice, which changes with the turn")
        if array.base:
            return self.on_host(array)
        node, spec = self.node_of(array), Spec((), self.described(), {}, None)  # type: ignore[arg-type]
        layout = Lowering(calls.group(self.nodes, ()), spec, False, ()).values[node].layout
        return self.on_host(self.at(Spot(layout._replace(address=0), "", "", 0, "", 0)))
