"""Carries variables through a loop, or through a branch that is taken in only some turns."""

from typing import NamedTuple

from .arrays import LoopArrays
from .variables import Carried, Holding, Scope, are_alike, holding_of


class _Passage(NamedTuple):
    scope: Scope
    name: str
    before: Holding
    within: Carried


class Block:
    def __init__(self, arrays: LoopArrays, header: str) -> None:
        self._arrays, self._program = arrays, arrays.program
        self._level = self._program.open(header)
        self._passages: list[_Passage] = []
        self._first: dict[str, str] = {}  # what the variant's variables are set to before it

    def carry(self, scope: Scope, name: str) -> None:
        before = holding_of(scope.names.get(name), self._arrays)
        own = [self._program.variable(level=self._level) for _ in range(3)]
        scope.names[name] = within = Carried(Holding(*own, before.like))  # type: ignore[call-arg, arg-type]
        self._passages.append(_Passage(scope, name, before, within))
        self._first.update(zip(own, before[:3]))

    def end_turn(self) -> bool:
        """Returns whether each variable that has been read is of the kind that it began as."""
        program, is_steady, following = self._program, True, dict[str, str]()
        for scope, name, before, within in self._passages:
            last, own = holding_of(scope.names[name], self._arrays), within.holding
            following |= {own.value: last.value, own.root: last.root, own.address: last.address}
            if not are_alike(before.like, last.like):
                is_steady &= within.found is None
                following[own.address] = "None"
                own = own._replace(address=program.variable())
                self._first[own.address], following[own.address] = "None", last.address
            scope.names[name] = Carried(own._replace(like=last.like))
        # In two steps, since they may swap.
        for variable, code in {
            name: program.here(code) for name, code in following.items()
        }.items():
            program.here(code, variable)
        return is_steady

    def close(self) -> None:
        self._program.close(self._first)
