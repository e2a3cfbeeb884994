"""The arrays of a group that is being traced, and the graph of calls that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._accelerate.cupy.options import frozen
from ..._graph import calls
from ..._graph.calls import Call, Given
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS
from ..._graph.typed import store
from ..._schedule.plan import RESULT
from .program import Host, Program

PARTS, RESHAPES = ("real", "imag"), ("reshape", "ravel")


class DeclinedError(Exception):
    """With these types the group runs as written. The message says why."""


class NotInMemoryError(DeclinedError):
    """It could be fused if the arrays that earlier statements make were in memory first."""


@dataclass(eq=False)
class Storage:
    """The memory of an array that the group will make, which all of that one's views share."""

    name: str  # of the variable that will hold the array
    call: Call  # that makes it
    operands: Sequence["Array"]  # of that call
    node: Node  # for its elements as they are now
    phase: int  # in which it is made
    may_alias: bool = False  # whether it may turn out to be its own argument's
    slot: int | None = None  # once it is known that it must be stored


@dataclass(eq=False)
class Array:
    """One that exists, or one that the group will make; or a view of either."""

    code: str  # that gives it on the host, once its `storage` has been made
    base: Host | None = None  # an existing array
    storage: Storage | None = None  # or else a new one's
    views: tuple[Call, ...] = ()  # between that and this
    parent: "Array | None" = None  # that this is the last of those views of
    form: str = ""  # its code, with a field for its parent's
    indexing: "tuple[Array, Host] | None" = None  # an array and an index, if it is their item

    def seen(self, form: str, view: Call) -> "Array":
        views = *self.views, view
        return Array(form.format(self.code), self.base, self.storage, views, self, form)

    @property
    def may_be_a_copy(self) -> bool:
        return any(FUNCTIONS[view.function].rule in RESHAPES for view in self.views)

    @property
    def is_a_part(self) -> bool:
        return any(view.function in PARTS for view in self.views)


@dataclass
class Selected:
    """The elements of an array that a mask picks. Until they are used, all are worked on."""

    whole: Array
    mask: Array


class Items(tuple[Any, ...]):
    """A tuple that the group writes out, with arrays in it. A list is one too."""

    brackets = "()"


class ListItems(Items):
    brackets = "[]"


def arrays_in(value: Any) -> list[Array]:
    if isinstance(value, Items):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, Array) else []


class Arrays:
    """Each write to memory ends a *phase*, so that what follows sees it."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.nodes: dict[Node, None] = {}  # in the order written
        # The code of each operand. The first is an array that is written, or None for a result.
        self.operands = ["None"]
        self.given: list[str] = []  # and of each option that varies
        self._read: dict[str, Node] = {}  # by its code, each existing array that is an operand
        self._made: list[list[Storage]] = [[]]  # by phase, those that are stored
        self._stores: list[list[Node]] = [[]]  # and their stores, before any write's

    @property
    def writes(self) -> int:
        return len(self._stores) - 1

    @property
    def has_existing(self) -> bool:
        return bool(self._read)

    def add(self, node: Node) -> Node:
        self.nodes[node] = None
        return node

    def _operand(self, code: str) -> Node:
        self.operands.append(code)
        return self.add(calls.operand(len(self.operands) - 1))

    def node_of(self, operand: Array | Host) -> Node:
        """Each use of a scalar is an operand of its own, since each has its own dtype."""
        if isinstance(operand, Host):
            return self._operand(operand.code)
        if storage := operand.storage:
            if storage.phase < self.writes and storage.slot is None:
                storage.node = self.add(calls.stored(storage.node, self.keep(storage)))
            node = storage.node
        else:
            assert operand.base
            if operand.base.code not in self._read:
                self._read[operand.base.code] = self._operand(operand.base.code)
            node = self._read[operand.base.code]
        for view in operand.views:
            node = self.add(calls.call(view, [node]))
        return node

    def input_node(self, array: Array) -> Node | None:
        """That of an existing array, if an operation has read it."""
        return self._read.get(array.base.code) if array.base else None

    def keep(self, storage: Storage) -> int:
        """Has it stored, in its own phase. Returns its slot."""
        if storage.slot is None:
            is_first = not (self.writes or self._made[0])
            target = self.add(calls.operand(RESULT)) if is_first else self._operand("None")
            storage.slot, made = target.detail, self._made[storage.phase]
            self._stores[storage.phase].insert(len(made), store(target, storage.node))
            made.append(storage)
        assert storage.slot is not None
        return storage.slot

    def write(self, target: Array, value: Node, mask: Node | None = None) -> None:
        """To an array that is in memory."""
        if target.base and not self.writes:
            self.operands[RESULT] = target.base.code
        self._stores[-1].append(store(self.node_of(target), value, mask))
        self._stores.append([])
        self._made.append([])

    @property
    def kept(self) -> list[Storage]:
        return [storage for made in self._made for storage in made]

    def phases(self) -> list[list[Node]]:
        return [stores for stores in self._stores if stores]

    def names_of_results(self) -> list[str]:
        """In the order that a launch gives them."""
        return ["_"] * bool(self.writes) + [x.name for x in self.kept]

    def existing(self, host: Host) -> Array:
        return Array(host.code, base=host)

    def made_on_host(self, array: Array, form: str, options: Host) -> Array:
        """A view, whose `form` has those `options` in it, and a field for the array.

        Each result that is spelt so is made anew, and so is an object of its own.
        """
        code = form.format(array.code)
        return Array(code, base=self._program.compute(code))

    def call(self, own: Call, arguments: Sequence[Node]) -> Node:
        return self.add(calls.call(own._replace(number=len(self.nodes)), arguments))

    def new(
        self,
        function: str,
        operands: Sequence[Array | Host],
        options: Any = (),
        out: Array | None = None,
    ) -> Array:
        """With an `out`, the result has that one's layout, but has yet to be written to it."""
        arguments = [*map(self.node_of, operands), *map(self.node_of, [out] if out else [])]
        node = self.call(Call(function, options, int(bool(out))), arguments)
        name, arrays = f"new{node.detail.number}", [x for x in operands if isinstance(x, Array)]
        return Array(name, storage=Storage(name, node.detail, arrays, node, self.writes))

    def varying(self, code: str, later: tuple[Any, ...] = ()) -> Any:
        """Options that begin with the items of a tuple which each call works out."""
        self.given.append(code)
        return Given(len(self.given) - 1, later)

    def on_host(self, array: Array) -> Host:
        if not array.base:
            raise DeclinedError("it needs the shape or dtype of an array that it has yet to make")
        return self._program.compute(array.code) if array.views else array.base

    def measured(self, array: Array) -> Host:
        """What has its shape and its dtype."""
        return self.on_host(array)

    def indexed(self, array: Array, index: Host) -> Array:
        """A constant view is part of the graph. Of an existing array, CuPy makes any other."""
        form = f"{{}}[{index.code}]"
        if index.is_constant:
            item = array.seen(form, Call("getitem", frozen(index.value)))
        elif array.base:
            item = self.made_on_host(array, form, index)
        else:
            item = array.seen(form, Call("getitem", self.varying(f"frozen({index.code})")))
        item.indexing = array, index
        return item
