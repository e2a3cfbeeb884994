"""The text by which rewritten code reaches its site, and avoids it where there is no array."""

import ast
from collections.abc import Sequence
from types import CodeType

from ..protocol import NAME
from ..reading.syntax import reads_attributes
from ..reading.templates import filled
from ..reading.written import carried
from ..sites import Site


def _importing(written: CodeType) -> str:
    """It also gives the rewritten code a constant that holds the code as written."""
    constant = repr(carried(written)).replace("$", r"\x24")  # which would be a template's hole
    return f"(__import__({Site.__module__!r}), {constant})"


def prologue(written: CodeType, body: Sequence[ast.stmt]) -> ast.stmt:
    """For a function that has been pickled, and loaded where nothing has been fused."""
    first = next(x for x in body if not isinstance(x, ast.Global | ast.Nonlocal))
    return filled(f"try: {NAME}\nexcept: {_importing(written)}", first)


def call_of(site: Site, *first: str) -> str:
    return f"{NAME}.sites[{site.key!r}].run({', '.join([*first, *site.source.inputs])})"


def switch_of(site: Site) -> str:
    return f"{NAME}.{site.switch}"


def _calls_functions(site: Site) -> bool:
    return bool(site.source.loop and site.source.loop.has_calls)


def test_of(site: Site, tested: Sequence[ast.stmt], names: Sequence[str], in_loop: bool) -> str:
    """`names` are the inputs of the `tested` statements that may hold arrays."""
    # Unlike a look in a set of types, this runs none of a class's or a metaclass's own code.
    tests = [f"not {NAME}.issubclass({NAME}.type({name}), {NAME}.plain)" for name in names]
    if in_loop and not site.source.has_switch:  # it runs in every turn, and this is quicker
        floats = (f"{NAME}.type({name}) is not {NAME}.float" for name in names)
        tests = [f"{first} and {test}" for first, test in zip(floats, tests)]
    may_have_arrays = " or ".join(tests or ["False"])
    # A module may hold arrays, and a function that a loop calls may have its own.
    if (in_loop and any(map(reads_attributes, tested))) or _calls_functions(site):
        may_have_arrays = "True"
    if not site.source.has_switch:
        return may_have_arrays
    return f"{switch_of(site)} and ({may_have_arrays} or {NAME}.sites[{site.key!r}].turn_off())"


def test_in_lambda(names: Sequence[str], written: CodeType) -> str:
    """A lambda can have no prologue, so it imports the sites whenever it meets a CuPy array."""
    tests = [f"{name}.__class__.__module__ == 'cupy'" for name in names]
    return f"({' or '.join(tests)}) and {_importing(written)}" if tests else "False"
