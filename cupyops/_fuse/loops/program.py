"""Writes the Python function that a warm loop runs.

    def variant(progress, given0, given1):
        <guards, and all that is the same in every turn>
        def piece(turns, rows, fresh):
            for counter in turns:
                <the loop's own work on the host, which adds rows to the tape>
            return <what the variables then hold>
        return run_piece(...)

Each line goes in the outermost block that has all of its variables.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..groups.arrays import DeclinedError
from ..groups.program import Host, Program, variables_in
from ..protocol import Variant
from .pieces import TurnError

CHANGES = "an axis, a shape, a shift or a function changes from turn to turn"


class _Line(NamedTuple):
    text: str
    sets: str = ""  # a variable, if the line is needed only for that


@dataclass
class _Block:
    header: str = ""
    lines: "list[_Line | _Block]" = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)  # by its code, each line's variable

    def all_lines(self, indent: str) -> Iterator[_Line]:
        for line in self.lines:
            if isinstance(line, _Line):
                yield line._replace(text=indent + line.text)
            else:
                yield from (_Line(indent + line.header), _Line(f"{indent} pass"))
                yield from line.all_lines(f"{indent} ")


class LoopProgram(Program):
    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__(values)
        self._globals["TurnError"] = TurnError
        self._blocks = [_Block(), _Block("def piece(turns, rows, fresh):")]  # that are open
        self._levels: dict[str, int] = {}  # by variable, the number of its block
        self._layout_guards: list[str] = []

    # ---- Where a line goes ----

    def _level_of(self, code: str) -> int:
        level = max([self._levels.get(name, 0) for name in variables_in(code)], default=0)
        # A line might raise in the turns that a branch is there to keep it from.
        branches = [number for number, x in enumerate(self._blocks) if x.header.startswith("if")]
        return level and max(level, *branches, 0)

    def changes(self, code: str) -> bool:
        """From turn to turn."""
        return self._level_of(code) > 0

    def value_of(self, code: str) -> Any:
        """In the turn that is being traced. It must have no side effects."""
        return eval(code, self._globals, self._locals)

    def variable(self, level: int = 0) -> str:
        """A new one, for that block to set; or else the innermost."""
        name = f"host{len(self._locals)}"
        self._locals[name], self._levels[name] = None, level or len(self._blocks) - 1
        return name

    def pretend(self, name: str, value: Any) -> Host:
        """That the variable has this value, for the lines that are run as they are written."""
        self._locals[name] = value
        return Host(name, value)

    def _add(self, line: str, result: Host) -> Host:
        if variables_in(line) == [result.code]:
            return self.constant(result.value)
        level = self._levels[result.code] = self._level_of(line)
        self._blocks[level].lines.append(_Line(line))
        return result

    def derive(self, code: str, may_raise: bool = False) -> str:
        """A variable for it. Unlike `compute`, this does not run the line now."""
        block = self._blocks[level := self._level_of(code)]
        if code not in block.known:
            name = block.known[code] = self.variable()
            self._levels[name] = level
            block.lines.append(_Line(f"{name} = {code}", "" if may_raise else name))
        return block.known[code]

    def here(self, code: str, name: str = "") -> str:
        """Sets a variable in the innermost block, if anything turns out to read it."""
        name = name or self.variable()
        self._blocks[-1].lines.append(_Line(f"{name} = {code}", name))
        return name

    def do(self, statement: str) -> None:
        self._blocks[-1].lines.append(_Line(statement))

    def open(self, header: str) -> int:
        """Returns the new block's level. A loop's header has a field for its counter."""
        self._blocks.append(_Block(header))
        return len(self._blocks) - 1

    def counter(self, value: int) -> Host:
        """Of the innermost block, which is a loop."""
        found = self.pretend(self.variable(), value)
        self._blocks[-1].header = self._blocks[-1].header.format(found.code)
        return found

    def close(self, before: dict[str, str]) -> None:
        """The variables that are set `before` the block outlive it."""
        block, level = self._blocks.pop(), len(self._blocks)
        inside = {x for x, own in self._levels.items() if own >= level}
        self._computed = {code: x for code, x in self._computed.items() if x.code not in inside}
        for name, code in before.items():
            self._levels[self.here(code, name)] = level - 1
        self._blocks[-1].lines.append(block)

    # ---- What must hold ----

    def _test(self, test: str, otherwise: str) -> None:
        lines = self._blocks[self._level_of(test)].lines
        if (line := _Line(f"if not ({test}): {otherwise}")) not in lines:
            lines.append(line)

    def check(self, test: str) -> None:
        """Or else the turn runs as written."""
        self._test(test, "raise TurnError")

    def guard(self, test: str) -> None:
        if self.changes(test):
            self.check(test)
        elif variables_in(test):
            self._test(test, "return None")

    def guard_layout(self, test: str) -> None:
        self._layout_guards.append(f"if not ({test}):")
        self.guard(test)

    def _unchanging(self, host: Host) -> Host:
        if not host.is_constant and self.changes(host.code):
            raise DeclinedError(CHANGES)
        return host

    def identical(self, host: Host) -> Any:
        return super().identical(self._unchanging(host))

    def equal(self, host: Host) -> Any:
        return super().equal(self._unchanging(host))

    def typed(self, host: Host) -> Host:
        return host if host.is_constant else super().typed(host)

    def fold(self, host: Host) -> Host:
        return self.constant(host.value)

    def folded(self, found: Host, parts: Sequence[Host]) -> Host:
        """It is a tuple or a slice, which is seldom needed once an address has been worked out."""
        lines = self._blocks[self._levels.get(found.code, 0)].lines
        if lines and isinstance(lines[-1], _Line) and lines[-1].text.startswith(f"{found.code} ="):
            lines[-1] = lines[-1]._replace(sets=found.code)
        return super().folded(found, parts)

    # ---- The function ----

    def function_of(self, parameters: Sequence[str], code: str) -> Callable[..., Any]:
        return eval(f"lambda {', '.join(parameters)}: {code}", self._globals)

    def forget_layouts(self) -> None:
        """For a variant that declines whatever they are."""
        guards = tuple(self._layout_guards)
        lines = self._blocks[0].all_lines("")
        self._blocks[0].lines = [line for line in lines if not line.text.startswith(guards)]

    def decline(self, reason: str) -> Variant:
        self._lines = [line.text for line in self._blocks[0].all_lines("")]
        return super().decline(reason)

    def finish_with_piece(self, last: str) -> Variant:
        outermost, piece = self._blocks
        outermost.lines += piece, _Line(last)
        lines, used = [*outermost.all_lines("")], set[str]()
        needed = [line for line in lines if not line.sets]
        while new := {name for line in needed for name in variables_in(line.text)} - used:
            used |= new
            needed = [line for line in lines if line.sets in new]
        return self.finish(*(line.text for line in lines if not line.sets or line.sets in used))
