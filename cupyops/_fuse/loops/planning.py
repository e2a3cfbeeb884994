"""Ends a group of a loop: plans it as a part of the loop's kernel, and has its row written."""

import struct
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, count
from typing import Any

from ..._accelerate.cupy.lowering import Lowering
from ..._accelerate.cupy.reductions import uses_cub
from ..._accelerate.cupy.values import Value, converted
from ..._core.device import WORD
from ..._core.layout import Layout
from ..._core.rules import overlap
from ..._graph import calls
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS
from ..._graph.typed import Scalar
from ..._runtime.driver import device_facts, runtime
from ..._runtime.executable import remembering
from ..._schedule.loops import LoopKernel, TapedOperand
from ..._schedule.plan import RESULT, Plan, Spec
from ..._traversals.loop import target_for_steps
from ..._traversals.policy import Effort, Target
from ..groups.arrays import DeclinedError, Storage
from ..groups.launching import new_arrays
from ..groups.memory import peak_as_written, releases_of
from .arrays import LoopArrays, Spot
from .indices import NOT_A_VECTOR
from .pieces import root_of_new

# The rules that treat each element of a vector alike, whatever its length.
_ELEMENT_WISE = "ufunc", "special_power", "own_power", "assign", "conj", "clip_on_one_side", "copy"
_ALSO_ELEMENT_WISE = "where", "clip", "astype"
# The reductions of a ragged vector, each with the least length that CuPy treats as any other.
_LEAST_LENGTHS = {"dot": 0, "vdot": 0, "sum": 0, "prod": 0, "max": 2, "min": 2}
_PLAIN_FORMATS = {"float64": "d", "float32": "f", "int64": "q"}


def _plain_format(scalar: Scalar) -> str:
    """With which `struct` converts it as CuPy does, and much sooner than NumPy; or nothing."""
    is_plain = scalar.kind is int or (scalar.kind is float and scalar.dtype.kind == "f")
    is_usual = is_plain and scalar.rule is converted
    return _PLAIN_FORMATS.get(scalar.dtype.name, "") if is_usual else ""


def ragged_nodes(arrays: LoopArrays) -> tuple[set[Node], int]:
    """Those whose length changes with the turn; and the least length that they may have."""
    found, least = set[Node](), 0
    for node in arrays.nodes:
        if node.operation == "operand":
            spot = arrays.spots.get(arrays.operands[node.detail])
            found.update([node] if spot and spot.extent and node.detail != RESULT else [])
        elif found.intersection(node.arguments):
            row = FUNCTIONS[node.detail.function] if node.operation == "call" else None
            if row and row.name in _LEAST_LENGTHS:
                least = max(least, _LEAST_LENGTHS[row.name])
            elif not row or row.rule in _ELEMENT_WISE or row.name in _ALSO_ELEMENT_WISE:
                found.add(node)
            else:
                raise DeclinedError(f"{row.name} takes a slice whose length changes with the turn")
    return found, least


class Planner:
    def __init__(self, arrays: LoopArrays) -> None:
        self._arrays, self._program = arrays, arrays.program
        target = Target.of(device_facts(runtime().current_device()), Effort.HEURISTIC)
        self.loop = LoopKernel(target_for_steps(target))
        self.new_layouts: list[Layout] = []
        self.fixed: list[str] = []  # the code of each part's fixed words
        self.peak_as_written = 0

    def _distances(self, operands: Sequence[Any]) -> dict[tuple[int, int], int]:
        """Where it takes arrays to be apart that may swap their names, each turn checks that."""
        arrays, found = self._arrays, dict[tuple[int, int], int]()
        slots = [
            x for x, code in enumerate(arrays.operands) if code in arrays.spots and x != RESULT
        ]
        for pair in combinations(slots, 2):
            codes = [arrays.operands[slot] for slot in pair]
            one, other = (arrays.spots[code] for code in codes)
            if not arrays.written.intersection(codes):
                continue
            if one.address == other.address:
                low, high = overlap.danger_zone(*(operands[slot] for slot in pair))
                distances = [x for x in [one.offset - other.offset] if low <= x <= high]
            elif one.traced_root & other.traced_root:
                distances = [overlap.ANYWHERE]
            else:
                distances = []
                if not (one.root.isdigit() and other.root.isdigit()):
                    self._program.check(f"not {one.root} & {other.root}")
            for distance in distances:
                found |= {pair: distance, pair[::-1]: -distance}
        return found

    def _lowered(self, group: Node, extent: int) -> tuple[Lowering, Spec]:
        operands = self._arrays.described(extent)
        spec = Spec((), operands, self._distances(operands), self.loop.target)
        return Lowering(group, spec, uses_cub(), ()), spec

    def _lowered_ragged(self, group: Node) -> tuple[Lowering, Spec, int]:
        """At an extent that is the size of no other step, which is how its own steps are known."""
        (first, *others), program = self._arrays.extents, self._program
        ragged, least = ragged_nodes(self._arrays)
        if any(other.moving_part != first.moving_part for other in others):
            raise DeclinedError("a statement has slices of two lengths that change with the turn")
        for code in {other.code for other in others} - {first.code}:
            program.check(f"{code} == {first.code}")
        if least:
            program.check(f"{first.code} >= {least}")
        sizes = {x.size for x in self._arrays.described(0) if isinstance(x, Layout)}
        extent, enough = 0, max(min(x.most for x in (first, *others)), 2)
        while extent < enough:
            extent = next(x for x in count(enough) if x not in sizes)
            lowering, spec = self._lowered(group, extent)
            layouts = {x: own.layout for x, own in lowering.values.items() if type(own) is Value}
            fixed = (own.size for x, own in layouts.items() if x not in ragged and x.arguments)
            enough = 1 + max(fixed, default=0)
        kept = [x.node for x in self._arrays.kept]
        if any(layouts[x].shape != (extent,) for x in ragged) or ragged.intersection(kept):
            raise DeclinedError(NOT_A_VECTOR)
        return lowering, spec, extent

    def _packing(
        self, wanted: Sequence[TapedOperand], codes: Mapping[int, str], *first: str
    ) -> str:
        """The code that gives their bytes, after the `first` words."""
        formats, arguments = ["I"] * len(first), [*first]
        for slot, scalar in wanted:
            code = codes[slot]
            if not scalar:
                form = "Q"
            elif self._program.changes(code) and (form := _plain_format(scalar)):
                if scalar.kind is int:
                    self._program.check(f"{-(2**63)} <= {code} < {2**63}")
            else:
                form = f"{WORD * TapedOperand(slot, scalar).words}s"
                code = f"{self._program.constant(remembering(scalar)).code}({code})"
            formats.append(form)
            arguments.append(code)
        pack = struct.Struct(f"={''.join(formats)}").pack
        return f"{self._program.constant(pack).code}({', '.join(arguments)})"

    def _take(self, storage: Storage, layout: Layout, held: Collection[str]) -> str:
        """Memory for a new array. Returns the code of its address."""
        program, number = self._program, len(self.new_layouts)
        self.new_layouts.append(layout)
        root, address, array = (program.variable() for _ in range(3))
        roots = " | ".join(root for root in held if not root.isdigit()) or "0"
        program.do(f"{root}, {address}, {array} = fresh.take({number}, {roots})")
        self._arrays.stored_at(storage, Spot(layout, array, address, 0, root, root_of_new(number)))
        return address

    def _add(self, plan: Plan, spec: Spec, extent: int, held: Collection[str]) -> None:
        arrays, program = self._arrays, self._program
        spots = {x: arrays.spots[c] for x, c in enumerate(arrays.operands) if c in arrays.spots}
        held = dict.fromkeys([*held, *(spot.root for spot in spots.values())])
        codes = dict(enumerate(arrays.operands)) | {x: spot.start for x, spot in spots.items()}
        new = new_arrays(plan, spec)
        for storage in arrays.kept:
            assert storage.slot is not None
            codes[storage.slot] = self._take(storage, new[storage.slot], held)
        changing = [slot for slot, code in codes.items() if program.changes(code)]
        in_rows, fixed = self.loop.add(plan, spec, changing, extent)
        first = [str(len(self.loop.parts) - 1), *(x.code for x in arrays.extents[:1])]
        row = program.derive(self._packing(in_rows, codes, *first), may_raise=True)
        program.do(f"rows.append({row})")
        self.fixed.append(self._packing(fixed, codes))

    def end_group(self, named_until: Mapping[Node, int], held: Collection[str]) -> None:
        """`held` are the roots of the arrays that variables hold."""
        arrays, extent = self._arrays, 0
        group = calls.group(
            arrays.nodes, arrays.phases(), releases_of(arrays.nodes, named_until, ())
        )
        if arrays.extents:
            lowering, spec, extent = self._lowered_ragged(group)
        else:
            lowering, spec = self._lowered(group, extent)
        self.peak_as_written = max(self.peak_as_written, peak_as_written(group, lowering.values))
        if arrays.phases():
            self._add(lowering.plan(), spec, extent, held)
