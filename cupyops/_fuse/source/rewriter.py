"""Puts a call of a Site before each group, and keeps the group as written for when that declines.

    if __cupyops__.on7:
        for y, z in __cupyops__.run7(a, b):  # one item, or none
            break
        else:
            y = a * b; z = y + 1
    else:
        y = a * b; z = y + 1

The loop binds the results with no variable of ours.
"""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from ..sites import NAME, RETURNED, Site
from . import groups, scopes
from .syntax import (
    first_opaque,
    is_operation,
    names_bound,
    names_in,
    names_read,
    operations,
    reads_attributes,
)
from .templates import Releaser, filled

TOO_DEEP = RecursionError, SyntaxError  # the second, if our loop is one block too many
# Such a decorator hands its function to another compiler.
_COMPILERS = re.compile(r"jit|compile|script|vectorize|stencil|kernel|cfunc|(cp|cupy)\.fuse")


@dataclass
class _Scope:
    bound: set[str]  # the names that surely have a value at this point
    enclosing: set[str]  # those that a nested function may take to have one
    deleted: set[str]
    numbers: set[str]
    liveness: scopes.Liveness | None = None  # with none, every name may be read again
    loop_sites: list[Site] | None = None  # in the outermost loop round this point
    is_class: bool = False


@dataclass
class Rewriter(ast.NodeTransformer):
    file: str
    shared: set[str]  # names that a call may rebind
    sites: list[Site] = field(default_factory=list)

    def module(self, tree: ast.Module, defined: Collection[str]) -> None:
        """`defined` have values before it runs."""
        deleted = scopes.deleted_names(tree.body)
        known = {*defined, *scopes.assigned_names(tree.body), *self.shared}
        numbers = scopes.number_names(tree.body) - {*defined, *self.shared}
        self._scope = _Scope({*defined} - deleted, known - deleted, deleted, numbers)
        tree.body = self._block(tree.body)

    def function(self, node: scopes.Function, enclosing: Collection[str]) -> None:
        body = node.body if isinstance(node.body, list) else [node.body]
        given, deleted = scopes.parameters(node), scopes.deleted_names(body)
        own = scopes.assigned_names(body)
        declared = own & scopes.shared_names(node)
        bound = ({*enclosing} - (own - declared) | given) - deleted
        numbers = scopes.number_names(body) - given - self.shared
        with self._in(_Scope(bound, ({*enclosing} | own | given) - deleted, deleted, numbers)):
            if isinstance(node, ast.Lambda):
                node.body = self.visit(node.body)
            else:
                self._scope.liveness = scopes.Liveness(node)
                node.body = self._block(node.body)

    @contextmanager
    def _in(self, scope: _Scope) -> Iterator[None]:
        outer, self._scope = getattr(self, "_scope", scope), scope
        yield
        self._scope = outer

    # ---- Statements ----

    def _bind(self, names: Collection[str]) -> None:
        self._scope.bound = self._scope.bound | {*names} - self._scope.deleted

    def _block(self, block: Sequence[ast.stmt]) -> list[ast.stmt]:
        scope, found = self._scope, list[ast.stmt]()
        while block:
            count, ending = groups.leading_group(block, scope.bound, scope.numbers)
            if count and not scope.is_class:
                found.append(self._group(block[:count], ending))
            else:
                count = 1
                found += self._statement(block[0])
            self._bind([name for statement in block[:count] for name in names_bound(statement)])
            block = block[count:]
        return found

    def _arm(self, block: list[ast.stmt], given: Collection[str] = ()) -> set[str]:
        """Rewrites a block that may not run, and returns the names that are bound at its end."""
        before = self._scope.bound
        self._bind(given)
        block[:] = self._block(block)
        after, self._scope.bound = self._scope.bound, before
        return after

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        """A site in a loop that finds no GPU array turns off, until the outer loop starts again."""
        scope, own = self._scope, list[Site]()
        is_outermost = scope.loop_sites is None and scopes.is_loop(node)
        scope.loop_sites = own if is_outermost else scope.loop_sites
        self._within(node)
        if is_outermost:
            scope.loop_sites = None
        return [*(filled(f"{NAME}.on{site.number} = True", node) for site in own), node]

    def _within(self, node: ast.stmt) -> None:
        scope = self._scope
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                names = (ast.unparse(getattr(x, "func", x)) for x in node.decorator_list)
                if not any(map(_COMPILERS.search, names)):
                    self.function(node, scope.enclosing)
            case ast.ClassDef():
                with self._in(replace(scope, is_class=True, loop_sites=None)):
                    self._arm(node.body)
            case ast.If():
                node.test = self.visit(node.test)
                scope.bound = self._arm(node.body) & self._arm(node.orelse)
            case ast.For() | ast.AsyncFor() | ast.While():
                if isinstance(node, ast.While):
                    node.test = self.visit(node.test)
                self._arm(node.body, names_in(getattr(node, "target", None)))
                self._arm(node.orelse)
            case ast.With() | ast.AsyncWith():
                self._bind([name for x in node.items for name in names_in(x.optional_vars)])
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
                node.value = node.value and self.visit(node.value)

    def _site(
        self, statements: Sequence[ast.stmt], results: list[str], ending: str, parent: Site | None
    ) -> tuple[Site, str, str]:
        """With the text of its test, and of its call."""
        inputs, loop_sites = groups.inputs_of(statements), self._scope.loop_sites
        in_loop = loop_sites is not None
        earlier = self._scope.bound | {*(results if in_loop else ())}
        replaced = earlier & {name for own in statements for name in names_bound(own)}
        names = inputs, results, replaced
        site = Site(self.file, deepcopy(statements), *names, ending, in_loop, parent)
        self.sites.append(site)
        unknown = [name for name in inputs if name not in self._scope.numbers]
        tests = [f"{NAME}.type({name}) not in {NAME}.plain" for name in unknown]
        may_have_arrays, test = " or ".join(tests or ["False"]), f"{NAME}.on{site.number}"
        if loop_sites is None:
            test = f"({may_have_arrays}) and {test}"
        else:
            loop_sites.append(site)
            if not any(map(reads_attributes, statements)):  # a module may hold arrays
                test += f" and ({may_have_arrays} or {NAME}.off{site.number}())"
        return site, test, f"{NAME}.run{site.number}({', '.join(inputs)})"

    def _group(
        self, statements: Sequence[ast.stmt], ending: str, parent: Site | None = None
    ) -> ast.stmt:
        scope, returns = self._scope, isinstance(statements[-1], ast.Return)
        assigned = [*dict.fromkeys(name for own in statements for name in names_bound(own))]
        live = scope.liveness.after[statements[-1]] if scope.liveness else {*assigned}
        kept = live | groups.aliases_of(statements)
        results = [name for name in assigned if name in kept] + [RETURNED] * returns
        site, test, call = self._site(statements, results, ending, parent)
        # If the whole cannot be fused, each statement gets a try of its own.
        apart = [
            self._group([own], "a neighbour that cannot be fused", site)
            if statements[1:] and groups.does_work(own, scope.numbers)
            else deepcopy(own)
            for own in statements
        ]
        targets = results[0] if len(results) == 1 else f"({', '.join(results)})"
        # What a name held is freed, even if nothing reads its new value.
        unbinding = "".join(f"{name} = None; del {name}; " for name in assigned if name not in kept)
        done = f"return {RETURNED}" if returns else f"{unbinding}break"
        template = f"if {test}:\n for {targets} in {call}: {done}\n else: $apart\nelse: $written"
        return filled(template, statements[0], apart=apart, written=[*map(deepcopy, statements)])

    # ---- Expressions ----

    def visit(self, node: ast.AST) -> Any:
        scope = self._scope
        if scope.is_class or isinstance(node, ast.JoinedStr):
            return node
        if isinstance(node, ast.Lambda):
            self.function(node, scope.enclosing)
            return node
        if isinstance(node, scopes.COMPREHENSIONS):
            return self._comprehension(node)
        if isinstance(node, ast.Subscript):
            node.value = self.visit(node.value)
            return node
        if not (isinstance(node, ast.expr) and is_operation(node, scope.numbers)):
            return self.generic_visit(node)
        if not first_opaque(node, scope.bound):
            return self._expression(node, "the end of its expression")
        walrus = {x.target.id for x in ast.walk(node) if isinstance(x, ast.NamedExpr)}
        rest, first = groups.split(node, scope.bound - self.shared - walrus, scope.numbers)
        work = [*operations(rest, scope.numbers)]
        if not work[1:] and not isinstance(getattr(node, "op", node), ast.Pow | ast.Call):
            return self.generic_visit(node)
        return self._in_two_steps(node, first, rest)

    def _in_two_steps(self, node: ast.expr, first: dict[str, ast.expr], rest: ast.expr) -> ast.expr:
        """Python works out the `first` parts, and passes them to a lambda of the `rest`."""
        in_loop, before = self._scope.loop_sites is not None, len(self.sites)
        written = deepcopy(node) if in_loop else None  # before its parts are rewritten
        others = [name for name in names_read(rest) if name not in first]
        body = self._expression(rest, "the end of its expression")
        given = {f"part{i}": self.visit(part) for i, part in enumerate(first.values())}
        arguments = ", ".join([*(f"${hole}" for hole in given), *others])
        template = f"(lambda {', '.join([*first, *others])}: $body)({arguments})"
        if in_loop:  # a call would take longer than work on numbers
            switches = (f"{NAME}.on{site.number}" for site in self.sites[before:])
            template += f" if {' or '.join(switches)} else $written"
        return filled(template, node, body=body, written=written, **given).value

    def _expression(self, node: ast.expr, ending: str) -> ast.expr:
        _, test, call = self._site(
            [ast.copy_location(ast.Return(node), node)], [RETURNED], ending, None
        )
        template = f"({call} or ($one,))[0] if {test} else $other"
        written = Releaser().visit(node)
        return filled(template, node, one=written, other=deepcopy(written)).value

    def _comprehension(self, node: Any) -> ast.expr:
        scope = self._scope
        own = {name for part in node.generators for name in names_in(part.target)}
        # A generator runs later, and anything in one may rebind a name of ours.
        bound = scope.bound - {x.target.id for x in ast.walk(node) if isinstance(x, ast.NamedExpr)}
        with self._in(replace(scope, bound=bound | own)):
            for name in ("elt", "value"):
                if hasattr(node, name):
                    setattr(node, name, self.visit(getattr(node, name)))
        return node
