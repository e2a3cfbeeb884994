"""Writes an expression as the struct that the kernels take, with a line for each node."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core.dtypes import cpp_type
from .expression import Expression
from .primitives import Cost, primitive_of

_MEMBERS = """{{
  static constexpr int outputs = {outputs}, inputs = {inputs}, tabulated_input = {tabulated};
  static constexpr bool cheap = {cheap};
  static INLINE void prepare() {{ {prepare} }}
  template <{types}>
  static INLINE auto apply({parameters}) {{
    {body}
    return tuple_of({results});
  }}
}};
"""
_NAMED_OPERATIONS = 3
_UNNAMED = "convert", "convert_as_cupy", "seal", "item", "advance", "from_piece", "side_by_side"
_TABULATED_INSTRUCTIONS = 30  # more than the memory leaves time for, at a byte an element


class Functor(NamedTuple):
    expression: Expression
    uniform: tuple[bool, ...]  # whether each input is the same throughout the launch
    cost: Cost
    tabulated_input: int  # a byte, if the result is a costly function of that alone; or -1
    name: str  # in C++, and so in a profile
    source: str


def _members(
    expression: Expression,
    uniform: Sequence[bool],
    repeated: Sequence[bool],
    cost: Cost,
    tabulated: int,
) -> str:
    names = {leaf: f"in{leaf.detail}" for leaf in expression.inputs}
    parameters = [f"{name.title()} {name}" for name in names.values()]
    flags = {"uniform": expression.spread(uniform), "repeated": expression.spread(repeated)}
    body, prepare = list[str](), dict[str, None]()
    for node in expression.nodes:
        row, names[node] = primitive_of(node), f"v{len(body)}"
        cpp = cpp_type(node.detail) if isinstance(node.detail, np.dtype) else node.detail
        spelt = {key: [str(own[x]).lower() for x in node.arguments] for key, own in flags.items()}
        call = row.cpp.format(*map(names.get, node.arguments), T=cpp, **spelt)
        body.append(f"const auto {names[node]} = {call};")
        if row.prepare:
            prepare[f"{row.prepare.format(T=cpp)};"] = None
    return _MEMBERS.format(
        outputs=len(expression.outputs),
        inputs=len(expression.inputs),
        tabulated=tabulated,
        cheap=str(cost.cheap).lower(),
        prepare=" ".join(prepare),
        types=", ".join(f"class In{leaf.detail}" for leaf in expression.inputs),
        parameters=", ".join(parameters),
        body="\n    ".join(body),
        results=", ".join(names[output] for output in expression.outputs),
    )


@lru_cache(maxsize=1024)
def functor_of(
    expression: Expression, uniform: tuple[bool, ...], repeated: tuple[bool, ...] = ()
) -> Functor:
    """An input is `repeated` if it is the same at least throughout a vector."""
    repeated = tuple(map(max, uniform, repeated)) if repeated else uniform
    cost, varying = expression.cost(uniform), [i for i, same in enumerate(uniform) if not same]
    of_a_byte = len(varying) == 1 and expression.inputs[varying[0]].dtype.itemsize == 1
    costly = cost.tables or cost.instructions >= _TABULATED_INSTRUCTIONS
    tabulated = varying[0] if costly and of_a_byte and len(expression.outputs) == 1 else -1
    names = [x.detail.name if x.operation == "borrowed" else x.operation for x in expression.nodes]
    named = [*dict.fromkeys(name for name in names if name not in _UNNAMED)]
    stem = "_".join(named[:_NAMED_OPERATIONS]) or ("convert" if names else "copy")
    members = _members(expression, uniform, repeated, cost, tabulated)
    name = f"{stem}_{zlib.crc32(members.encode()):08x}"
    headers = dict.fromkeys(primitive_of(node).header for node in expression.nodes)
    includes = "".join(f'#include "{header}"\n' for header in headers)
    return Functor(expression, uniform, cost, tabulated, name, f"{includes}struct {name} {members}")
