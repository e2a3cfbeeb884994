"""The variables of a loop that is being traced, and of the functions that it calls."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..groups.arrays import Array, DeclinedError, Items
from ..groups.program import Host
from ..sites import SWITCHBOARD
from .arrays import LoopArrays, Spot


class Holding(NamedTuple):
    """The code of what a variable holds."""

    value: str
    root: str
    address: str  # "None", unless it is an array that is like `like`
    like: Spot | Host | None  # which has its type, and its layout


def are_alike(one: Spot | Host | None, other: Spot | Host | None) -> bool:
    if isinstance(one, Spot) and isinstance(other, Spot):
        return one.layout == other.layout
    if isinstance(one, Host) and isinstance(other, Host):
        return type(one.value) is type(other.value)
    return False


@dataclass(eq=False)
class Carried:
    """What a variable holds from an earlier turn, or from a block that may not have run."""

    holding: Holding
    found: Array | Host | None = None  # once it has been read

    def read(self, name: str, arrays: LoopArrays) -> Array | Host:
        (value, root, address, like), program = self.holding, arrays.program
        if isinstance(like, Host):
            self.found = program.typed(program.pretend(value, like.value))
        elif like:
            program.check(f"{address} is not None")
            spot = Spot(like.layout, value, address, 0, root, like.traced_root)
            self.found = self.found or arrays.at(spot)
        else:
            raise DeclinedError(f"`{name}` may be unbound, or may change its length")
        return self.found


def holding_of(value: Any, arrays: LoopArrays) -> Holding:
    """A variable with no value is given the switchboard, and is then left as it is."""
    if isinstance(value, Carried):
        return value.holding
    if isinstance(value, Items):
        raise DeclinedError("it keeps a tuple or a list of arrays from turn to turn")
    if isinstance(value, Array):
        spot = arrays.spot_of(value)
        return Holding(spot.array, spot.root, spot.start, None if spot.extent else spot)
    return Holding((value or arrays.program.constant(SWITCHBOARD)).code, "0", "None", value)


@dataclass(eq=False)
class Scope:
    """Of the loop's own function, of one that it calls, or of the attributes that it sets."""

    find: Callable[[str], Host | None]  # a name that has no value in `names`
    unread_after: Mapping[Any, Collection[str]] = field(default_factory=dict)  # by statement
    names: dict[str, Any] = field(default_factory=dict)
    unread: Collection[str] = ()  # at this point
    pending: list[Any] = field(default_factory=list)  # the values of parts of this statement
    can_end_a_group: bool = True  # which it cannot in the middle of a caller's expression
    may_return: bool = True


class Scopes(list[Scope]):
    def values(self) -> Iterator[Any]:
        for scope in self:
            yield from (*scope.names.values(), *scope.pending)
