"""The arrays of a group that is being traced, and the recipe that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._schedule.plan import RESULT
from .program import Host, Program
from .recipe import Given, Node, NodeKind, frozen


class DeclinedError(Exception):
    """With these types the group runs as written. The message says why."""


@dataclass(eq=False)
class Array:
    """One that exists, or one that the group will make; or a view of either."""

    code: str  # that gives it on the host, once its `root` has been made
    base: Host | None = None  # an existing array
    root: int | None = None  # or else the node of a new one
    views: tuple[tuple[NodeKind, Any], ...] = ()  # between that and this
    may_alias: bool = False  # whether `root` may turn out to be its own argument


class Arrays:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.nodes: list[Node] = []
        self.inputs: list[str] = []  # the code of each operand after the first
        self.given: list[str] = []  # and of each option that varies
        self._known: dict[Any, int] = {}

    def _add(self, kind: NodeKind, arguments: Sequence[int], detail: Any) -> int:
        self.nodes.append(Node(kind, tuple(arguments), detail))
        return len(self.nodes) - 1

    def _input(self, host: Host) -> int:
        self.inputs.append(host.code)
        return self._add("input", (), len(self.inputs))

    def node_of(self, operand: Array | Host) -> int:
        """Each use of a scalar is an operand of its own, since each has its own dtype."""
        if isinstance(operand, Host):
            return self._input(operand)
        if operand.base and operand.base.code not in self._known:
            self._known[operand.base.code] = self._input(operand.base)
        node = self._known[operand.base.code] if operand.base else operand.root
        assert node is not None
        for view in operand.views:
            if (key := (node, repr(view))) not in self._known:
                self._known[key] = self._add(view[0], [node], view[1])
            node = self._known[key]
        return node

    def input_node(self, array: Array) -> int | None:
        """That of an existing array, if an operation has read it."""
        return self._known.get(array.base.code) if array.base else None

    def target(self, array: Array) -> tuple[str, int]:
        """The code of the first operand, and the node of the part of it that is written."""
        if not array.base:
            raise DeclinedError("it writes to a view of a new array")
        if any(kind != "view" for kind, _ in array.views):
            array = self.existing(self.on_host(array))
        assert array.base
        node = self._add("input", (), RESULT)
        for kind, detail in array.views:
            node = self._add(kind, [node], detail)
        return array.base.code, node

    def existing(self, host: Host) -> Array:
        return Array(host.code, base=host)

    def new(self, kind: NodeKind, operands: Sequence[Array | Host], detail: Any = None) -> Array:
        node = self._add(kind, [*map(self.node_of, operands)], detail)
        return Array(f"new{node}", root=node)

    def on_host(self, array: Array) -> Host:
        if not array.base:
            raise DeclinedError("it needs the shape or dtype of an array that it has yet to make")
        return self._program.compute(array.code) if array.views else array.base

    def part(self, array: Array, name: str) -> Array:
        views = *array.views, ("part", name)
        return Array(f"{array.code}.{name}", array.base, array.root, views, array.may_alias)

    def view(self, array: Array, code: str, method: str, arguments: Host) -> Array:
        """A constant view is part of the plan. Of an existing array, CuPy makes any other."""
        if arguments.is_constant:
            detail = frozen(arguments.value)
        elif array.base:
            return Array(code, base=self._program.compute(code))
        else:
            self.given.append(f"frozen({arguments.code})")
            detail = Given(len(self.given) - 1)
        views = *array.views, ("view", (method, detail))
        return Array(code, array.base, array.root, views, array.may_alias)
