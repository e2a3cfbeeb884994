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

A call under any name may turn out to be a ufunc, so a group takes it on a *guess*. If that is
wrong, Python makes the call, and the work on either side of it has sites of its own.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from types import CodeType
from typing import Any

from ..loop_sites import site_for
from ..protocol import RETURNED, TOO_LATE, GroupStep, Source
from ..reading import scopes, written
from ..reading.loops import height_of, obstacle_in
from ..reading.syntax import (
    MAX_DEPTH,
    first_opaque,
    is_operation,
    is_too_deep,
    may_have_own_bits,
    multiplies_matrices,
    names_bound,
    names_in,
    operations,
    spells_reduction,
)
from ..reading.templates import Releaser, copied, filled, unbinding
from ..reading.trees import walk
from ..reading.words import described_as_a_use
from ..sites import Site, key_of
from . import chains, gates, groups, loops

TOO_DEEP = f"it is nested over {MAX_DEPTH} deep"
TOO_LATE_FOR_A_LOOP = "its large package was fused only after it had begun to run"
# Such a decorator hands its function to another compiler.
_COMPILERS = re.compile(r"jit|compile|script|vectorize|stencil|kernel|cfunc|(cp|cupy)\.fuse")
_LOOPS = ast.For, ast.AsyncFor, ast.While


@dataclass
class _Scope:
    bound: set[str]  # the names that surely have a value at this point
    enclosing: set[str]  # those that a nested function may take to have one
    deleted: set[str]
    numbers: set[str]
    liveness: scopes.Liveness | None = None  # with none, every name may be read again
    runs_code_after_returning: bool = False
    sites: list[Site] = field(default_factory=list)
    switches: list[str] | None = None  # of the sites in the outermost loop round this point
    # The variables that hold this statement's parts which are worked out first. With None, it may
    # have no such variable.
    parts: list[str] | None = None
    is_class: bool = False
    blocks: int = 0  # round this point, as Python's compiler counts them
    loops_left: tuple[tuple[int, int, str], ...] = ()  # as a Source has them
    lambdas_code: CodeType | None = None  # of one that may be pickled alone


@dataclass
class Rewriter(ast.NodeTransformer):
    file: str
    shared: set[str]  # names that a call may rebind
    codes: Mapping[scopes.Function, CodeType]  # as written
    is_late: bool = False  # whether the code has run as written, and so must keep those bits
    sites: list[Site] = field(default_factory=list)  # all that it has made
    _shown: ast.stmt | None = None  # a cell's last statement
    _guessed: ast.AST | None = None  # an expression that has had its guess
    _use: ast.AST = field(default_factory=ast.Pass)  # what takes this expression's value

    @classmethod
    def of(cls, tree: ast.Module, code: CodeType, is_late: bool = False) -> "Rewriter":
        """For a tree that compiles to that code."""
        codes = written.codes_of(tree, code)
        return cls(code.co_filename, scopes.shared_names(tree), codes, is_late)

    def module(self, tree: ast.Module, defined: Collection[str], is_cell: bool = False) -> None:
        """`defined` have values before it runs."""
        deleted = scopes.deleted_names(tree.body)
        known = {*defined, *scopes.assigned_names(tree.body), *self.shared}
        numbers = scopes.number_names(tree.body) - {*defined, *self.shared}
        self._scope = _Scope({*defined} - deleted, known - deleted, deleted, numbers)
        self._shown = tree.body[-1] if is_cell and tree.body else None
        tree.body = self._block(tree.body)

    def function(
        self, node: scopes.Function, enclosing: Collection[str], is_given_to_fuse: bool = False
    ) -> None:
        if not (code := self.codes.get(node)):
            return
        body = node.body if isinstance(node.body, list) else [node.body]
        given, deleted = scopes.parameters(node), scopes.deleted_names(body)
        own = scopes.assigned_names(body)
        declared = own & scopes.shared_names(node)
        bound = ({*enclosing} - (own - declared) | given) - deleted
        numbers = scopes.number_names(body) - given - self.shared
        scope = _Scope(bound, ({*enclosing} | own | given) - deleted, deleted, numbers)
        with self._in(scope):
            if isinstance(node, ast.Lambda):
                scope.lambdas_code = None if is_given_to_fuse else code  # fuse pickles the original
                new, _ = self._with_parts(node.body, node)  # they end with its frame
                node.body = ast.copy_location(new, node.body)
                return
            scope.liveness = scopes.Liveness(node)
            scope.runs_code_after_returning = scopes.runs_code_after_returning(node)
            start = int(ast.get_docstring(node) is not None)
            as_written, node.body = node.body[start:], self._block(node.body)
            if scope.sites:
                node.body.insert(start, gates.prologue(code, as_written))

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
            count, ending, is_group = groups.leading_group(
                block, scope.bound, scope.numbers, self.shared, self.is_late
            )
            is_shown = self._shown in block[:count] and isinstance(self._shown, ast.Expr)
            count -= is_shown and count > 1
            if is_group and not (scope.is_class or (is_shown and block[0] is self._shown)):
                found.append(self._group(block[:count], ending))
            else:
                for statement in block[:count]:
                    found += self._statement(statement)
                    self._bind(names_bound(statement))
            block = block[count:]
        return found

    def _arm(self, block: list[ast.stmt], given: Collection[str] = ()) -> set[str]:
        """Rewrites a block that may not run, and returns the names that are bound at its end."""
        before = self._scope.bound
        self._bind(given)
        self._scope.blocks += 1
        block[:] = self._block(block)
        self._scope.blocks -= 1
        after, self._scope.bound = self._scope.bound, before
        return after

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        """A site in a loop that finds no GPU array turns off, until the outer loop starts again."""
        scope, own = self._scope, list[str]()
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
        if self._scope.blocks + 3 * height_of(loop) > loops.MAX_BLOCKS:
            return "its loops are nested too deeply"
        return TOO_LATE_FOR_A_LOOP if self.is_late else ""

    def _loop(self, node: Any, is_outermost: bool) -> ast.stmt:
        scope, site = self._scope, None
        blocks, left, reason = scope.blocks, scope.loops_left, self._why_no_site(node)
        if reason:
            scope.loops_left += ((node.lineno, node.end_lineno, reason),)
        elif not scope.is_class and loops.may_have_arrays(node, scope.numbers):
            source = loops.source_of(
                self.file, node, scope.numbers, scope.liveness, not is_outermost
            )
            site = self._add(source._replace(loops_left=left))
            test = self._test(site)
            scope.blocks += 2
        node = self._within(node)
        scope.blocks, scope.loops_left = blocks, left
        return loops.with_site(node, site, test, blocks) if site else node

    def _add(self, source: Source, first: Site | None = None) -> Site:
        self.sites.append(site := site_for(key_of(source, first), source))
        self._scope.sites.append(site)
        return site

    def _count_refusal(self, node: ast.stmt) -> ast.stmt:
        """So that the report names the statement."""
        site = self._add(Source(self.file, [ast.copy_location(ast.Pass(), node)], refusal=TOO_DEEP))
        return filled(f"if {gates.call_of(site)}: pass", node)

    def _within(self, node: ast.stmt) -> ast.stmt:
        scope, parts = self._scope, list[str]()
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                names = (ast.unparse(getattr(x, "func", x)) for x in node.decorator_list)
                if not any(map(_COMPILERS.search, names)):
                    self.function(node, scope.enclosing)
            case ast.ClassDef():
                with self._in(replace(scope, is_class=True, switches=None)):
                    self._arm(node.body)
            case ast.If():
                node.test, parts = self._with_parts(node.test, node)
                scope.bound = self._arm(node.body) & self._arm(node.orelse)
                node.body[:0], node.orelse[:0] = unbinding(parts, node), unbinding(parts, node)
            case ast.For() | ast.AsyncFor() | ast.While():
                if isinstance(node, ast.While):
                    node.test, parts = self._with_parts(node.test, node)
                self._arm(node.body, names_in(getattr(node, "target", None)))
                self._arm(node.orelse)
                node.body[:0], node.orelse[:0] = unbinding(parts, node), unbinding(parts, node)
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
                if node.value:
                    node.value, parts = self._with_parts(node.value, node)
                if parts and not (node is self._shown and isinstance(node, ast.Expr)):
                    return _then_unbinding([node], parts)
        return node

    def _sources(self, statements: Sequence[ast.stmt], steps: Sequence[GroupStep]) -> list[Source]:
        """From each of the statements to the last. They get copies, which stay as they are."""
        scope, copies = self._scope, copied([*statements])
        in_loop = scope.switches is not None
        found, assigned, inputs, has_own_bits = list[Source](), set[str](), list[str](), False
        bound_before = [*accumulate(map(names_bound, copies), set.union, initial=scope.bound)]
        for number, statement in reversed([*enumerate(copies)]):
            assigned.update(names_bound(statement))
            inputs = groups.inputs_of(statement, inputs)
            has_own_bits |= may_have_own_bits(statement, scope.numbers)
            from_last_turn = assigned.difference(steps[-1].unread) if in_loop else set()
            source = Source(
                self.file,
                copies[number:],
                steps[number:],
                inputs,
                replaced=sorted((assigned & bound_before[number]) | from_last_turn),
                may_have_own_bits=has_own_bits,
                has_switch=in_loop and not has_own_bits,
                first_step=number if copies[1:] else None,
                refusal=TOO_LATE if self.is_late and spells_reduction(statement) else "",
                loops_left=scope.loops_left,
            )
            found.append(source)
        return found[::-1]

    def _test(self, site: Site, of_all: bool = True) -> str:
        """Of whether its statements may have arrays, or else of whether the first may."""
        scope, source = self._scope, site.source
        if scope.switches is not None and source.has_switch:
            scope.switches.append(gates.switch_of(site))
        tested = source.statements if of_all else source.statements[:1]
        names = source.inputs if of_all else groups.inputs_of(tested[0])
        unknown = [name for name in names if name not in scope.numbers]
        if scope.lambdas_code:
            return gates.test_in_lambda(unknown, scope.lambdas_code)
        return gates.test_of(site, tested, unknown, scope.switches is not None)

    def _any_switch(self, since: int) -> str:
        """A test that fails once all of the newer sites are off, so that numbers stay fast."""
        sites = self._scope.sites[since:]
        can_all_be_off = all(site.source.has_switch for site in sites)
        return " or ".join(map(gates.switch_of, sites)) if can_all_be_off else ""

    def _group(self, statements: Sequence[ast.stmt], ending: str) -> ast.stmt:
        scope, before, as_written = self._scope, len(self._scope.sites), copied([*statements])
        live_after = scope.liveness.after if scope.liveness else None
        steps = groups.steps_of(statements, ending, scope.bound, live_after)
        first, *later = self._sources(statements, steps)
        site = self._add(first)
        # A guessed call may return an array, so no one test can speak for all of such a group.
        has_guess = any(step.is_guess for step in steps)
        test = self._test(site, of_all=not has_guess)
        own_test = test if has_guess else ""
        if later:
            fused = self._chain(statements, site, own_test, later)
        else:
            fused = self._alone(statements[0], site, own_test)
        if not (test := self._any_switch(before) if has_guess else test):
            return fused
        template = f"if {test}: $fused\nelse: $written"
        return filled(template, statements[0], fused=[fused], written=as_written)

    def _otherwise(self, statement: ast.stmt, step: GroupStep) -> list[ast.stmt]:
        """What runs if no site does it."""
        self._guessed = getattr(statement, "value", None)
        found = self._statement(statement) if step.is_guess else [statement]
        self._bind(names_bound(statement))
        return found

    def _alone(self, statement: ast.stmt, site: Site, test: str) -> ast.stmt:
        (step,), returns = site.source.steps, isinstance(statement, ast.Return)
        last = filled(f"return {RETURNED}" if returns else "break", statement)
        is_seen = returns and self._scope.runs_code_after_returning
        done = chains.unbinding_unmade(step.unread, statement)
        done.append(_then_unbinding([last], [RETURNED]) if is_seen else last)
        outcome = f"({gates.call_of(site)} if {test} else ())" if test else gates.call_of(site)
        loop = f"for ({''.join(f'{name}, ' for name in step.binds)}) in {outcome}"
        otherwise = self._otherwise(statement, step)
        return filled(f"{loop}: $done\nelse: $otherwise", statement, done=done, otherwise=otherwise)

    def _chain(
        self, statements: Sequence[ast.stmt], first: Site, test: str, later: Sequence[Source]
    ) -> ast.stmt:
        """If the `first` site has a test of its own, so has each."""
        steps = first.source.steps
        unread = {name for step in steps for name in step.unread}
        is_hopeless = multiplies_matrices(statements[0])
        links = [] if is_hopeless else [chains.attempt(first, test, statements[0])]
        for number, (statement, step, source) in enumerate(zip(statements, steps, [None, *later])):
            if source and groups.does_work(statement, self._scope.numbers):
                site = self._add(source if test else source._replace(has_switch=False), first)
                links.append(chains.attempt(site, test and self._test(site, False), statement))
            steady = self._scope.bound - self.shared
            may_keep_parts = step.is_guess and not scopes.lists_variables(statement)
            if may_keep_parts and groups.can_resume(statement, steady, self._scope.numbers):
                otherwise = [self._resuming(statements[number:], first, number, unread)]
            else:
                otherwise = self._otherwise(statement, step)
            links.append(chains.link(statement, step.binds, unread, otherwise))
        return chains.chain(links, statements[0])

    def _resuming(
        self, statements: Sequence[ast.stmt], first: Site, number: int, unread: Collection[str]
    ) -> ast.stmt:
        """Python makes the first statement's calls, and the rest of it then begins a group."""
        scope, (step, *steps) = self._scope, first.source.steps[number:]
        statement: Any = statements[0]
        rest, called = groups.split(statement.value, scope.bound - self.shared, scope.numbers, 0)
        with self._in(replace(scope, parts=(parts := [*called]))):
            body = [filled(f"{x} = $own", statement, own=self.visit(called[x])) for x in called]
        remainder = copied(statement, {statement.value: rest})
        own_steps = [step._replace(is_guess=False), *steps]
        source = self._sources([remainder, *statements[1:]], own_steps)[0]
        site = self._add(source._replace(first_step=number), first)
        body.append(chains.attempt(site, self._test(site, False), statement))
        body.append(chains.link(statement, step.binds, unread, [Releaser().visit(remainder)]))
        self._bind(names_bound(statement))
        return _then_unbinding(body, parts)

    # ---- Expressions ----

    def _used_by(self, use: ast.AST, rewrite: Callable[[Any], Any], node: ast.AST) -> Any:
        outer, self._use = self._use, use
        rewritten = rewrite(node)
        self._use = outer
        return rewritten

    def generic_visit(self, node: ast.AST) -> Any:
        obstacle = isinstance(node, ast.expr) and first_opaque(node, self._scope.bound)
        if not (obstacle and any(is_operation(x, self._scope.numbers) for x in walk(node)[1:])):
            return super().generic_visit(node)
        # A copy, since the report needs it as it was written.
        return self._used_by(copied(obstacle), super().generic_visit, node)

    def _with_parts(self, node: ast.expr, use: ast.AST) -> tuple[ast.expr, list[str]]:
        """A whole expression, rewritten; and the variables that it now binds."""
        parts = list[str]()
        with self._in(replace(self._scope, parts=None if scopes.lists_variables(node) else parts)):
            return self._used_by(use, self.visit, node), parts

    def visit(self, node: ast.AST) -> Any:
        scope = self._scope
        if scope.is_class or type(node).__name__ in ("JoinedStr", "TemplateStr"):
            return node
        if isinstance(node, ast.Lambda):
            self.function(node, scope.enclosing)
            return node
        if isinstance(node, scopes.COMPREHENSIONS):
            return self._comprehension(node)
        if isinstance(node, ast.Subscript):
            node.value = self.visit(node.value)
            return node
        may_guess = not self.is_late and node is not self._guessed
        if may_guess and groups.is_worth_a_guess(node, scope.bound, scope.numbers, self.shared):
            return self._guess(node)
        if not (isinstance(node, ast.expr) and is_operation(node, scope.numbers)):
            return self.generic_visit(node)
        if not first_opaque(node, scope.bound):
            return self._expression(node)
        if scope.parts is None:
            return self.generic_visit(node)
        walrus = {x.target.id for x in walk(node) if isinstance(x, ast.NamedExpr)}
        steady = scope.bound - self.shared - walrus
        rest, first = groups.split(node, steady, scope.numbers, len(scope.parts))
        work = [*operations(rest, scope.numbers)]
        if not work[1:] and not isinstance(getattr(node, "op", node), ast.Pow | ast.Call):
            return self.generic_visit(node)
        scope.parts.extend(first)
        return self._in_two_steps(node, first, rest)

    def _in_two_steps(self, node: ast.expr, first: dict[str, ast.expr], rest: ast.expr) -> ast.expr:
        """Python works out the `first` parts, and keeps them in variables for the `rest`."""
        before = len(self._scope.sites)
        as_written = copied(node)  # before its parts are rewritten
        body = self._expression(rest)
        use = first_opaque(as_written, self._scope.bound) or as_written
        given = {
            f"part{i}": self._used_by(use, self.visit, x) for i, x in enumerate(first.values())
        }
        keeping = "".join(f"({name} := ${hole}), " for name, hole in zip(first, given))
        dropping = "".join(f"{name} := None, " for name in first)
        template = f"({keeping}) and ($body, {dropping})[0]"
        if test := self._any_switch(before):
            template += f" if {test} else $written"
        return filled(template, node, body=body, written=as_written, **given).value

    def _site_of(self, node: ast.expr, is_guess: bool = False) -> tuple[Site, str]:
        """With the text of its test."""
        step = GroupStep([RETURNED], (), described_as_a_use(self._use), is_guess)
        (source,) = self._sources([ast.copy_location(ast.Return(node), node)], [step])
        site = self._add(source._replace(may_write=False))
        return site, self._test(site)

    def _guess(self, node: Any) -> ast.expr:
        before, as_written = len(self._scope.sites), copied(node)
        site, test = self._site_of(node, is_guess=True)
        self._guessed = node
        template = f"(({gates.call_of(site)} if {test} else ()) or (($otherwise,),))[0][0]"
        otherwise = self.visit(node)
        if test := self._any_switch(before):
            template += f" if {test} else $written"
        return filled(template, node, otherwise=otherwise, written=as_written).value

    def _expression(self, node: ast.expr) -> ast.expr:
        site, test = self._site_of(node)
        template = f"({gates.call_of(site)} or (($one,),))[0][0] if {test} else $other"
        own = Releaser().visit(node)
        return filled(template, node, one=own, other=copied(own)).value

    def _comprehension(self, node: Any) -> ast.expr:
        scope = self._scope
        own = {name for part in node.generators for name in names_in(part.target)}
        # A generator runs later, and anything in one may rebind a name of ours.
        bound = scope.bound - {x.target.id for x in walk(node) if isinstance(x, ast.NamedExpr)}
        # Its parts would be the enclosing function's variables, which two generators would share.
        parts = None if isinstance(node, ast.GeneratorExp) else scope.parts
        inner, as_written = replace(scope, bound=bound | own, parts=parts), copied(node)
        with self._in(inner):
            for name in ("elt", "value"):
                if element := getattr(node, name, None):  # {**d for d in ds} has no value
                    setattr(node, name, self._used_by(as_written, self.visit, element))
        return node


def _then_unbinding(body: Sequence[ast.stmt], names: Sequence[str]) -> ast.stmt:
    after = unbinding(names, body[0])
    return filled("try: $body\nfinally: $after", body[0], body=body, after=after)
