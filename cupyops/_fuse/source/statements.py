"""Puts a call of a Site before each group, and keeps the group as written for when that declines.

    if <a or b may hold an array>:
        for y, in __cupyops__.sites["3f2a"].run(a, b):  # one item, or none
            break
        else:
            y = a * b + 1
    else:
        y = a * b + 1

The user's code always runs in the user's own frame. gates.py writes the tests and the calls, and
chains.py the form for several statements.
"""

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..protocol import RETURNED, GroupStep, Source
from ..reading import scopes
from ..reading.syntax import multiplies_matrices, names_bound
from ..reading.templates import Releaser, copied, filled, then_unbinding
from ..sites import Site
from . import chains, gates, groups
from .expressions import ExpressionRewriter
from .state import RewriteState


@dataclass
class GroupRewriter:
    _state: RewriteState
    _expressions: ExpressionRewriter
    _rewrite_statement: Callable[[ast.stmt], list[ast.stmt]]  # as one that is in no group

    def rewritten(self, statements: Sequence[ast.stmt], ending: str) -> ast.stmt:
        scope, as_written = self._state.scope, copied([*statements])
        before = len(scope.sites)
        live_after = scope.liveness.after if scope.liveness else None
        steps = groups.steps_of(statements, ending, scope.bound, live_after)
        first, *later = self._state.sources(statements, steps)
        site = self._state.add_site(first)
        # A guessed call may return an array, so no one test can speak for all of such a group.
        has_guess = any(step.is_guess for step in steps)
        test = self._state.test(site, of_all=not has_guess)
        own_test = test if has_guess else ""
        if later:
            fused = self._chain(statements, site, own_test, later)
        else:
            fused = self._alone(statements[0], site, own_test)
        if not (test := self._state.any_switch(before) if has_guess else test):
            return fused
        template = f"if {test}: $fused\nelse: $written"
        return filled(template, statements[0], fused=[fused], written=as_written)

    def _otherwise(self, statement: ast.stmt, step: GroupStep) -> list[ast.stmt]:
        """What runs if no site does it."""
        self._expressions.guessed = getattr(statement, "value", None)
        found = self._rewrite_statement(statement) if step.is_guess else [statement]
        self._state.bind(names_bound(statement))
        return found

    def _alone(self, statement: ast.stmt, site: Site, test: str) -> ast.stmt:
        (step,), returns = site.source.steps, isinstance(statement, ast.Return)
        last = filled(f"return {RETURNED}" if returns else "break", statement)
        is_seen = returns and self._state.scope.runs_code_after_returning
        done = chains.unbinding_unmade(step.unread, statement)
        done.append(then_unbinding([last], [RETURNED]) if is_seen else last)
        outcome = f"({gates.call_of(site)} if {test} else ())" if test else gates.call_of(site)
        loop = f"for ({''.join(f'{name}, ' for name in step.binds)}) in {outcome}"
        otherwise = self._otherwise(statement, step)
        return filled(f"{loop}: $done\nelse: $otherwise", statement, done=done, otherwise=otherwise)

    def _chain(
        self, statements: Sequence[ast.stmt], first: Site, test: str, later: Sequence[Source]
    ) -> ast.stmt:
        """If the `first` site has a test of its own, so has each."""
        state, steps = self._state, first.source.steps
        unread = {name for step in steps for name in step.unread}
        is_hopeless = multiplies_matrices(statements[0])
        links = [] if is_hopeless else [chains.attempt(first, test, statements[0])]
        for number, (statement, step, source) in enumerate(zip(statements, steps, [None, *later])):
            if source and groups.does_work(statement, state.scope.numbers):
                site = state.add_site(source if test else source._replace(has_switch=False), first)
                links.append(chains.attempt(site, test and state.test(site, False), statement))
            may_keep_parts = step.is_guess and not scopes.lists_variables(statement)
            if may_keep_parts and groups.can_resume(statement, state.steady, state.scope.numbers):
                otherwise = [self._resuming(statements[number:], first, number, unread)]
            else:
                otherwise = self._otherwise(statement, step)
            links.append(chains.link(statement, step.binds, unread, otherwise))
        return chains.chain(links, statements[0])

    def _resuming(
        self, statements: Sequence[ast.stmt], first: Site, number: int, unread: Collection[str]
    ) -> ast.stmt:
        """Python makes the first statement's calls, and the rest of it then begins a group."""
        scope, (step, *steps) = self._state.scope, first.source.steps[number:]
        statement: Any = statements[0]
        rest, called = groups.split(statement.value, self._state.steady, scope.numbers, 0)
        with self._state.inside(replace(scope, parts=(parts := [*called]))):
            visit = self._expressions.visit
            body = [filled(f"{x} = $own", statement, own=visit(called[x])) for x in called]
        remainder = copied(statement, {statement.value: rest})
        own_steps = [step._replace(is_guess=False), *steps]
        source = self._state.sources([remainder, *statements[1:]], own_steps)[0]
        site = self._state.add_site(source._replace(first_step=number), first)
        body.append(chains.attempt(site, self._state.test(site, False), statement))
        body.append(chains.link(statement, step.binds, unread, [Releaser().visit(remainder)]))
        self._state.bind(names_bound(statement))
        return then_unbinding(body, parts)
