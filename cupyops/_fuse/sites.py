"""What rewritten code calls: a Site for each group.

Rewritten code may be pickled and loaded in another process. There it imports this module by name,
and reaches it through the builtin `__cupyops__`. So the module cannot move, and the switchboard
must keep its attributes.
"""

import ast
import builtins
import hashlib
import random
import sys
from collections import Counter
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from .._accelerate.cupy.requirements import obstacle_to_fusing
from .protocol import NAME, NO_ARRAYS, AtStatement, Outcome, Postponed, Source, TracedGroup, Variant
from .tracing import is_watched

MAX_VARIANTS = 64
MAX_WRONG_GUESSES = 8  # of a site that has never fused anything, after which it no longer tries
TOO_VARIED = f"its values have come in over {MAX_VARIANTS} combinations of types"
RAISES = "it raises an error"
# What the work on the host raises, where the group as written will raise it again.
HOST_ERRORS = ArithmeticError, LookupError, TypeError, ValueError, AttributeError, MemoryError

_random = random.Random(0)
WATCHED = Postponed("a debugger or a coverage tool was following its lines")


def _is_being_imported(module: ModuleType) -> bool:
    """By another thread, so that it would seem to lack its later parts."""
    return getattr(module.__spec__, "_initializing", False)


class Site:
    def __init__(self, key: str, source: Source, whole: "Site | None" = None) -> None:
        """It may run only the first statements of another, `whole` site."""
        self.key, self.source, self.switch = key, source, f"on_{key}"
        self.fused, self.left = 0, Counter[str]()
        self.traced: dict[Variant, TracedGroup] = {}
        self._variants: tuple[Variant, ...] = ()
        self._whole = whole or self
        self.shorter: dict[int, Site] = {}  # by their counts of statements
        self.cut_by = ""  # why the whole could not be fused, when this last ran in its place
        self._has_seen_arrays = False
        self._guesses_left = MAX_WRONG_GUESSES

    @property
    def array_bytes(self) -> int:
        """Of the largest array that it has traced."""
        return max((x.array_bytes for x in self._variants), default=0)  # type: ignore[attr-defined]

    def turn_off(self) -> None:
        """Until its loop starts again; unless it has ever seen a GPU array."""
        # torch.compile traces this, and so it reads a plain flag rather than the Counter.
        if not (self.fused or self._has_seen_arrays):
            setattr(SWITCHBOARD, self.switch, False)

    def run(self, *values: Any) -> Outcome:
        if self._guesses_left <= 0:
            return ()
        try:
            if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():
                return ()
        except AttributeError:  # another thread is still importing it
            pass
        if is_watched():
            return self._decline(WATCHED, values)
        try:
            for variant in self._variants:
                if (outcome := variant(*values)) is not None:
                    break
            else:
                outcome = self._trace(values)
        except HOST_ERRORS:
            outcome = RAISES
        except RecursionError:  # the code as written needs fewer frames
            return ()
        if isinstance(outcome, str):
            return self._decline(outcome, values)
        self.fused += 1
        return outcome

    def _trace(self, values: Sequence[Any]) -> Outcome | str:
        cupy: Any = sys.modules.get("cupy")
        if not hasattr(cupy, "ElementwiseKernel") or _is_being_imported(cupy):
            return NO_ARRAYS
        if reason := self.source.refusal or obstacle_to_fusing(cupy.__version__):
            return reason
        variants = [*self._variants]
        if len(variants) >= MAX_VARIANTS:
            if not self.source.may_have_own_bits:
                return TOO_VARIED
            # At random, since forgetting the oldest would lose all of a longer cycle.
            self.traced.pop(variants.pop(_random.randrange(len(variants))), None)
        variant, traced = self._variant_for(values)
        self._variants = *variants, variant
        if traced:
            self.traced[variant] = traced
        outcome = variant(*values)
        return "its values changed as they were read" if outcome is None else outcome

    def _variant_for(self, values: Sequence[Any]) -> tuple[Variant, TracedGroup | None]:
        from .groups.tracer import trace

        return trace(self.source, values, SWITCHBOARD)

    def _decline(self, reason: str, values: Sequence[Any]) -> Outcome:
        source, whole = self.source, self._whole
        count, site = len(source.statements), self
        is_postponed = isinstance(reason, Postponed)
        if count > 1 and reason is not NO_ARRAYS and not is_postponed:
            # With no sign of which statement it was, halving finds that.
            if before := reason.number if isinstance(reason, AtStatement) else count // 2:
                site = whole._up_to(before)
                whole._has_seen_arrays, site.cut_by = True, reason
                return site.run(*values)
            site = whole._up_to(1)
        if reason is NO_ARRAYS or (source.steps[0].is_guess and not is_postponed):
            if source.has_switch:
                whole.turn_off()
            has_been_of_use = whole.fused or whole._has_seen_arrays
            if reason is not NO_ARRAYS and not (has_been_of_use or source.may_have_own_bits):
                whole._guesses_left -= 1
            return ()
        site.left[reason] += 1
        whole._has_seen_arrays = True
        if source.first_step is not None and is_postponed:
            # Each later site would compile a kernel that is needed only until this one is ready.
            return ((source.first_step + count, ()),)
        return ()

    def _up_to(self, count: int) -> "Site":
        if count not in self.shorter:
            site = Site(f"{self.key}_{count}", self.source.up_to(count), self)
            self.shorter[count] = SITES.setdefault(site.key, site)
        return self.shorter[count]


class _UnknownSite:
    """Stands for a site of another process, whose group runs as written in this one."""

    def run(self, *values: Any) -> Outcome:
        return ()

    def turn_off(self) -> None:
        pass


class _Sites(dict[str, Site]):
    def __missing__(self, key: str) -> _UnknownSite:
        return _UnknownSite()


SITES = _Sites()


def key_of(source: Source, first: Site | None = None) -> str:
    """A digest of the source, so a key means the same group in every process.

    The `first` site of a chain has all of its statements, and its key stands for those.
    """
    dumps = (ast.dump(x, include_attributes=True) for x in source.statements)
    code = first.key if first else (source.file, [*dumps], source.steps)
    facts = repr((code, source[3:])).encode(errors="backslashreplace")
    return hashlib.sha256(facts).hexdigest()[:24]


class Switchboard:
    """It also has the switch of each site in a loop, which the rewritten code itself first sets."""

    def __init__(self) -> None:
        # The program may have given these names other meanings.
        self.type, self.issubclass, self.float = type, issubclass, float
        self.NameError = NameError
        self.plain = float, int, complex, str, ModuleType, FunctionType, BuiltinFunctionType
        self.sites = SITES

    def __call__(self) -> None:
        """It is never called, but torch.compile refuses a builtin that cannot be."""


SWITCHBOARD = vars(builtins)[NAME] = Switchboard()


class Dormant:
    """The switchboard of a function that was pickled under 0.3.0, which names this class."""

    type, plain = staticmethod(type), ()

    def __getattr__(self, name: str) -> bool:
        if not name.startswith("on"):
            raise AttributeError(name)
        return False

    def __setattr__(self, name: str, value: bool) -> None:
        pass
