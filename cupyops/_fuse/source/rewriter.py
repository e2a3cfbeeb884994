"""Walks a module's or a function's blocks, and keeps track of which names have values.

It hands each group that it finds to statements.py, each loop to loops.py, and what is left of any
other statement to expressions.py.
"""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import CodeType
from typing import Any

from ..protocol import Source
from ..reading import scopes, written
from ..reading.loops import height_of, obstacle_in
from ..reading.syntax import MAX_DEPTH, is_too_deep, names_bound, names_in
from ..reading.templates import filled, then_unbinding, unbinding
from . import gates, groups, loops
from .expressions import ExpressionRewriter
from .state import LexicalScope, RewriteState
from .statements import GroupRewriter

TOO_DEEP = f"it is nested over {MAX_DEPTH} deep"
TOO_LATE_FOR_A_LOOP = "its large package was fused only after it had begun to run"
# Such a decorator hands its function to another compiler.
_COMPILERS = re.compile(r"jit|compile|script|vectorize|stencil|kernel|cfunc|(cp|cupy)\.fuse")
_LOOPS = ast.For, ast.AsyncFor, ast.While


class Rewriter:
    def __init__(self, state: RewriteState, codes: Mapping[scopes.Function, CodeType]) -> None:
        """`codes` are those of the functions as written."""
        self._state, self._codes = state, codes
        self._expressions = ExpressionRewriter(state, self.function)
        self._groups = GroupRewriter(state, self._expressions, self._statement)
        self._shown: ast.stmt | None = None  # a cell's last statement
        self.sites = state.sites

    @classmethod
    def of(cls, tree: ast.Module, code: CodeType, is_late: bool = False) -> "Rewriter":
        """For a tree that compiles to that code."""
        state = RewriteState(code.co_filename, scopes.shared_names(tree), is_late)
        return cls(state, written.codes_of(tree, code))

    def module(self, tree: ast.Module, defined: Collection[str], is_cell: bool = False) -> None:
        """`defined` have values before it runs."""
        deleted = scopes.deleted_names(tree.body)
        known = {*defined, *scopes.assigned_names(tree.body), *self._state.shared}
        numbers = scopes.number_names(tree.body) - {*defined, *self._state.shared}
        self._state.scope = LexicalScope({*defined} - deleted, known - deleted, deleted, numbers)
        self._shown = tree.body[-1] if is_cell and tree.body else None
        tree.body = self._block(tree.body)

    def function(
        self, node: scopes.Function, enclosing: Collection[str], is_given_to_fuse: bool = False
    ) -> None:
        if not (code := self._codes.get(node)):
            return
        body = node.body if isinstance(node.body, list) else [node.body]
        given, deleted = scopes.parameters(node), scopes.deleted_names(body)
        own = scopes.assigned_names(body)
        declared = own & scopes.shared_names(node)
        bound = ({*enclosing} - (own - declared) | given) - deleted
        numbers = scopes.number_names(body) - given - self._state.shared
        scope = LexicalScope(bound, ({*enclosing} | own | given) - deleted, deleted, numbers)
        with self._state.inside(scope):
            if isinstance(node, ast.Lambda):
                scope.lambdas_code = None if is_given_to_fuse else code  # fuse pickles the original
                new, _ = self._expressions.with_parts(node.body, node)  # they end with its frame
                node.body = ast.copy_location(new, node.body)
                return
            scope.liveness = scopes.Liveness(node)
            scope.runs_code_after_returning = scopes.runs_code_after_returning(node)
            start = int(ast.get_docstring(node) is not None)
            as_written, node.body = node.body[start:], self._block(node.body)
            if scope.sites:
                node.body.insert(start, gates.prologue(code, as_written))

    def _block(self, block: Sequence[ast.stmt]) -> list[ast.stmt]:
        scope, found = self._state.scope, list[ast.stmt]()
        while block:
            count, ending, is_group = groups.leading_group(
                block, scope.bound, scope.numbers, self._state.shared, self._state.is_late
            )
            is_shown = self._shown in block[:count] and isinstance(self._shown, ast.Expr)
            count -= is_shown and count > 1
            if is_group and not (scope.is_class or (is_shown and block[0] is self._shown)):
                found.append(self._groups.rewritten(block[:count], ending))
            else:
                for statement in block[:count]:
                    found += self._statement(statement)
                    self._state.bind(names_bound(statement))
            block = block[count:]
        return found

    def _arm(self, block: list[ast.stmt], given: Collection[str] = ()) -> set[str]:
        """Rewrites a block that may not run, and returns the names that are bound at its end."""
        before = self._state.scope.bound
        self._state.bind(given)
        self._state.scope.blocks += 1
        block[:] = self._block(block)
        self._state.scope.blocks -= 1
        after, self._state.scope.bound = self._state.scope.bound, before
        return after

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        """A site in a loop that finds no GPU array turns off, until the outer loop starts again."""
        scope, own = self._state.scope, list[str]()
        if is_too_deep(node):
            return [node] if scope.is_class else [self._count_refusal(node), node]
        is_outermost = scope.switches is None and scopes.is_loop(node)
        scope.switches = own if is_outermost else scope.switches
        node = self._loop(node, is_outermost) if isinstance(node, _LOOPS) else self._within(node)
        if is_outermost:
            scope.switches = None
        return [*(filled(f"{switch} = True", node) for switch in own), node]

    def _why_no_site(self, loop: ast.stmt) -> str:
        if obstacle := obstacle_in([loop]):
            return f"it has {obstacle}"
        if self._state.scope.blocks + 3 * height_of(loop) > loops.MAX_BLOCKS:
            return "its loops are nested too deeply"
        return TOO_LATE_FOR_A_LOOP if self._state.is_late else ""

    def _loop(self, node: Any, is_outermost: bool) -> ast.stmt:
        scope, site = self._state.scope, None
        blocks, left, reason = scope.blocks, scope.loops_left, self._why_no_site(node)
        if reason:
            scope.loops_left += ((node.lineno, node.end_lineno, reason),)
        elif not scope.is_class and loops.may_have_arrays(node, scope.numbers):
            source = loops.source_of(
                self._state.file, node, scope.numbers, scope.liveness, not is_outermost
            )
            site = self._state.add_site(source._replace(loops_left=left))
            test = self._state.test(site)
            scope.blocks += 2
        node = self._within(node)
        scope.blocks, scope.loops_left = blocks, left
        return loops.with_site(node, site, test, blocks) if site else node

    def _count_refusal(self, node: ast.stmt) -> ast.stmt:
        """So that the report names the statement."""
        nothing = ast.copy_location(ast.Pass(), node)
        site = self._state.add_site(Source(self._state.file, [nothing], refusal=TOO_DEEP))
        return filled(f"if {gates.call_of(site)}: pass", node)

    def _within(self, node: ast.stmt) -> ast.stmt:
        scope, parts = self._state.scope, list[str]()
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                names = (ast.unparse(getattr(x, "func", x)) for x in node.decorator_list)
                if not any(map(_COMPILERS.search, names)):
                    self.function(node, scope.enclosing)
            case ast.ClassDef():
                with self._state.inside(replace(scope, is_class=True, switches=None)):
                    self._arm(node.body)
            case ast.If():
                node.test, parts = self._expressions.with_parts(node.test, node)
                scope.bound = self._arm(node.body) & self._arm(node.orelse)
                node.body[:0], node.orelse[:0] = unbinding(parts, node), unbinding(parts, node)
            case ast.For() | ast.AsyncFor() | ast.While():
                if isinstance(node, ast.While):
                    node.test, parts = self._expressions.with_parts(node.test, node)
                self._arm(node.body, names_in(getattr(node, "target", None)))
                self._arm(node.orelse)
                node.body[:0], node.orelse[:0] = unbinding(parts, node), unbinding(parts, node)
            case ast.With() | ast.AsyncWith():
                self._state.bind([name for x in node.items for name in names_in(x.optional_vars)])
                after = self._arm(node.body)
                # Only these managers are known not to swallow an exception.
                managers = " ".join(ast.unparse(x.context_expr) for x in node.items)
                if len(node.items) == 1 and re.search(r"Device|Stream|stream|accelerate", managers):
                    scope.bound = after
            case ast.Try() | ast.TryStar():
                for block in (node.body, node.orelse, node.finalbody):
                    self._arm(block)
                for handler in node.handlers:
                    self._arm(handler.body)
            case ast.Match():
                for case in node.cases:
                    self._arm(case.body)
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign() | ast.Return() | ast.Expr():
                if node.value:
                    node.value, parts = self._expressions.with_parts(node.value, node)
                if parts and not (node is self._shown and isinstance(node, ast.Expr)):
                    return then_unbinding([node], parts)
        return node
