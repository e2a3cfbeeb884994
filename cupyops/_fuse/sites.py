"""What rewritten code calls: a Site for each group."""

import ast
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

NAME, RETURNED = "__cupyops__", "__cupyops_returned__"
FIRST = "__cupyops_first"  # begins the name of a part that Python works out before the rest
MAX_VARIANTS = 16
NO_ARRAYS = "it does no work on CuPy's arrays"
TOO_VARIED = f"its values have come in over {MAX_VARIANTS} combinations of types"
# What the work on the host raises, where the group as written will raise it again.
HOST_ERRORS = ArithmeticError, LookupError, TypeError, ValueError, AttributeError, MemoryError

# It gives the results as a tuple's one item; why it declines; or None if the types are not its own.
Variant = Callable[..., tuple[Any] | str | None]


class Dormant:
    """Stands for the switchboard in a process that was sent rewritten code, and fuses nothing.

    Users' pickles name this class, so it cannot move.
    """

    type, plain = staticmethod(type), ()

    def __getattr__(self, name: str) -> bool:
        if not name.startswith("on"):
            raise AttributeError(name)
        return False

    def __setattr__(self, name: str, value: bool) -> None:
        pass


class Switchboard:
    """Rewritten code has it as a global. Site number 7 is its `on7`, `off7` and `run7`."""

    def __init__(self) -> None:
        self.type = type
        self.plain = {int, float, complex, bool, str, ModuleType, FunctionType, BuiltinFunctionType}

    def __reduce__(self) -> tuple[Any, ...]:
        return Dormant, ()


SWITCHBOARD = Switchboard()
_numbers = count()


class Site:
    def __init__(
        self,
        file: str,
        statements: Sequence[ast.stmt],
        inputs: list[str],
        results: list[str],
        replaced: set[str],
        ending: str,
        in_loop: bool,
        parent: "Site | None",
    ) -> None:
        """`replaced` are the names that it binds, and that may have a value before it.

        A site with a `parent` is one of its statements, for when that cannot be fused whole.
        """
        self.file, self.statements, self.inputs, self.results = file, statements, inputs, results
        self.replaced, self.ending, self._in_loop, self._parent = replaced, ending, in_loop, parent
        self.number = next(_numbers)
        self.fused, self.left = 0, Counter[str]()
        self.recipes: list[Any] = []
        self._variants: list[Variant] = []
        self._has_been_left = self._has_declined = False
        self._switch = f"on{self.number}"
        setattr(SWITCHBOARD, self._switch, True)
        setattr(SWITCHBOARD, f"off{self.number}", self.turn_off)
        setattr(SWITCHBOARD, f"run{self.number}", self.run)

    def turn_off(self) -> None:
        """Until its loop starts again; unless it has ever seen a GPU array."""
        # torch.compile traces this, and so it reads a plain flag rather than the Counter.
        if not (self.fused or self._has_been_left):
            setattr(SWITCHBOARD, self._switch, False)

    def run(self, *values: Any) -> tuple[Any, ...]:
        """The group's results as a tuple's one item; or no item, if it is to run as written."""
        try:
            if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():
                return ()
        except AttributeError:  # another thread is still importing it
            pass
        if self._parent and not self._parent._has_declined:
            return ()
        try:
            for variant in self._variants:
                if (outcome := variant(*values)) is not None:
                    break
            else:
                outcome = self._trace(values)
        except HOST_ERRORS:
            outcome = "it raises an error"
        if isinstance(outcome, str):
            return self._decline(outcome)
        self.fused += 1
        return outcome

    def _trace(self, values: Sequence[Any]) -> tuple[Any] | str:
        if not hasattr(sys.modules.get("cupy"), "ElementwiseKernel"):  # it has not been imported
            return NO_ARRAYS
        if len(self._variants) >= MAX_VARIANTS:
            return TOO_VARIED
        from .groups.tracer import trace

        variant, recipe = trace(self, values)
        self._variants.append(variant)
        self.recipes += [recipe] if recipe else []
        return variant(*values) or TOO_VARIED

    def _decline(self, reason: str) -> tuple[()]:
        if reason is not NO_ARRAYS:
            self.left[reason] += 1
            self._has_been_left = True
            self._has_declined |= not isinstance(reason, Postponed)
        elif self._in_loop:
            self.turn_off()
        return ()


class Postponed(str):
    """A reason that will pass, such as a kernel that is still compiling."""
