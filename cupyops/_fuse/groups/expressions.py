"""Works out what each expression of a group stands for: an array, or a value on the host.

Nothing here may run the program's own code. So it reads only plain attributes and containers, and
declines whatever else it meets.
"""

import ast
import inspect
import math
import sys
from collections import namedtuple
from collections.abc import Sequence
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ..._accelerate.cupy.internals import SCALAR_IDS, cupy, is_scalar, ndarray
from ..._accelerate.cupy.options import is_basic_index
from ..._graph.calls import Call
from ..._graph.table import NAMED, OPERATORS, SPECIAL_POWERS
from .arrays import ADVANCED_INDEX, PARTS, Array, Arrays, DeclinedError, Selected
from .functions import Functions, spelling_of, ufunc_of
from .program import Host, Program, tuple_of

_OPERATORS = {row.syntax: row for row in OPERATORS}
_FACTS = "shape", "size", "ndim", "dtype"
_FIELDS = MemberDescriptorType, type(namedtuple("Pair", "first").first)  # type: ignore[attr-defined]
_ON_NUMBERS = {*SCALAR_IDS, *map(id, (abs, min, max))}
_PLAIN_LOOKUPS: tuple[Any, ...] = (
    object.__getattribute__,
    SimpleNamespace.__getattribute__,
    tuple.__getattribute__,
)


class Items(tuple[Any, ...]):
    """A tuple that the group writes out, with arrays in it. A list is one too."""

    brackets = "()"


class _ListItems(Items):
    brackets = "[]"


def _is_plain_attribute(owner: Any, name: str) -> bool:
    kind = type(owner)
    if kind is ModuleType:
        return name in vars(owner)
    if kind is type:
        return not hasattr(type(inspect.getattr_static(owner, name)), "__get__")
    if kind is np.ndarray:
        return name in _FACTS
    inherited = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    is_field = isinstance(inherited, _FIELDS) or not hasattr(type(inherited), "__get__")
    return is_field and kind.__getattribute__ in _PLAIN_LOOKUPS and not hasattr(kind, "__getattr__")


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(x, Host) and is_scalar(x.value) for x in values)


def _works_on_numbers(function: Any) -> bool:
    if id(function) in _ON_NUMBERS:
        return True
    is_numpys = type(function) is np.ufunc and function is getattr(np, function.__name__, None)
    return is_numpys or (type(function) is BuiltinMethodType and function.__self__ is math)


def _is_known(function: Any) -> bool:
    """A variant that has declined a function asks in each call, so the commonest come first."""
    kind = type(function)
    if kind is MethodType or (kind is FunctionType and function.__name__ not in NAMED):
        return False
    return bool(
        function is len
        or _works_on_numbers(function)
        or ufunc_of(function)
        or spelling_of(function)
    )


def arrays_in(value: Any) -> list[Array]:
    if isinstance(value, Items):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, Array) else []


class Expressions:
    def __init__(self, program: Program, inputs: Sequence[str]) -> None:
        self.program, self.arrays = program, Arrays(program)
        self._functions = Functions(program, self.arrays)
        self.has_arrays = False
        self.names = dict(zip(inputs, map(self.loaded, program.inputs)))
        # By their spelling in this statement, so that each is known when it comes again.
        self.masks: dict[str, Array] = {}

    def loaded(self, host: Host) -> Any:
        host = self.program.typed(host)
        self.has_arrays |= type(host.value) is ndarray
        return self.arrays.existing(host) if type(host.value) is ndarray else host

    def _computed(self, code: str, *parts: Host) -> Any:
        may_warn = any(isinstance(x.value, np.generic | np.ufunc | type) for x in parts)
        found = self.program.compute(code, may_warn)
        if all(part.is_constant for part in parts) and not may_warn:
            return self.program.fold(found)
        return self.loaded(found)

    def _folded(self, found: Host, parts: Sequence[Host]) -> Host:
        """As a constant, if the parts that it was made of are."""
        return self.program.fold(found) if all(part.is_constant for part in parts) else found

    def value(self, node: ast.expr) -> Any:
        return getattr(self, f"_{type(node).__name__.lower()}")(node)

    def whole(self, node: ast.expr) -> Any:
        """For a value that is kept. A selection's length is known only to the GPU."""
        if isinstance(value := self.value(node), Selected):
            raise DeclinedError(ADVANCED_INDEX)
        return value

    def _constant(self, node: ast.Constant) -> Host:
        return self.program.constant(node.value)

    def _name(self, node: ast.Name) -> Any:
        return self.names[node.id]

    def _tuple(self, node: ast.Tuple) -> Any:
        items = [*map(self.whole, node.elts)]
        if not all(isinstance(item, Host) for item in items):
            return Items(items)
        return self._folded(self.program.compute(tuple_of(items)), items)

    def _list(self, node: ast.List) -> Items:
        return _ListItems(map(self.whole, node.elts))

    def _slice(self, node: ast.Slice) -> Host:
        ends = [self.value(x or ast.Constant(None)) for x in (node.lower, node.upper, node.step)]
        if not all(isinstance(end, Host) for end in ends):
            raise DeclinedError("a slice's bound is an array")
        found = self.program.compute(f"slice({', '.join(end.code for end in ends)})")
        return self._folded(found, ends)

    def operate(self, operator: ast.AST, *operands: Any, in_place: bool = False) -> Any:
        _, symbol, _, name = _OPERATORS[type(operator).__name__]
        first, last = operands[0], operands[-1]
        if _are_numbers(operands):
            code = f"{first.code} {symbol} {last.code}" if operands[1:] else symbol + first.code
            return self._computed(code, *operands)
        # NumPy would hand its scalar to a comparison as a Python one.
        is_numpys = isinstance(first, Host) and isinstance(first.value, np.generic)
        if not name or (is_numpys and isinstance(operator, ast.cmpop)):
            raise DeclinedError(f"CuPy treats this use of {symbol} specially")
        if (
            name == "power"
            and not in_place
            and isinstance(first, Array | Selected)
            and _are_numbers([last])
        ):
            special = tuple(SPECIAL_POWERS.get(type(last.value), ()))
            if special and last.value in special:
                options = type(last.value), self.program.equal(last)
                return self._special_power(first, options)
            if special and not last.is_constant:
                self.program.guard(f"{last.code} not in {special}")
        return self._functions.ufunc(getattr(cupy, name), operands, in_place=in_place)

    def _special_power(self, base: Any, options: tuple[Any, ...]) -> Any:
        if isinstance(base, Selected):
            return Selected(self._special_power(base.whole, options), base.mask)
        return self.arrays.new("special power", [base], options)

    def _binop(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.value(node.left), self.value(node.right))

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        return self.operate(node.op, self.value(node.operand))

    def _compare(self, node: ast.Compare) -> Any:
        return self.operate(node.ops[0], self.value(node.left), self.value(node.comparators[0]))

    def _attribute(self, node: ast.Attribute) -> Any:
        return self._attribute_of(self.value(node.value), node.attr)

    def _attribute_of(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Array) and name in PARTS:
            return self._functions.call(name, [owner], {})
        if isinstance(owner, Array) and name == "T":  # which of a vector is the very same object
            return owner.seen("{}.T", Call("transpose"))
        if isinstance(owner, Array) and name == "mT":
            return self._functions.call("matrix_transpose", [owner], {})
        if isinstance(owner, Host) and type(owner.value) in (ModuleType, type):
            self.program.identical(owner)
            self._look_for_lazy_name(owner, name)
        if isinstance(owner, Array) and name in _FACTS:
            owner = self.arrays.on_host(owner)
        elif not (isinstance(owner, Host) and _is_plain_attribute(owner.value, name)):
            raise DeclinedError(f".{name} is not a plain attribute")
        return self.loaded(self.program.compute(f"{owner.code}.{name}"))

    def _look_for_lazy_name(self, owner: Host, name: str) -> None:
        """A module may make a name at its first use. Only our own can be asked to do so now."""
        if owner.value is sys.modules["cupyops"]:
            getattr(owner.value, name, None)
        if type(owner.value) is ModuleType and name not in vars(owner.value):
            self.program.guard(f"{name!r} not in vars({owner.code})")

    def _mask(self, node: ast.expr, mask: Array) -> Array:
        """Whether a new array is one is known only when the group is planned."""
        holds_bools = mask.base and self.program.compute(f"{mask.base.code}.dtype == bool")
        if holds_bools and not self.program.equal(holds_bools):
            raise DeclinedError(ADVANCED_INDEX)
        return self.masks.setdefault(ast.dump(node), mask)

    def index(self, node: ast.expr) -> Host | Array:
        """A basic one, as a tuple; or a mask."""
        if mask := self.masks.get(ast.dump(node)):
            return mask
        spelt = node.elts if isinstance(node, ast.Tuple) else [node]
        items = [*map(self.value, spelt)]
        if spelt == [node] and isinstance(items[0], Array):
            return self._mask(node, items[0])
        if not all(isinstance(item, Host) for item in items):
            raise DeclinedError(ADVANCED_INDEX)
        is_whole = not isinstance(node, ast.Tuple) and type(items[0].value) is tuple
        found = items[0] if is_whole else self.program.compute(tuple_of(items))
        is_basic = is_basic_index(found.value)
        # What a tuple or a slice holds may change its type, unless the index spells it out.
        if any(
            type(item.value) in (tuple, slice) and not isinstance(own, ast.Slice)
            for item, own in zip(items, spelt)
        ):
            self.program.guard(f"is_basic_index({found.code}) is {is_basic}")
        if not is_basic:
            raise DeclinedError(ADVANCED_INDEX)
        return self._folded(found, items)

    def selected(self, array: Array, mask: Array) -> Selected:
        return Selected(self.arrays.new("select", [array, mask]), mask)

    def _subscript(self, node: ast.Subscript) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, Array):
            if isinstance(index := self.index(node.slice), Array):
                return self.selected(owner, index)
            view = self.arrays.indexed(owner, index)
            self.arrays.node_of(view)  # so that it is checked, even if nothing reads it
            return view
        key = self.value(node.slice)
        plain = isinstance(owner, Host) and type(owner.value) in (tuple, list, dict, np.ndarray)
        if not (plain and isinstance(key, Host) and type(key.value) in (int, str)):
            raise DeclinedError("what is indexed is no CuPy array or plain container")
        return self.loaded(self.program.compute(f"{owner.code}[{key.code}]"))

    def _call(self, node: ast.Call) -> Any:
        owner = self.value(node.func.value) if isinstance(node.func, ast.Attribute) else None
        method = getattr(node.func, "attr", "")
        if isinstance(owner, Array):
            function = None
        else:
            found = self._attribute_of(owner, method) if method else self.value(node.func)
            if not isinstance(found, Host):
                raise DeclinedError("what is called is no function")
            if not _is_known(found.value):  # it may be new in every call, as a bound method is
                self.program.guard(f"not {self.program.constant(_is_known).code}({found.code})")
                raise DeclinedError(f"this call of {ast.unparse(node.func):.40} cannot be fused")
            function = self.program.identical(found)
        arguments = [*map(self.value, node.args)]
        keywords = {x.arg: self.value(x.value) for x in node.keywords}
        if isinstance(owner, Array):
            return self._functions.call(f".{method}", [owner, *arguments], keywords)
        on_gpu = any(isinstance(x, Array | Selected) for x in arguments)
        if function is len and len(arguments) == 1 and not keywords:
            (sized,) = arguments
            sized = self.arrays.on_host(sized) if isinstance(sized, Array) else sized
            if isinstance(sized, Host) and type(sized.value) in (ndarray, np.ndarray, tuple, list):
                return self.loaded(self.program.compute(f"len({sized.code})"))
        elif (ufunc := ufunc_of(function)) and (on_gpu or ufunc is function):
            if keywords.keys() <= {"dtype"} and not (keywords and function is abs):
                return self._functions.ufunc(ufunc, arguments, keywords.get("dtype"))
        elif on_gpu and (spelling := spelling_of(function)):
            return self._functions.call(spelling, arguments, keywords, function)
        elif _works_on_numbers(function) and _are_numbers(arguments) and not keywords:
            code = f"{found.code}({', '.join(x.code for x in arguments)})"
            return self._computed(code, found, *arguments)
        raise DeclinedError(f"this call of {ast.unparse(node.func):.40} cannot be fused")
