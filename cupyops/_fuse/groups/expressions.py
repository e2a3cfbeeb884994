"""Works out what each expression of a group stands for: an array, or a value on the host.

Nothing here may run the program's own code. So it reads only plain attributes and containers, and
declines whatever else it meets.
"""

import ast
import math
import sys
from collections.abc import Sequence
from itertools import groupby
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..._accelerate.cupy.internals import SCALAR_IDS, cupy, is_scalar, ndarray
from ..._accelerate.cupy.options import is_basic_index
from ..._graph.calls import Call
from ..._graph.table import JOINS, NAMED, OPERATORS, SPECIAL_POWERS, SPELLINGS
from ..protocol import ITERATORS
from ..reading.trees import walk
from ..reading.words import spelt
from . import attributes
from .arrays import PARTS, Array, Arrays, DeclinedError, Items, ListItems, Selected
from .attributes import FACTS
from .facts import Facts
from .functions import Functions, runs_on_gpu, spelling_of, ufunc_of
from .program import Host, Program
from .writes import UNKNOWN_LENGTH, Writes

ADVANCED_INDEX = "an array is indexed by a list, or by a mask beside other indices"
MAX_ITEMS = 32  # of a tuple or a list, each of which has a guard of its own
_OPERATORS = {row.syntax: row for row in OPERATORS}
_ON_NUMBERS = {*SCALAR_IDS, *map(id, (abs, min, max))}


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


class Expressions:
    def __init__(
        self, program: Program, arrays: Arrays, writes: Writes, names: dict[str, Any]
    ) -> None:
        self.program, self.arrays, self.writes, self.names = program, arrays, writes, names
        self.has_arrays = False
        self._facts = Facts(program, arrays)
        self._functions = Functions(program, arrays, self._facts, writes)
        # By their spelling in this statement, so that each is known when it comes again.
        self.masks: dict[str, Array] = {}

    def loaded(self, host: Host) -> Any:
        host = self.program.typed(host)
        self.has_arrays |= type(host.value) is ndarray
        return self.arrays.existing(host) if type(host.value) is ndarray else host

    def value(self, node: ast.expr) -> Any:
        return getattr(self, f"_{type(node).__name__.lower()}")(node)

    def whole(self, node: ast.expr) -> Any:
        """For a value that is kept. A selection's length is known only to the GPU."""
        if isinstance(value := self.value(node), Selected):
            raise DeclinedError(UNKNOWN_LENGTH)
        return value

    def _constant(self, node: ast.Constant) -> Host:
        return self.program.constant(node.value)

    def _name(self, node: ast.Name) -> Any:
        return self.names[node.id]

    def bind(self, target: ast.expr, value: Any) -> None:
        assert isinstance(target, ast.Name)
        self.names[target.id] = value

    def _tuple(self, node: ast.Tuple) -> Any:
        items = [*map(self.whole, node.elts)]
        if not all(isinstance(item, Host) for item in items):
            return Items(items)
        return self.program.tuple_of(items)

    def _list(self, node: ast.List) -> Items:
        return ListItems(map(self.whole, node.elts))

    def unpacked(self, given: Any, count: int | None = None) -> Sequence[Any]:
        """The items of a tuple or a list, which must have so many if a `count` is given."""
        program = self.program
        if isinstance(given, Host) and type(given.value) in (tuple, list):
            length = program.equal(program.compute(f"min(len({given.code}), {MAX_ITEMS + 1})"))
            codes = [f"{given.code}[{number}]" for number in range(length)]
            given = Items(self.loaded(program.compute(code)) for code in codes)
        if not (isinstance(given, Items) and len(given) <= MAX_ITEMS):
            raise DeclinedError(f"it takes apart what is no tuple or list of up to {MAX_ITEMS}")
        if count not in (None, len(given)):
            raise DeclinedError("what it unpacks has another length")
        return given

    def _iterated(self, node: ast.expr) -> Sequence[Any]:
        if not (isinstance(node, ast.Call) and getattr(node.func, "id", "") in ITERATORS):
            return self.unpacked(self.whole(node))
        function, arguments = self.value(node.func), [*map(self.whole, node.args)]
        function = isinstance(function, Host) and self.program.identical(function)
        if function is range and _are_numbers(arguments):
            numbers = range(*map(self.program.equal, arguments))[: MAX_ITEMS + 1]
            return self.unpacked(Items(map(self.program.constant, numbers)))
        if function is enumerate and len(arguments) == 1:
            items = self.unpacked(*arguments)
            return [Items([self.program.constant(i), x]) for i, x in enumerate(items)]
        if function is not zip:
            raise DeclinedError(f"this call of {spelt(node.func)} cannot be fused")
        return [*map(Items, zip(*map(self.unpacked, arguments)))]

    def _listcomp(self, node: ast.ListComp) -> Items:
        """Its variables are its own, and leave the function's as they were."""
        ((target, iterated),) = [(clause.target, clause.iter) for clause in node.generators]
        names = [x.id for x in getattr(target, "elts", [target])]
        hidden, found = {x: self.names[x] for x in names if x in self.names}, []
        for item in self._iterated(iterated):
            items = [item] if isinstance(target, ast.Name) else self.unpacked(item, len(names))
            self.names.update(zip(names, items))
            self.masks.clear()
            found.append(self.whole(node.elt))
        self.masks.clear()
        for name in names:
            self.names.pop(name, None)
        self.names.update(hidden)
        return ListItems(found)

    def _slice(self, node: ast.Slice) -> Host:
        ends = [self.value(x or ast.Constant(None)) for x in (node.lower, node.upper, node.step)]
        if not all(isinstance(end, Host) for end in ends):
            raise DeclinedError("a slice's bound is an array")
        found = self.program.compute(f"slice({', '.join(end.code for end in ends)})")
        return self.program.folded(found, ends)

    def operate(self, operator: ast.AST, *operands: Any, in_place: bool = False) -> Any:
        if isinstance(operator, ast.MatMult):
            return self._functions.product("dot", operands)
        _, symbol, _, name = _OPERATORS[type(operator).__name__]
        first, last = operands[0], operands[-1]
        if _are_numbers(operands):
            code = f"{first.code} {symbol} {last.code}" if operands[1:] else symbol + first.code
            return self.program.compute_from(code, *operands)
        # NumPy would hand its scalar to a comparison as a Python one.
        is_numpys = isinstance(first, Host) and isinstance(first.value, np.generic)
        if is_numpys and isinstance(operator, ast.cmpop):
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
        if isinstance(node.op, ast.MatMult) and ast.Call not in map(type, walk(node)):
            # With no call the order is free, so a matrix on the right spares the left's work.
            self._functions.check_vectors([right := self.value(node.right)])
            return self.operate(node.op, self.value(node.left), right)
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
        if isinstance(owner, Array) and name in FACTS:
            owner = self.arrays.measured(owner)
        elif not (isinstance(owner, Host) and self._can_read(owner, name)):
            raise DeclinedError(f".{name} is not a plain attribute")
        return self.loaded(self.program.compute(f"{owner.code}.{name}"))

    def _can_read(self, owner: Host, name: str) -> bool:
        is_plain = attributes.is_plain(owner.value, name)
        return is_plain or attributes.is_forwarded(self.program, owner, name)

    def _look_for_lazy_name(self, owner: Host, name: str) -> None:
        """A module may make a name at its first use. Only our own can be asked to do so now."""
        if owner.value is sys.modules["cupyops"]:
            getattr(owner.value, name, None)
        if type(owner.value) is ModuleType and name not in vars(owner.value):
            self.program.guard(f"{name!r} not in vars({owner.code})")

    def _basic_index(self, node: ast.expr, items: Sequence[Any]) -> Host:
        """As a tuple, from the values of its items."""
        spelt = node.elts if isinstance(node, ast.Tuple) else [node]
        if not all(isinstance(item, Host) for item in items):
            raise DeclinedError(ADVANCED_INDEX)
        is_whole = not isinstance(node, ast.Tuple) and type(items[0].value) is tuple
        found = items[0] if is_whole else self.program.tuple_of(items)
        is_basic = is_basic_index(found.value)
        # What a tuple or a slice holds may change its type, unless the index spells it out.
        if not found.is_constant and any(
            type(item.value) in (tuple, slice) and not isinstance(own, ast.Slice)
            for item, own in zip(items, spelt)
        ):
            self.program.guard(f"is_basic_index({found.code}) is {is_basic}")
        if not is_basic:
            raise DeclinedError(ADVANCED_INDEX)
        return found

    def index(self, node: ast.expr) -> Host | Array | list[Any]:
        """A basic one; or a mask; or the items of one that has arrays of integers."""
        if mask := self.masks.get(ast.dump(node)):
            return mask
        items = [*map(self.whole, node.elts if isinstance(node, ast.Tuple) else [node])]
        if not (arrays := [x for x in items if isinstance(x, Array)]):
            return self._basic_index(node, items)
        if not any(map(self._facts.is_a_mask, arrays)):
            return items
        if items[1:]:
            raise DeclinedError(ADVANCED_INDEX)
        return self.masks.setdefault(ast.dump(node), arrays[0])

    def _looked_up(self, table: Array, node: ast.expr, items: list[Any]) -> Array:
        whole = self.program.constant(slice(None))
        basic = self._basic_index(node, [whole if isinstance(x, Array) else x for x in items])
        # Beside an array an integer picks too; and those that pick must be neighbours to stay put.
        picks = [isinstance(x, Array) or isinstance(x.value, int | np.integer) for x in items]
        if [own for own, _ in groupby(picks)].count(True) > 1:
            raise DeclinedError("arrays of indices have a slice between them")
        indices, first = [x for x in items if isinstance(x, Array)], picks.index(True)
        if any(x.value is Ellipsis for x in items[:first]):
            first = -len(indices) - picks[first:].count(False)
        return self.arrays.new("look up", [self.arrays.indexed(table, basic), *indices], (first,))

    def selected(self, array: Array, mask: Array) -> Selected:
        return Selected(self.arrays.new("select", [array, mask]), mask)

    def _subscript(self, node: ast.Subscript) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, Array):
            if isinstance(index := self.index(node.slice), Array):
                return self.selected(owner, index)
            if isinstance(index, list):
                return self._looked_up(owner, node.slice, index)
            view = self.arrays.indexed(owner, index)
            self.arrays.node_of(view)  # so that it is checked, even if nothing reads it
            return view
        key = self.value(node.slice)
        if isinstance(owner, Items) and isinstance(key, Host) and type(key.value) is int:
            return owner[self.program.equal(key)]
        plain = isinstance(owner, Host) and type(owner.value) in (tuple, list, dict, np.ndarray)
        if not (plain and isinstance(key, Host) and type(key.value) in (int, str)):
            raise DeclinedError("what is indexed is no CuPy array or plain container")
        return self.loaded(self.program.compute(f"{owner.code}[{key.code}]"))

    def _guard_unknown(self, function: Host) -> None:
        """It may be new in every call, as a bound method is."""
        self.program.guard(f"not {self.program.constant(_is_known).code}({function.code})")

    def _call_unknown(self, function: Host, node: ast.Call) -> Any:
        self._guard_unknown(function)
        raise DeclinedError(f"this call of {spelt(node.func)} cannot be fused")

    def _call(self, node: ast.Call) -> Any:
        owner = self.value(node.func.value) if isinstance(node.func, ast.Attribute) else None
        return self._call_on(owner, node)

    def _call_on(self, owner: Any, node: ast.Call) -> Any:
        """The `owner` is what the function is an attribute of, if it is one."""
        method = getattr(node.func, "attr", "")
        if isinstance(owner, Array | Selected):
            function = None
        else:
            found = self._attribute_of(owner, method) if method else self.value(node.func)
            if not isinstance(found, Host):
                raise DeclinedError("what is called is no function")
            if not _is_known(found.value):
                return self._call_unknown(found, node)
            function = self.program.identical(found)
        arguments = [*map(self.value, node.args)]
        keywords = {x.arg: self.value(x.value) for x in node.keywords}
        if isinstance(owner, Array | Selected):
            return self._functions.call(f".{method}", [owner, *arguments], keywords)
        on_gpu = any(isinstance(x, Array | Selected) for x in arguments)
        if function is len and len(arguments) == 1 and not keywords:
            (sized,) = arguments
            sized = self.arrays.measured(sized) if isinstance(sized, Array) else sized
            if isinstance(sized, Host) and type(sized.value) in (ndarray, np.ndarray, tuple, list):
                return self.loaded(self.program.compute(f"len({sized.code})"))
        elif (ufunc := ufunc_of(function)) and (on_gpu or ufunc is function):
            if function is not abs or not (keywords or arguments[1:]):
                return self._functions.call_ufunc(ufunc, arguments, keywords)
        elif (spelling := spelling_of(function)) and runs_on_gpu(function, arguments):
            if arguments and SPELLINGS[spelling].rule in JOINS:
                arguments[0] = self.unpacked(arguments[0])
            return self._functions.call(spelling, arguments, keywords, function)
        elif _works_on_numbers(function) and _are_numbers(arguments) and not keywords:
            code = f"{found.code}({', '.join(x.code for x in arguments)})"
            return self.program.compute_from(code, found, *arguments)
        raise DeclinedError(f"this call of {spelt(node.func)} cannot be fused")
