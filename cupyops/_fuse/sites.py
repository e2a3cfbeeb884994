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
from .protocol import NAME, NO_ARRAYS, Outcome, Postponed, Source, TracedGroup, Variant
from .tracing import is_watched

MAX_VARIANTS = 64
TOO_VARIED = f"its values have come in over {MAX_VARIANTS} combinations of types"
# What the work on the host raises, where the group as written will raise it again.
HOST_ERRORS = ArithmeticError, LookupError, TypeError, ValueError, AttributeError, MemoryError

_random = random.Random(0)
WATCHED = Postponed("a debugger or a coverage tool was following its lines")


def _is_being_imported(module: ModuleType) -> bool:
    """By another thread, so that it would seem to lack its later parts."""
    return getattr(module.__spec__, "_initializing", False)


class Site:
    def __init__(self, key: str, source: Source) -> None:
        self.key, self.source, self.switch = key, source, f"on_{key}"
        self.fused, self.left = 0, Counter[str]()
        self.traced: dict[Variant, TracedGroup] = {}
        self._variants: tuple[Variant, ...] = ()
        self._parent = SITES.get(source.parent)
        self._has_been_left = self._has_declined = False

    def turn_off(self) -> None:
        """Until its loop starts again; unless it has ever seen a GPU array."""
        # torch.compile traces this, and so it reads a plain flag rather than the Counter.
        if not (self.fused or self._has_been_left):
            setattr(SWITCHBOARD, self.switch, False)

    def run(self, *values: Any) -> Outcome:
        try:
            if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():
                return ()
        except AttributeError:  # another thread is still importing it
            pass
        if self._parent and not self._parent._has_declined:
            return ()
        if is_watched():
            return self._decline(WATCHED)
        try:
            for variant in self._variants:
                if (outcome := variant(*values)) is not None:
                    break
            else:
                outcome = self._trace(values)
        except HOST_ERRORS:
            outcome = "it raises an error"
        except RecursionError:  # the code as written needs fewer frames
            return ()
        if isinstance(outcome, str):
            return self._decline(outcome)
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
        from .groups.tracer import trace

        variant, traced = trace(self.source, values, SWITCHBOARD)
        self._variants = *variants, variant
        if traced:
            self.traced[variant] = traced
        outcome = variant(*values)
        return "its values changed as they were read" if outcome is None else outcome

    def _decline(self, reason: str) -> tuple[()]:
        if reason is not NO_ARRAYS:
            self.left[reason] += 1
            self._has_been_left = True
            self._has_declined |= not isinstance(reason, Postponed)
        elif self.source.may_have_own_bits:
            self._has_declined = True  # a later statement may yet read an array
        elif self.source.has_switch:
            self.turn_off()
        return ()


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


def site_for(source: Source) -> Site:
    """Its key is a digest of the source, so a key means the same group in every process."""
    statements = [ast.dump(x, include_attributes=True) for x in source.statements]
    facts = repr((source.file, statements, source[2:])).encode(errors="backslashreplace")
    key = hashlib.sha256(facts).hexdigest()[:24]
    return SITES.setdefault(key, Site(key, source))


class Switchboard:
    """It also has the switch of each site in a loop, which the rewritten code itself first sets."""

    def __init__(self) -> None:
        # The program may have given these names other meanings.
        self.type, self.issubclass, self.float = type, issubclass, float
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
