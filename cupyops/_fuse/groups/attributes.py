"""Which attributes can be read with none of the program's own code that matters being run."""

import dis
import inspect
from collections import namedtuple
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .program import Host, Program

FACTS = "shape", "size", "ndim", "dtype"
_FIELDS = MemberDescriptorType, type(namedtuple("Pair", "first").first)  # type: ignore[attr-defined]
_PLAIN_LOOKUPS: tuple[Any, ...] = (
    object.__getattribute__,
    SimpleNamespace.__getattribute__,
    tuple.__getattribute__,
)
_PLAIN_SETTERS: tuple[Any, ...] = object.__setattr__, SimpleNamespace.__setattr__
# The beginnings of the names of the instructions that only move values about, test them or jump on.
_HARMLESS = (
    *("RESUME", "NOP", "NOT_TAKEN", "PUSH_NULL", "PRECALL", "COPY_FREE_VARS", "RETURN_"),
    *("LOAD_FAST", "LOAD_CONST", "COMPARE_OP", "POP_JUMP_", "JUMP_FORWARD"),
)


def inherited(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def _is_field(kind: type, name: str) -> bool:
    found = inherited(kind, name)
    is_data = isinstance(found, _FIELDS) or not hasattr(type(found), "__get__")
    return is_data and kind.__getattribute__ in _PLAIN_LOOKUPS


def is_plain(owner: Any, name: str) -> bool:
    kind = type(owner)
    if kind is ModuleType:
        return name in vars(owner)
    if kind is type:
        return not hasattr(type(inspect.getattr_static(owner, name)), "__get__")
    if kind is np.ndarray:
        return name in FACTS
    return _is_field(kind, name) and not hasattr(kind, "__getattr__")


def can_be_set(owner: Any, name: str) -> bool:
    kind = type(owner)
    is_set_plainly = kind.__setattr__ in _PLAIN_SETTERS
    has_room = name in getattr(owner, "__dict__", ()) if is_plain(owner, name) else False
    is_a_slot = type(inherited(kind, name)) is MemberDescriptorType and hasattr(kind, "__slots__")
    return is_set_plainly and (has_room or (is_a_slot and is_plain(owner, name)))


def is_method(owner: Any, name: str) -> bool:
    """Whether its class has it in a form that binds, and is asked for it in the usual way."""
    found = inherited(type(owner), name)
    return hasattr(type(found), "__get__") and type(owner).__getattribute__ in _PLAIN_LOOKUPS


def _what_it_forwards_to(method: Any) -> list[tuple[str, str]]:
    """Each instruction that loads a module, with its name, if all else is a call of `getattr`."""
    if type(method) is not FunctionType or "getattr" in method.__globals__:
        return []
    loads, calls = [], 0
    for instruction in dis.get_instructions(method):
        operation, name = instruction.opname, instruction.argval
        if operation == "LOAD_GLOBAL" and name == "getattr":
            calls += 1
        elif operation == "CALL":
            calls -= 1
        elif operation in ("LOAD_GLOBAL", "LOAD_ATTR"):
            loads.append((operation, name))
        elif not operation.startswith(_HARMLESS):
            return []
    return [] if calls else loads


def is_forwarded(program: Program, proxy: Host, name: str) -> bool:
    """Whether its `__getattr__` only passes the name on to a module. It adds guards for that."""
    kind = type(proxy.value)
    is_module = kind is ModuleType
    method = vars(proxy.value).get("__getattr__") if is_module else inherited(kind, "__getattr__")
    if not (loads := _what_it_forwards_to(method)) or not (is_module or _is_field(kind, name)):
        return False
    holder = proxy.code if is_module else f"type({proxy.code})"
    own = program.compute(f"{holder}.__getattr__")
    program.identical(own)
    for operation, attribute in dict.fromkeys(loads):
        if operation == "LOAD_GLOBAL":
            module = program.compute(f"{own.code}.__globals__.get({attribute!r})")
        elif not is_module and _is_field(kind, attribute):
            module = program.compute(f"object.__getattribute__({proxy.code}, {attribute!r})")
        else:
            return False
        if type(program.typed(module).value) is not ModuleType:
            return False
        if not program.equal(program.compute(f"{name!r} in {module.code}.__dict__")):
            return False
    return True
