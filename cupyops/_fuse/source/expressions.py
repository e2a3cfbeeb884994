"""Gives sites to the work within an expression whose statement is in no group.

A call under any name may turn out to be a ufunc, so a group takes it on a *guess*. If that is
wrong, Python makes the call, and the work on either side of it has sites of its own.
"""

import ast
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from ..protocol import RETURNED, GroupStep
from ..reading import scopes
from ..reading.syntax import first_opaque, is_operation, names_in, operations
from ..reading.templates import Releaser, copied, filled
from ..reading.trees import walk
from ..reading.words import described_as_a_use
from ..sites import Site
from . import gates, groups
from .state import RewriteState


class ExpressionRewriter(ast.NodeTransformer):
    def __init__(
        self, state: RewriteState, rewrite_lambda: Callable[[ast.Lambda, Collection[str]], None]
    ) -> None:
        self._state, self._rewrite_lambda = state, rewrite_lambda
        self.guessed: ast.AST | None = None  # an expression that has had its guess
        self._use: ast.AST = ast.Pass()  # what takes this expression's value

    def _used_by(self, use: ast.AST, rewrite: Callable[[Any], Any], node: ast.AST) -> Any:
        outer, self._use = self._use, use
        rewritten = rewrite(node)
        self._use = outer
        return rewritten

    def generic_visit(self, node: ast.AST) -> Any:
        scope = self._state.scope
        obstacle = isinstance(node, ast.expr) and first_opaque(node, scope.bound)
        if not (obstacle and any(is_operation(x, scope.numbers) for x in walk(node)[1:])):
            return super().generic_visit(node)
        # A copy, since the report needs it as it was written.
        return self._used_by(copied(obstacle), super().generic_visit, node)

    def with_parts(self, node: ast.expr, use: ast.AST) -> tuple[ast.expr, list[str]]:
        """A whole expression, rewritten; and the variables that it now binds."""
        parts = list[str]()
        scope = replace(self._state.scope, parts=None if scopes.lists_variables(node) else parts)
        with self._state.inside(scope):
            return self._used_by(use, self.visit, node), parts

    def visit(self, node: ast.AST) -> Any:
        scope, shared = self._state.scope, self._state.shared
        if scope.is_class or type(node).__name__ in ("JoinedStr", "TemplateStr"):
            return node
        if isinstance(node, ast.Lambda):
            self._rewrite_lambda(node, scope.enclosing)
            return node
        if isinstance(node, scopes.COMPREHENSIONS):
            return self._comprehension(node)
        if isinstance(node, ast.Subscript):
            node.value = self.visit(node.value)
            return node
        may_guess = not self._state.is_late and node is not self.guessed
        if may_guess and groups.is_worth_a_guess(node, scope.bound, scope.numbers, shared):
            return self._guess(node)
        if not (isinstance(node, ast.expr) and is_operation(node, scope.numbers)):
            return self.generic_visit(node)
        if not first_opaque(node, scope.bound):
            return self._expression(node)
        if scope.parts is None:
            return self.generic_visit(node)
        walrus = {x.target.id for x in walk(node) if isinstance(x, ast.NamedExpr)}
        steady = self._state.steady - walrus
        rest, first = groups.split(node, steady, scope.numbers, len(scope.parts))
        work = [*operations(rest, scope.numbers)]
        if not work[1:] and not isinstance(getattr(node, "op", node), ast.Pow | ast.Call):
            return self.generic_visit(node)
        scope.parts.extend(first)
        return self._in_two_steps(node, first, rest)

    def _in_two_steps(self, node: ast.expr, first: dict[str, ast.expr], rest: ast.expr) -> ast.expr:
        """Python works out the `first` parts, and keeps them in variables for the `rest`."""
        before = len(self._state.scope.sites)
        as_written = copied(node)  # before its parts are rewritten
        body = self._expression(rest)
        use = first_opaque(as_written, self._state.scope.bound) or as_written
        given = {
            f"part{i}": self._used_by(use, self.visit, x) for i, x in enumerate(first.values())
        }
        keeping = "".join(f"({name} := ${hole}), " for name, hole in zip(first, given))
        dropping = "".join(f"{name} := None, " for name in first)
        template = f"({keeping}) and ($body, {dropping})[0]"
        if test := self._state.any_switch(before):
            template += f" if {test} else $written"
        return filled(template, node, body=body, written=as_written, **given).value

    def _site_of(self, node: ast.expr, is_guess: bool = False) -> tuple[Site, str]:
        """With the text of its test."""
        step = GroupStep([RETURNED], (), described_as_a_use(self._use), is_guess)
        (source,) = self._state.sources([ast.copy_location(ast.Return(node), node)], [step])
        site = self._state.add_site(source._replace(may_write=False))
        return site, self._state.test(site)

    def _guess(self, node: Any) -> ast.expr:
        before, as_written = len(self._state.scope.sites), copied(node)
        site, test = self._site_of(node, is_guess=True)
        self.guessed = node
        template = f"(({gates.call_of(site)} if {test} else ()) or (($otherwise,),))[0][0]"
        otherwise = self.visit(node)
        if test := self._state.any_switch(before):
            template += f" if {test} else $written"
        return filled(template, node, otherwise=otherwise, written=as_written).value

    def _expression(self, node: ast.expr) -> ast.expr:
        site, test = self._site_of(node)
        template = f"({gates.call_of(site)} or (($one,),))[0][0] if {test} else $other"
        own = Releaser().visit(node)
        return filled(template, node, one=own, other=copied(own)).value

    def _comprehension(self, node: Any) -> ast.expr:
        scope = self._state.scope
        own = {name for part in node.generators for name in names_in(part.target)}
        # A generator runs later, and anything in one may rebind a name of ours.
        bound = scope.bound - {x.target.id for x in walk(node) if isinstance(x, ast.NamedExpr)}
        # Its parts would be the enclosing function's variables, which two generators would share.
        parts = None if isinstance(node, ast.GeneratorExp) else scope.parts
        inner, as_written = replace(scope, bound=bound | own, parts=parts), copied(node)
        with self._state.inside(inner):
            for name in ("elt", "value"):
                if element := getattr(node, name, None):  # {**d for d in ds} has no value
                    setattr(node, name, self._used_by(as_written, self.visit, element))
        return node
