"""What a loop's expressions may have, beyond a group's: variables and attributes that it sets."""

import ast
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..._accelerate.cupy.internals import is_scalar
from ..groups import attributes
from ..groups.arrays import Array, DeclinedError
from ..groups.expressions import Expressions
from ..groups.program import Host
from ..groups.writes import Writes
from ..protocol import Source
from ..reading.loops import statements_within
from ..reading.words import spelt
from .arrays import LoopArrays
from .program import LoopProgram
from .variables import Carried, Scope, Scopes

_SYMBOLS = {ast.Is: "is", ast.IsNot: "is not", ast.Eq: "==", ast.NotEq: "!="}


class TraceAgainError(Exception):
    """The trace has learnt what it should have known from the start."""


class LoopExpressions(Expressions):
    program: LoopProgram
    arrays: LoopArrays

    def __init__(self, program: LoopProgram, source: Source, set_attributes: set[str]) -> None:
        """`set_attributes` has the names of those that earlier traces have found it to set."""
        self.file, self._shared = source.file, source.loop.shared  # type: ignore[union-attr]
        statements = statements_within(*source.statements)
        unread_after = {x: step.unread for x, step in zip(statements, source.steps)}
        scope = Scope(dict(zip(source.inputs, program.inputs[1:])).get, unread_after)
        self.attributes = Scope(lambda name: None)
        self.scopes, arrays = Scopes([self.attributes, scope]), LoopArrays(program)
        super().__init__(program, arrays, Writes(arrays, self.scopes.values, True), scope.names)
        self._set_attributes = set_attributes
        self.owners: dict[str, Host] = {}  # of those

    def value(self, node: ast.expr) -> Any:
        self.scopes[-1].pending.append(found := super().value(node))
        return found

    def operate(self, operator: ast.AST, *operands: Any, in_place: bool = False) -> Any:
        result = super().operate(operator, *operands, in_place=in_place)
        self.arrays.indices.note(result, operator, operands)
        return result

    # ---- Variables ----

    def look_up(self, scope: Scope, name: str) -> Any:
        """Its value, which may be Carried; or None."""
        if name not in scope.names and (found := scope.find(name)):
            scope.names[name] = self.loaded(found)
        return scope.names.get(name)

    def _read(self, scope: Scope, name: str) -> Any:
        if (found := self.look_up(scope, name)) is None:
            raise DeclinedError(f"`{name}` may be unbound")
        return found.read(name, self.arrays) if isinstance(found, Carried) else found

    def _name(self, node: ast.Name) -> Any:
        scope = self.scopes[-1]
        if scope is not self.scopes[1] and node.id not in scope.names:
            self._check_not_assigned(node.id)
        return self._read(scope, node.id)

    def _check_not_assigned(self, name: str) -> None:
        """It may be the loop's own variable, which is bound only once a piece has run."""
        if name in self._shared:
            raise DeclinedError(f"it reads `{name}` from outside, and the loop sets such a name")

    def bind(self, target: ast.expr, value: Any) -> None:
        if not isinstance(target, ast.Attribute):
            return super().bind(target, value)
        if target.attr not in self._set_attributes:
            self._set_attributes.add(target.attr)
            raise TraceAgainError
        self._own(self.value(target.value), target.attr)
        self.attributes.names[target.attr] = value
        return None

    # ---- Attributes ----

    def _carry_attribute(self, name: str) -> None:
        raise NotImplementedError

    def _own(self, owner: Any, name: str) -> None:
        """An attribute that the loop sets is a variable of its own, until a piece ends."""
        is_plain = isinstance(owner, Host) and attributes.can_be_set(owner.value, name)
        if not is_plain or self.program.changes(owner.code):
            raise DeclinedError(f"it sets .{name}, which is no plain attribute of one object")
        if name not in self.owners:
            self.owners[name] = owner
            self.attributes.names[name] = super()._attribute_of(owner, name)
            self._carry_attribute(name)
        elif not self.program.equal(
            self.program.compute(f"{owner.code} is {self.owners[name].code}")
        ):
            raise DeclinedError(f"it sets .{name}, and uses that of two objects")

    def _attribute_of(self, owner: Any, name: str) -> Any:
        is_module = isinstance(owner, Host) and type(owner.value) is ModuleType
        if is_module and vars(owner.value).get("__file__") == self.file:
            self._check_not_assigned(name)
        if name not in self._set_attributes or isinstance(owner, Array) or is_module:
            return super()._attribute_of(owner, name)
        self._own(owner, name)
        return self._read(self.attributes, name)

    # ---- Conditions ----

    def truth(self, node: ast.expr) -> Host:
        """Of a test on the host."""
        compute: Callable[[str], Host] = self.program.compute
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return compute(f"not {self.truth(operand).code}")
            case ast.BoolOp(op=operator, values=[first, *others]):
                found, is_and = self.truth(first), isinstance(operator, ast.And)
                for other in others:
                    if not self.program.changes(found.code) and self.program.equal(found) != is_and:
                        break
                    found = compute(
                        f"{found.code} {'&' if is_and else '|'} {self.truth(other).code}"
                    )
                return found
            case ast.Compare(
                ops=[operator], comparators=[ast.Constant(value=None | str()) as word]
            ):
                given, symbol = self.whole(node.left), _SYMBOLS.get(type(operator))
                if isinstance(operator, ast.Is | ast.IsNot) and word.value is None:
                    is_none = isinstance(given, Host) and given.value is None
                    return self.program.constant(is_none == isinstance(operator, ast.Is))
                if symbol and isinstance(given, Host) and type(given.value) in (str, type(None)):
                    return compute(f"{given.code} {symbol} {self.value(word).code}")
            case _ if isinstance(given := self.whole(node), Host):
                if is_scalar(given.value) or given.value is None:
                    return compute(f"bool({given.code})")
        raise DeclinedError(f"`{spelt(node)}` is no test of plain values on the host")
