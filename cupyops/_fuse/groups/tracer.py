"""Walks a group's syntax with one call's values, and writes the variant that serves their types.

Nothing here may run the program's own code. So it reads only plain attributes and containers, and
declines whatever else it meets. A variant that declines has guards too, for all that led it to
decline, so that what becomes of a call never depends on the calls before it.
"""

import ast
import inspect
import math
import sys
from collections import namedtuple
from collections.abc import Sequence
from itertools import chain, count, islice
from types import BuiltinMethodType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..._accelerate.cupy.internals import SCALARS, cupy, is_scalar, ndarray
from ..._accelerate.cupy.options import is_basic_index
from ..._graph import calls
from ..._graph.calls import Call, Release
from ..._graph.node import Node
from ..._graph.table import FUNCTIONS, OPERATORS, SPECIAL_POWERS
from ..._graph.typed import store
from ..._schedule.plan import RESULT
from ..protocol import FIRST, NO_ARRAYS, RETURNED, Cut, Source, TracedGroup, Variant
from .arrays import PARTS, Array, Arrays, DeclinedError, name_of_new
from .functions import Functions, spelling_of, ufunc_of
from .launching import after_launching, launch
from .memory import releases_of
from .program import Host, Program

_OPERATORS = {row.syntax: row for row in OPERATORS}
_ADVANCED_INDEX = "an array is indexed by an array or a list"
_FACTS = "shape", "size", "ndim", "dtype"
_FIELDS = MemberDescriptorType, type(namedtuple("Pair", "first").first)  # type: ignore[attr-defined]
_ON_NUMBERS = {*map(id, (abs, min, max, *SCALARS))}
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
    return bool(
        function is len
        or _works_on_numbers(function)
        or ufunc_of(function)
        or spelling_of(function)
    )


class _Tracer:
    def __init__(self, source: Source, values: Sequence[Any]) -> None:
        self._source, self.program = source, Program(values)
        self._arrays = Arrays(self.program)
        self._functions = Functions(self.program, self._arrays)
        self.has_arrays = False
        self.statement_ends: list[int] = []  # of those that have been traced
        self._names = dict(zip(source.inputs, map(self._loaded, self.program.inputs)))
        self._store: tuple[str, Node] | None = None
        self._given = dict(self._names)
        self._named_until: dict[Node, int] = {}
        self._replaced: dict[str, Release] = {}  # by name, what it held before the group

    def _loaded(self, host: Host) -> Any:
        host = self.program.typed(host)
        self.has_arrays |= type(host.value) is ndarray
        return self._arrays.existing(host) if type(host.value) is ndarray else host

    def _computed(self, code: str, *parts: Host) -> Any:
        may_warn = any(isinstance(x.value, np.generic | np.ufunc | type) for x in parts)
        found = self.program.compute(code, may_warn)
        if all(part.is_constant for part in parts) and not may_warn:
            return self.program.fold(found)
        return self._loaded(found)

    def _folded(self, found: Host, parts: Sequence[Host]) -> Host:
        """As a constant, if the parts that it was made of are."""
        return self.program.fold(found) if all(part.is_constant for part in parts) else found

    def _host_tuple(self, items: Sequence[Host]) -> Host:
        return self.program.compute(f"({''.join(f'{item.code}, ' for item in items)})")

    # ---- Expressions ----

    def value(self, node: ast.expr) -> Any:
        return getattr(self, f"_{type(node).__name__.lower()}")(node)

    def _constant(self, node: ast.Constant) -> Host:
        return self.program.constant(node.value)

    def _name(self, node: ast.Name) -> Any:
        return self._names[node.id]

    def _tuple(self, node: ast.Tuple) -> Any:
        items = [*map(self.value, node.elts)]
        if not all(isinstance(item, Host) for item in items):
            return Items(items)
        return self._folded(self._host_tuple(items), items)

    def _list(self, node: ast.List) -> Items:
        return _ListItems(map(self.value, node.elts))

    def _slice(self, node: ast.Slice) -> Host:
        ends = [self.value(x or ast.Constant(None)) for x in (node.lower, node.upper, node.step)]
        if not all(isinstance(end, Host) for end in ends):
            raise DeclinedError("a slice's bound is an array")
        found = self.program.compute(f"slice({', '.join(end.code for end in ends)})")
        return self._folded(found, ends)

    def _operate(self, operator: ast.AST, *operands: Any, in_place: bool = False) -> Any:
        _, symbol, _, name = _OPERATORS[type(operator).__name__]
        first, last = operands[0], operands[-1]
        if _are_numbers(operands):
            code = f"{first.code} {symbol} {last.code}" if operands[1:] else symbol + first.code
            return self._computed(code, *operands)
        # NumPy would hand its scalar to a comparison as a Python one.
        is_numpys = isinstance(first, Host) and isinstance(first.value, np.generic)
        if not name or (is_numpys and isinstance(operator, ast.cmpop)):
            raise DeclinedError(f"CuPy treats this use of {symbol} specially")
        if name == "power" and not in_place and isinstance(first, Array) and _are_numbers([last]):
            special = tuple(SPECIAL_POWERS.get(type(last.value), ()))
            if special and last.value in special:
                options = type(last.value), self.program.equal(last)
                return self._arrays.new("special power", [first], options)
            if special and not last.is_constant:
                self.program.guard(f"{last.code} not in {special}")
        return self._functions.ufunc(getattr(cupy, name), operands, in_place=in_place)

    def _binop(self, node: ast.BinOp) -> Any:
        return self._operate(node.op, self.value(node.left), self.value(node.right))

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        return self._operate(node.op, self.value(node.operand))

    def _compare(self, node: ast.Compare) -> Any:
        return self._operate(node.ops[0], self.value(node.left), self.value(node.comparators[0]))

    def _attribute(self, node: ast.Attribute) -> Any:
        return self._attribute_of(self.value(node.value), node.attr)

    def _attribute_of(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Array) and name in PARTS:
            return self._functions.call(name, [owner], {})
        if isinstance(owner, Array) and name == "T":  # which of a vector is the very same object
            return owner.seen(f"{owner.code}.T", Call("transpose"))
        if isinstance(owner, Host) and type(owner.value) in (ModuleType, type):
            self.program.identical(owner)
            self._look_for_lazy_name(owner, name)
        if isinstance(owner, Array) and name in _FACTS:
            owner = self._arrays.on_host(owner)
        elif not (isinstance(owner, Host) and _is_plain_attribute(owner.value, name)):
            raise DeclinedError(f".{name} is not a plain attribute")
        return self._loaded(self.program.compute(f"{owner.code}.{name}"))

    def _look_for_lazy_name(self, owner: Host, name: str) -> None:
        """A module may make a name at its first use. Only our own can be asked to do so now."""
        if owner.value is sys.modules["cupyops"]:
            getattr(owner.value, name, None)
        if type(owner.value) is ModuleType and name not in vars(owner.value):
            self.program.guard(f"{name!r} not in vars({owner.code})")

    def _index(self, node: ast.expr) -> Host:
        """A basic one, as a tuple."""
        spelt = node.elts if isinstance(node, ast.Tuple) else [node]
        items = [*map(self.value, spelt)]
        if not all(isinstance(item, Host) for item in items):
            raise DeclinedError(_ADVANCED_INDEX)
        is_whole = not isinstance(node, ast.Tuple) and type(items[0].value) is tuple
        found = items[0] if is_whole else self._host_tuple(items)
        is_basic = is_basic_index(found.value)
        # What a tuple or a slice holds may change its type, unless the index spells it out.
        if any(
            type(item.value) in (tuple, slice) and not isinstance(own, ast.Slice)
            for item, own in zip(items, spelt)
        ):
            self.program.guard(f"is_basic_index({found.code}) is {is_basic}")
        if not is_basic:
            raise DeclinedError(_ADVANCED_INDEX)
        return self._folded(found, items)

    def _subscript(self, node: ast.Subscript) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, Array):
            view = self._arrays.indexed(owner, self._index(node.slice))
            self._arrays.node_of(view)  # so that it is checked, even if nothing reads it
            return view
        key = self.value(node.slice)
        plain = isinstance(owner, Host) and type(owner.value) in (tuple, list, dict, np.ndarray)
        if not (plain and isinstance(key, Host) and type(key.value) in (int, str)):
            raise DeclinedError("what is indexed is no CuPy array or plain container")
        return self._loaded(self.program.compute(f"{owner.code}[{key.code}]"))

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
        on_gpu = any(isinstance(x, Array) for x in arguments)
        if function is len and len(arguments) == 1 and not keywords:
            sized = self._arrays.on_host(arguments[0]) if on_gpu else arguments[0]
            if isinstance(sized, Host) and type(sized.value) in (ndarray, np.ndarray, tuple, list):
                return self._loaded(self.program.compute(f"len({sized.code})"))
        elif (ufunc := ufunc_of(function)) and (on_gpu or ufunc is function):
            if keywords.keys() <= {"dtype"} and not (keywords and function is abs):
                return self._functions.ufunc(ufunc, arguments, keywords.get("dtype"))
        elif on_gpu and (spelling := spelling_of(function)):
            return self._functions.call(spelling, arguments, keywords, function)
        elif _works_on_numbers(function) and _are_numbers(arguments) and not keywords:
            code = f"{found.code}({', '.join(x.code for x in arguments)})"
            return self._computed(code, found, *arguments)
        raise DeclinedError(f"this call of {ast.unparse(node.func):.40} cannot be fused")

    # ---- Statements ----

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Return(value=ast.expr() as value):
                self._names[RETURNED] = self.value(value)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._names[name] = self.value(value)
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
                self._names.update(zip([x.id for x in names], [*map(self.value, values)]))  # type: ignore[attr-defined]
            case ast.Assign(targets=[ast.Subscript() as target], value=value):
                stored = self.value(value)
                self._write(self._target(target), stored)
            case ast.AugAssign(target=ast.Name(id=name), op=operator, value=value):
                self._names[name] = self._augmented(name, operator, self.value(value))
            case ast.AugAssign(target=ast.Subscript() as target, op=operator, value=value):
                view = self._target(target)
                self._write(view, self._operate(operator, view, self.value(value), in_place=True))

    def _target(self, node: ast.Subscript) -> Array:
        if not isinstance(owner := self.value(node.value), Array):
            raise DeclinedError("it assigns to an item of something that is no CuPy array")
        return self._arrays.indexed(owner, self._index(node.slice))

    def _write(self, target: Array, value: Any) -> None:
        if not isinstance(value, Array):
            raise DeclinedError("what it assigns to an array is no CuPy array")
        code, node = self._arrays.target(target)
        self._store = code, store(node, self._arrays.node_of(value))

    def _augmented(self, name: str, operator: ast.operator, operand: Any) -> Any:
        old = self._names[name]
        if not isinstance(old, Array):
            return self._operate(operator, old, operand)
        new = self._operate(operator, old, operand, in_place=True)
        if old.base:
            self._write(old, new)
            return old
        others = (x for key, own in self._names.items() if key != name for x in _arrays_in(own))
        is_private = not (old.views or old.may_alias) and not any(
            x.root == old.root or x.may_alias for x in others
        )
        if not is_private:
            raise DeclinedError(
                f"`{name}` is changed in place, and shares memory with another name"
            )
        return new

    def _note_lifetimes(self, before: dict[str, Any]) -> None:
        """After a statement. What the names held `before` it has lived to its end."""
        now = len(self._arrays.nodes)
        for array in _arrays_in(Items([*before.values(), *self._names.values()])):
            if array.root is not None:
                self._named_until[array.root] = now
        for name in {*self._source.replaced} - self._replaced.keys():
            new, old = self._names.get(name), self._given.get(name)
            if isinstance(new, Array) and new.root is not None and not isinstance(old, Host):
                # An array that the group does not read is taken to be like its successor.
                read = self._arrays.input_node(old) if old else None
                self._replaced[name] = Release(read or new.root, now)

    def _releases(self) -> list[Release]:
        first = [x for name, x in self._given.items() if name.startswith(FIRST)]
        read = [self._arrays.input_node(x) for x in first if isinstance(x, Array)]
        own = releases_of(self._arrays.nodes, self._named_until, filter(None, read))
        return [*own, *self._replaced.values()]

    def _results(self, unmade: Any) -> tuple[dict[str, Any], list[Node]]:
        """The value of each result; and the calls that make the new arrays which those lie in."""
        steps = self._source.steps
        values = {name: self._names[name] for step in steps for name in step.binds}
        # One that nothing reads may still keep an existing array alive.
        spare = [x for x in steps[-1].unread if getattr(values.get(x), "root", None)]
        needed = (x for name, own in values.items() if name not in spare for x in _arrays_in(own))
        roots = [*dict.fromkeys(x.root for x in needed if x.root)]
        left_out = [name for name in spare if values[name].root not in roots]
        return values | dict.fromkeys(left_out, self.program.constant(unmade)), roots

    def _item_of_outcome(self, results: dict[str, Any], spelling: "_Spelling") -> str:
        """Its code. In a chain each statement's values end with the next statement's."""
        steps, first_step = self._source.steps, self._source.first_step
        cells = ["".join(f"{spelling.of(results[x])}, " for x in step.binds) for step in steps]
        if first_step is None:
            return f"({cells[0]})"
        spelling.lines += ["rest = ()", *(f"rest = ({cell}rest,)" for cell in reversed(cells))]
        return f"({first_step + len(steps)}, rest)"

    def _graph(self, roots: Sequence[Node]) -> Node:
        """Its operands are the store's target or the first result, the inputs, and the others."""
        arrays, releases = self._arrays, self._releases()
        if not (roots or self._store):
            raise DeclinedError("nothing reads what it works out")
        made = [x.detail for x in arrays.nodes if x.operation == "call"]
        is_lone = len(made) == 1 and not self._store and FUNCTIONS[made[0].function].reducing
        if is_lone and made[0].options[0] is None:
            raise DeclinedError("a lone reduction of a whole array has nothing to be fused with")
        slots = chain([] if self._store else [RESULT], count(len(arrays.inputs) + 1))
        stores = [store(arrays.add(calls.operand(slot)), root) for root, slot in zip(roots, slots)]
        if self._store:
            stores.append(self._store[1])
        return calls.group(arrays.nodes, stores, releases)

    def _step(self, statement: ast.stmt) -> None:
        if self._store:
            raise DeclinedError("it goes on after a write to an existing array")
        before, nodes = dict(self._names), self._arrays.nodes
        self.statement(statement)
        new = islice(nodes, self.statement_ends[-1] if self.statement_ends else 0, None)
        if not (self._source.may_have_own_bits or calls.have_library_bits(new)):
            raise DeclinedError("it has a power or a reduction under another name")
        self._note_lifetimes(before)
        self.statement_ends.append(len(nodes))

    def run(self, unmade: Any) -> tuple[Variant, TracedGroup]:
        for statement in self._source.statements:
            self._step(statement)
        results, roots = self._results(unmade)
        traced = TracedGroup(self._graph(roots), self.statement_ends)
        arrays, constant = self._arrays, self.program.constant
        made = [*["_"] * bool(self._store), *map(name_of_new, roots)]
        operands = [self._store[0] if self._store else "None", *arrays.inputs]
        operands += ["None"] * (len(made) - 1)
        given = "".join(f"{code}, " for code in arrays.given)
        spelling = _Spelling()
        returned = self._item_of_outcome(results, spelling)
        variant = self.program.finish(
            f"held = {'[]' if self._store else 'None'}",
            f"made = {constant(launch).code}({constant(traced).code}, ({given}), "
            f"({', '.join(operands)},), held)",
            "if isinstance(made, str): return made",
            f"{', '.join(made)} = made",
            *spelling.lines,
            f"return {constant(after_launching).code}(held, {returned})"
            if self._store
            else f"return ({returned},)",
        )
        return variant, traced


def _arrays_in(value: Any) -> list[Array]:
    if isinstance(value, Items):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, Array) else []


class _Spelling:
    """The code of the results. What two names share is made once, so that they still share it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[int, str] = {}

    def of(self, value: Any) -> str:
        if isinstance(value, Host):
            return value.code
        if id(value) not in self._names:
            if isinstance(value, Items):
                code = "".join(f"{self.of(item)}, " for item in value).join(value.brackets)
            elif value.parent and value.code.startswith(f"{value.parent.code}."):
                # `.real` and `.T` may give the very object that they are read from.
                code = self.of(value.parent) + value.code.removeprefix(value.parent.code)
            else:
                code = value.code
            self._names[id(value)] = name = f"result{len(self._names)}"
            self.lines.append(f"{name} = {code}")
        return self._names[id(value)]


def trace(source: Source, values: Sequence[Any], unmade: Any) -> tuple[Variant, TracedGroup | None]:
    """The variant gives `unmade` in place of each result that nothing reads."""
    tracer = _Tracer(source, values)
    try:
        return tracer.run(unmade)
    except DeclinedError as declined:
        # If the fault is in no one statement, the first runs as written and the next starts anew.
        before = len(tracer.statement_ends) % len(source.statements)
        reason = Cut.after(before, str(declined)) if tracer.has_arrays else NO_ARRAYS
        return tracer.program.decline(reason), None
