"""Adds an assignment to a group.

An array that the group has yet to store simply gets a new value. Any other is written in memory.
"""

from collections.abc import Callable, Iterable
from typing import Any

from ..._accelerate.cupy.internals import is_scalar
from ..._graph.calls import Call
from .arrays import Array, Arrays, DeclinedError, Items, NotInMemoryError, Selected, arrays_in
from .program import Host

UNKNOWN_LENGTH = "it needs the elements that a mask picks as an array of their own"


class Writes:
    def __init__(self, arrays: Arrays, held: Callable[[], Iterable[Any]], is_allowed: bool) -> None:
        """`held` gives the values that the program has in hand."""
        self._arrays, self._values, self._is_allowed = arrays, held, is_allowed

    def _held(self) -> list[Array]:
        return arrays_in(Items(self._values()))

    def check(self) -> None:
        """After each statement."""
        # The results are made before the launches of a group that writes, too soon for a copy.
        if self._arrays.writes and any(x.may_be_a_copy for x in self._held()):
            raise NotInMemoryError(
                "it writes to an existing array, and keeps a reshape of a new one"
            )

    def _as_target(self, target: Array) -> Array:
        if not self._is_allowed:
            raise DeclinedError("it writes to an array in the middle of an expression")
        if target.base:
            return (
                self._arrays.existing(self._arrays.on_host(target)) if target.is_a_part else target
            )
        others = [x for x in (target, *self._held()) if x.storage]
        in_doubt = (
            x.storage.may_alias or (x.storage is target.storage and x.may_be_a_copy)  # type: ignore[union-attr]
            for x in others
        )
        if target.is_a_part or any(in_doubt):
            raise NotInMemoryError("it writes to a new array that may share memory with another")
        return target

    def assign(self, target: Array, value: Any, mask: Array | None = None) -> None:
        arrays, target = self._arrays, self._as_target(target)
        if isinstance(value, Selected) and value.mask is mask:
            value = value.whole
        elif isinstance(value, Selected) or (mask and isinstance(value, Array)):
            raise DeclinedError(UNKNOWN_LENGTH)
        if not (isinstance(value, Array) or (isinstance(value, Host) and is_scalar(value.value))):
            raise DeclinedError("what it assigns to an array is no CuPy array or number")
        node, part, storage = arrays.node_of(value), arrays.node_of(target), target.storage
        chosen = arrays.node_of(mask) if mask else None
        is_lazy = storage is not None and storage.slot is None
        if chosen:
            node = arrays.call(Call("assign by a mask", (is_lazy,), outs=1), [chosen, node, part])
        if storage and is_lazy:
            own = Call("assign to a new array", outs=1)
            storage.node = arrays.call(own, [storage.node, node, part])
        else:
            node = node if chosen else arrays.call(Call("assign", outs=1), [node, part])
            arrays.write(target, node, chosen)
