"""The arrays of a group that is being traced, and the graph of calls that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._accelerate.cupy.options import frozen
from ..._graph import calls
from ..._graph.calls import Call, Given
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS
from ..._schedule.plan import RESULT
from .program import Host, Program

PARTS, RESHAPES = ("real", "imag"), ("reshape", "ravel")
ADVANCED_INDEX = "an array is indexed by an array or a list"


class DeclinedError(Exception):
    """With these types the group runs as written. The message says why."""


@dataclass(eq=False)
class Array:
    """One that exists, or one that the group will make; or a view of either."""

    code: str  # that gives it on the host, once its `root` has been made
    base: Host | None = None  # an existing array
    root: Node | None = None  # or else the call that makes a new one
    views: tuple[Call, ...] = ()  # between that and this
    may_alias: bool = False  # whether `root` may turn out to be its own argument
    parent: "Array | None" = None  # that this is the last of those views of
    form: str = ""  # its code, with a field for its parent's

    def seen(self, form: str, view: Call) -> "Array":
        views = *self.views, view
        return Array(
            form.format(self.code), self.base, self.root, views, self.may_alias, self, form
        )

    @property
    def may_be_a_copy(self) -> bool:
        return any(FUNCTIONS[view.function].rule in RESHAPES for view in self.views)

    @property
    def is_a_part(self) -> bool:
        return any(view.function in PARTS for view in self.views)


@dataclass
class Selected:
    """The elements of an array that a mask picks. Until they are assigned, all are worked on."""

    whole: Array
    mask: Array


def name_of_new(root: Node) -> str:
    return f"new{root.detail.number}"


class Arrays:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.nodes: dict[Node, None] = {}  # in the order written
        self.inputs: list[str] = []  # the code of each operand after the first
        self.given: list[str] = []  # and of each option that varies
        self._read: dict[str, Node] = {}  # by its code, each existing array that is an operand

    def add(self, node: Node) -> Node:
        self.nodes[node] = None
        return node

    def _input(self, host: Host) -> Node:
        self.inputs.append(host.code)
        return self.add(calls.operand(len(self.inputs)))

    def _through(self, views: Sequence[Call], node: Node) -> Node:
        for view in views:
            node = self.add(calls.call(view, [node]))
        return node

    def node_of(self, operand: Array | Host) -> Node:
        """Each use of a scalar is an operand of its own, since each has its own dtype."""
        if isinstance(operand, Host):
            return self._input(operand)
        if operand.base and operand.base.code not in self._read:
            self._read[operand.base.code] = self._input(operand.base)
        node = self.input_node(operand) or operand.root
        assert node
        return self._through(operand.views, node)

    def input_node(self, array: Array) -> Node | None:
        """That of an existing array, if an operation has read it."""
        return self._read.get(array.base.code) if array.base else None

    def target(self, array: Array) -> tuple[str, Node]:
        """The code of the first operand, and the node of the part of it that is written."""
        if not array.base:
            raise DeclinedError("it writes to a view of a new array")
        if array.is_a_part:
            array = self.existing(self.on_host(array))
        assert array.base
        return array.base.code, self._through(array.views, self.add(calls.operand(RESULT)))

    def existing(self, host: Host) -> Array:
        return Array(host.code, base=host)

    def made_on_host(self, code: str) -> Array:
        """A view. Each result that is spelt so is made anew, and so is an object of its own."""
        return Array(code, base=self._program.compute(code))

    def call(self, own: Call, arguments: Sequence[Node]) -> Node:
        return self.add(calls.call(own._replace(number=len(self.nodes)), arguments))

    def new(
        self,
        function: str,
        operands: Sequence[Array | Host],
        options: Any = (),
        in_place: bool = False,
    ) -> Array:
        """`in_place`, the result has the layout of the first operand."""
        arguments = [*map(self.node_of, operands)]
        node = self.call(Call(function, options, int(in_place)), arguments + arguments[:in_place])
        return Array(name_of_new(node), root=node)

    def on_host(self, array: Array) -> Host:
        if not array.base:
            raise DeclinedError("it needs the shape or dtype of an array that it has yet to make")
        return self._program.compute(array.code) if array.views else array.base

    def indexed(self, array: Array, index: Host) -> Array:
        """A constant view is part of the graph. Of an existing array, CuPy makes any other."""
        form = f"{{}}[{index.code}]"
        if index.is_constant:
            return array.seen(form, Call("getitem", frozen(index.value)))
        if array.base:
            return self.made_on_host(form.format(array.code))
        self.given.append(f"frozen({index.code})")
        return array.seen(form, Call("getitem", Given(len(self.given) - 1)))
