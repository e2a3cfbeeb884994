"""Writes the code that turns a call's operands into its key, and into the values for its launch."""

from textwrap import indent
from typing import NamedTuple

from .backend import DESCRIBERS
from .driver import runtime
from .generated import Code

_MAX_UNROLLED = 8  # operands
# A plain array's alignment is left to its entry, since an untuned plan does not go by that.
_ONE_OPERAND = """\
if type(x{number}) is plain:
    description{number} = x{number}.shape, x{number}.strides, x{number}.dtype{device}
    bits |= (value{number} := x{number}.data.ptr)
elif x{number} is None:
    description{number} = value{number} = None
else:
    description{number}, value{number} = describers[type(x{number})](x{number})
"""


class Describing(NamedTuple):
    # From `prepare`, `options` and `operands`, it sets `key`; and `bits`, to those that any plain
    # array's address has set.
    code: Code
    values: str  # as a call's arguments


def _one_operand(number: int | str) -> str:
    device = f", x{number}.data.device_id" if runtime().device_count > 1 else ""
    return _ONE_OPERAND.format(number=number, device=device)


def describing(count: int) -> Describing:
    """For so many operands."""
    if count <= _MAX_UNROLLED:
        operands, descriptions, values = (
            ", ".join(f"{name}{number}" for number in range(count))
            for name in ("x", "description", "value")
        )
        text = f"{operands}, = operands\n" + "".join(map(_one_operand, range(count)))
    else:
        descriptions, values = "*descriptions", "*values"
        body = _one_operand("") + "descriptions.append(description)\nvalues.append(value)\n"
        text = "descriptions, values = [], []\nfor x in operands:\n" + indent(body, "    ")
    text = f"bits = 0\n{text}key = prepare, options, {descriptions}"
    return Describing(Code(text, {"plain": runtime().ndarray, "describers": DESCRIBERS}), values)
