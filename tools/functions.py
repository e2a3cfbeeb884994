"""Rewrite the manual's list of functions from the table: python -m tools.functions"""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from cupyops._graph.table import FUNCTIONS, OPERATORS, Function

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
_INTRODUCTION = """# The functions that are taken

[`accelerate()`](accelerate.md) takes every ufunc and operator, and so whatever CuPy makes of those,
such as `where`, `clip`, `astype` and `copy`. It also takes the functions that are marked below.
[`fuse`](fuse.md) reads the spellings in the last column, from CuPy or from NumPy. A leading dot
marks a method.

| Function | Has a hook | Fuses as |
|---|---|---|
"""


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def _line(row: Function) -> str:
    return f"| {row.name} | {'yes' if row.hooks else ''} | {_listed(row.spellings)} |\n"


def text() -> str:
    rows = [row for row in FUNCTIONS.values() if row.hooks or row.spellings]
    ufuncs = [name for row in rows if row.rule == "ufunc" for name in row.spellings]
    operators = _listed(row.symbol for row in OPERATORS)
    ending = (
        f"`fuse` also reads the operators {operators}, and any ufunc that has other work beside "
        f"it. These ufuncs need no other: {_listed(sorted(ufuncs))}."
    )
    table = "".join(_line(row) for row in rows if row.rule != "ufunc")
    return f"{_INTRODUCTION}{table}\n{textwrap.fill(ending, 100)}\n"


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
