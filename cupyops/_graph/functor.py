"""An expression, with what a kernel may assume of its inputs."""

import zlib
from functools import lru_cache
from typing import NamedTuple

from .expression import Expression
from .operations import Cost

_NAMED_OPERATIONS = 3
_UNNAMED = "convert", "convert_as_cupy", "seal"
_TABULATED_INSTRUCTIONS = 30  # more than the memory leaves time for, at a byte an element


class Functor(NamedTuple):
    expression: Expression
    uniform: tuple[bool, ...]  # whether each input is the same throughout the launch
    repeated: tuple[bool, ...]  # or at least throughout a vector
    cost: Cost
    tabulated_input: int  # a byte, if the result is a costly function of that alone; or -1
    name: str  # in C++, and so in a profile


@lru_cache(maxsize=1024)
def functor_of(
    expression: Expression, uniform: tuple[bool, ...], repeated: tuple[bool, ...] = ()
) -> Functor:
    repeated = tuple(map(max, uniform, repeated)) if repeated else uniform
    cost, varying = expression.cost(uniform), [i for i, same in enumerate(uniform) if not same]
    of_a_byte = len(varying) == 1 and expression.inputs[varying[0]].itemsize == 1
    costly = cost.tables or cost.instructions >= _TABULATED_INSTRUCTIONS
    tabulated = varying[0] if costly and of_a_byte and len(expression.outputs) == 1 else -1
    named = dict.fromkeys(n.operation for n in expression.nodes if n.operation not in _UNNAMED)
    stem = "_".join([*named][:_NAMED_OPERATIONS]) or ("convert" if expression.nodes else "copy")
    nodes = [(name, dtype.name, arguments) for name, dtype, arguments in expression.nodes]
    facts = len(expression.inputs), nodes, expression.outputs, uniform, repeated, tabulated
    name = f"{stem}_{zlib.crc32(repr(facts).encode()):08x}"
    return Functor(expression, uniform, repeated, cost, tabulated, name)
