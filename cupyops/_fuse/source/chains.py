"""Writes a group of several statements as a chain, so that one that cannot be fused only cuts it.

Each statement has a site, which fuses as many as it can from there on. It gives the number of the
next statement that is to try, and the values of those that it has done. Each statement's values end
with the next one's, so they are let go as they are bound:

    next_step, made = 0, ()
    for next_step, made in <the site of both>:  # one item, or none
        break
    if made: y, made = made
    else: y = a * b
    if next_step <= 1:
        for next_step, made in <the site of the second>:
            break
    if made: z, made = made
    else: z = y + 1

From a site's return to its last binding there is no call and no jump back, where Python would run a
signal handler. So an interrupt finds all of those statements done, or none.
"""

import ast
from collections.abc import Collection, Sequence

from ..protocol import MADE, NAME, NEXT_STEP
from ..reading.templates import filled, unbinding
from ..reading.trees import walk
from ..sites import Site
from . import gates


def attempt(site: Site, test: str, place: ast.stmt) -> ast.stmt:
    """The `test` may be empty."""
    step = site.source.first_step
    tests = [f"{NEXT_STEP} <= {step}"] * bool(step) + [f"({test})"] * bool(test)
    loop = f"for {NEXT_STEP}, {MADE} in {gates.call_of(site)}: break"
    return filled(f"if {' and '.join(tests)}:\n {loop}" if tests else loop, place)


def unbinding_unmade(names: Collection[str], place: ast.stmt) -> list[ast.stmt]:
    """A variable is given the switchboard in place of a new array that was never made."""
    return [filled(f"if {name} is {NAME}: del {name}", place) for name in names]


def link(
    place: ast.stmt, binds: Sequence[str], unread: Collection[str], otherwise: list[ast.stmt]
) -> ast.stmt:
    """In place of a statement. Some of the names that it `binds` may be `unread`."""
    if isinstance(place, ast.Return):
        done = [filled(f"return {MADE}[0]", place)]
    else:
        done = [filled(f"{''.join(f'{name}, ' for name in binds)}{MADE}, = {MADE}", place)]
        done += unbinding_unmade([name for name in binds if name in unread], place)
    return filled(f"if {MADE}: $done\nelse: $otherwise", place, done=done, otherwise=otherwise)


def on_no_line(clean_up: list[ast.stmt]) -> list[ast.stmt]:
    """For statements that may follow any of the lines, and so belong to none."""
    for node in walk(*clean_up):
        node.lineno = node.end_lineno = node.col_offset = node.end_col_offset = -1  # type: ignore[attr-defined]
    return clean_up


def chain(links: list[ast.stmt], place: ast.stmt) -> ast.stmt:
    clean_up = on_no_line(unbinding([NEXT_STEP, MADE], place))
    body = [filled(f"{NEXT_STEP}, {MADE} = 0, ()", place), *links]
    return filled("try: $body\nfinally: $clean_up", place, body=body, clean_up=clean_up)
