"""Writes a loop so that a site may run its turns, some at a time.

    rest = range(n)
    while True:
        now, rest, made = rest, None, ()
        for now, rest, made in <the site>:  # one item, or none
            break
        if made:
            if made[0] is not __cupyops__: i = made[0]
            made = ()
        for i in now:
            <the body, with the sites of its groups>
        if rest is None: break

The site gives the turns that are to run as written `now`, and the `rest` that it is to be asked
about again. As in a chain, an interrupt finds all of the turns that it ran done, or none.
"""

import ast
from collections.abc import Collection

from ..protocol import NAME, TURNS, GroupStep, LoopFacts, Source
from ..reading import loops, scopes
from ..reading.syntax import is_number, may_have_own_bits
from ..reading.templates import copied, filled, unbinding
from ..reading.trees import walk
from ..sites import Site
from . import chains, gates

# Python compiles 20 blocks in one another, and a loop that has a site takes three.
MAX_BLOCKS = 15


def may_have_arrays(node: ast.For, numbers: Collection[str]) -> bool:
    values = [getattr(x, "value", None) for x in loops.statements_within(node)]
    targets = (x for x in walk(node) if isinstance(x, ast.Subscript) and type(x.ctx) is ast.Store)
    updates = (x.target for x in walk(node) if isinstance(x, ast.AugAssign))
    return any(targets) or not all(is_number(x, numbers) for x in (*filter(None, values), *updates))


def source_of(
    file: str,
    node: ast.For,
    numbers: Collection[str],
    liveness: scopes.Liveness | None,
    is_in_a_loop: bool,
) -> Source:
    """With no `liveness`, every name may be read again, and from anywhere."""
    statements, binds = loops.statements_within(node), sorted(scopes.assigned_names([node]))
    live = [liveness.after[x] if liveness else binds for x in statements]
    steps = [GroupStep(unread=[name for name in binds if name not in own]) for own in live]
    has_calls = bool(loops.other_calls(node))
    simple = (x for x in statements if not isinstance(x, ast.For | ast.If))
    has_own_bits = has_calls or any(may_have_own_bits(x, numbers) for x in simple)
    shared = [name for name in binds if not liveness or name in liveness.always]
    return Source(
        file,
        [copied(node)],
        steps,
        loops.inputs_of(node),
        may_have_own_bits=has_own_bits,
        has_switch=is_in_a_loop and not has_own_bits,
        loop=LoopFacts(binds, shared, has_calls, loops.height_of(node) > 1),
    )


def with_site(node: ast.For, site: Site, test: str, depth: int) -> ast.stmt:
    """`depth` blocks lie round it."""
    assert site.source.loop
    now, rest, made = (f"{TURNS}{depth}_{word}__" for word in ("now", "rest", "made"))
    taking = f"for {now}, {rest}, {made} in {gates.call_of(site, now)}: break"
    attempt = filled(f"if {test}:\n {taking}", node)
    # As written, an input with no value raises later, if at all.
    attempt = filled(f"try: $attempt\nexcept {NAME}.NameError: pass", node, attempt=attempt)
    lines = [
        "try:",
        f" {rest} = $turns",
        " while True:",
        f"  {now}, {rest}, {made} = {rest}, None, ()",
        "  $attempt",
        f"  if {made}:",
        *(
            f"   if {made}[{number}] is not {NAME}: {name} = {made}[{number}]"
            for number, name in enumerate(site.source.loop.binds)
        ),
        f"   {made} = ()",
        "  $loop",
        f"  if {rest} is None: break",
        "finally: $clean_up",
    ]
    turns, node.iter = node.iter, ast.copy_location(ast.Name(now, ast.Load()), node.iter)
    clean_up = chains.on_no_line(unbinding([now, rest, made], node))
    return filled(
        "\n".join(lines), node, turns=turns, attempt=attempt, loop=node, clean_up=clean_up
    )
