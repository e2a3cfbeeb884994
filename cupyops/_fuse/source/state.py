"""What is known at the point that is being rewritten, and the sites that are made there."""

import ast
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from types import CodeType

from ..loop_sites import site_for
from ..protocol import TOO_LATE, GroupStep, Source
from ..reading import scopes
from ..reading.syntax import may_have_own_bits, names_bound, spells_reduction
from ..reading.templates import copied
from ..sites import Site, key_of
from . import gates, groups


@dataclass
class LexicalScope:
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
class RewriteState:
    file: str
    shared: set[str]  # names that a call may rebind
    is_late: bool = False  # whether the code has run as written, and so must keep those bits
    sites: list[Site] = field(default_factory=list)  # of every scope
    scope: LexicalScope = field(default_factory=lambda: LexicalScope(set(), set(), set(), set()))

    @property
    def steady(self) -> set[str]:
        """The names that have values, and that no call can rebind."""
        return self.scope.bound - self.shared

    @contextmanager
    def inside(self, scope: LexicalScope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        yield
        self.scope = outer

    def bind(self, names: Collection[str]) -> None:
        self.scope.bound = self.scope.bound | {*names} - self.scope.deleted

    def add_site(self, source: Source, first: Site | None = None) -> Site:
        self.sites.append(site := site_for(key_of(source, first), source))
        self.scope.sites.append(site)
        return site

    def sources(self, statements: Sequence[ast.stmt], steps: Sequence[GroupStep]) -> list[Source]:
        """From each of the statements to the last. They get copies, which stay as they are."""
        scope, copies = self.scope, copied([*statements])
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

    def test(self, site: Site, of_all: bool = True) -> str:
        """Of whether its statements may have arrays, or else of whether the first may."""
        scope, source = self.scope, site.source
        if scope.switches is not None and source.has_switch:
            scope.switches.append(gates.switch_of(site))
        tested = source.statements if of_all else source.statements[:1]
        names = source.inputs if of_all else groups.inputs_of(tested[0])
        unknown = [name for name in names if name not in scope.numbers]
        if scope.lambdas_code:
            return gates.test_in_lambda(unknown, scope.lambdas_code)
        return gates.test_of(site, tested, unknown, scope.switches is not None)

    def any_switch(self, since: int) -> str:
        """A test that fails once all of the newer sites are off, so that numbers stay fast."""
        sites = self.scope.sites[since:]
        can_all_be_off = all(site.source.has_switch for site in sites)
        return " or ".join(map(gates.switch_of, sites)) if can_all_be_off else ""
