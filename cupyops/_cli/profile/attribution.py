"""Which line of the program queued each piece of GPU work, and whose kernel it was."""

import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from types import FrameType
from typing import Literal, NamedTuple

from ..._core.installed import is_of_a_package
from .cupti import MEMCPY, TRANSFER
from .timeline import Timeline

TAKEN, LEFT, NOT_OURS = "taken", "left", "never ours"
FILLS, MASKED_WRITES = "contiguous copies and fills", "writes by a mask"
_LAUNCHES = "cupyops._runtime.generated"  # the module of every function that launches
# The launches of a group that writes are made from the program's own frame, so they go by name.
_FUSED_KERNEL = re.compile(r"_Z\d+(untuned_)?(map|reduce|sweep|loop)I.*(7Planned|7Untuned|5Taped)I")
_COMMAND = "cupyops._cli.commands.run"
_LEAVES = "cupyops._accelerate.cupy.taking", "leave"
_ON_THE_WAY_TO_CUPY = "<left to CuPy>"  # a frame that borrows the program's line
# CuPy 14.3 makes its FFTs through nvmath, which rests on the `cuda` packages.
_ARRAY_LIBRARIES = {"cuda", "cupy", "cupyx", "cupyops", "numpy", "nvmath", "torch"}
# By words in a kernel's name.
_KINDS_OF_WORK = {
    "matrix products": "gemm|gemv|cutlass|nvjet|cublas|xmma",
    "FFTs": "fft",
    "reductions": r"reduce|cupy_(cub_|nan)?(sum|prod|mean|var|(arg)?(min|max)|any|all)(?![a-z])",
    MASKED_WRITES: "cupy_scatter_update_mask",
    "transfers to or from the host": TRANSFER,
    FILLS: MEMCPY,
}

# Of a frame on the stack: whose code it runs, and what ours is doing.
_Role = Literal["program", "package", "Python", "array library", "launch", "leaving", "command"]


class Line(NamedTuple):
    file: str
    number: int


class Origin(NamedTuple):
    file: str
    line: int
    fate: str
    reason: str = ""
    function: str = ""  # of an installed package, if that did the work for the line
    callers: tuple[Line, ...] = ()  # the program's own, each once

    @property
    def package(self) -> str:
        return self.function.partition(".")[0]


Totals = Mapping[Origin, tuple[float, int]]  # the GPU's seconds, and the launches


def added_up(work: Iterable[tuple[Origin, float, int]]) -> Totals:
    totals: dict[Origin, tuple[float, int]] = {}
    for origin, seconds, launches in work:
        so_far = totals.get(origin, (0, 0))
        totals[origin] = so_far[0] + seconds, so_far[1] + launches
    return totals


@lru_cache(maxsize=4096)
def _role_of(module: str, file: str, function: str) -> _Role:
    package = module.partition(".")[0]
    if module == _COMMAND:
        return "command"
    if module == _LAUNCHES:
        return "launch"
    if (module, function) == _LEAVES:
        return "leaving"
    if package in _ARRAY_LIBRARIES or function == _ON_THE_WAY_TO_CUPY:
        return "array library"
    if is_of_a_package(file):
        return "package"
    return "Python" if package in sys.stdlib_module_names else "program"


def _outwards_from(frame: FrameType | None) -> Iterator[tuple[FrameType, _Role]]:
    """As far as the command that started the program."""
    while frame:
        code = frame.f_code
        role = _role_of(str(frame.f_globals.get("__name__")), code.co_filename, code.co_name)
        if role == "command":
            return
        yield frame, role
        frame = frame.f_back


def _line_of(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno or 0)


def origin_and_frame_of(innermost: FrameType | None) -> tuple[Origin, FrameType | None]:
    """The innermost line outside installed packages; or failing that, outside array libraries.

    Only the first has its frame.
    """
    fate, reason, function, found = NOT_OURS, "", "", Line("<no Python line>", 0)
    for frame, role in (frames := _outwards_from(innermost)):
        if role == "program":
            callers = {_line_of(x): None for x, own in frames if own == "program"}
            return Origin(*_line_of(frame), fate, reason, function, tuple(callers)), frame
        if role == "launch" and fate == NOT_OURS:
            fate = TAKEN
        elif role == "leaving" and fate == NOT_OURS:
            fate, reason = LEFT, frame.f_locals["reason"]
        elif role in ("package", "Python") and not found.number:
            found = _line_of(frame)
        if role == "package" and not function:
            function = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
    return Origin(*found, fate, reason, function), None


def origin_of(innermost: FrameType | None) -> Origin:
    return origin_and_frame_of(innermost)[0]


def kind_of_work(kernel: str) -> str:
    matching = (kind for kind, words in _KINDS_OF_WORK.items() if re.search(words, kernel, re.I))
    return next(matching, "other kernels")


class Attribution:
    """Takes a Tracer's two kinds of call."""

    def __init__(self) -> None:
        self.times_queued = 0
        self._numbers = {origin_of(None): 0}
        self._by_correlation = array("I")  # a dict would outgrow a long program's own memory
        self._seconds = defaultdict[tuple[int, str], float](float)
        self._launches = Counter[tuple[int, str]]()
        self._busy, self._first, self._last = Timeline(), 0, 0

    def queued(self, correlation: int) -> None:
        known, numbers = self._by_correlation, self._numbers
        if correlation >= len(known):
            known.frombytes(bytes(known.itemsize * (correlation + 1)))
        self.times_queued += 1
        known[correlation] = numbers.setdefault(origin_of(sys._getframe()), len(numbers))

    def finished(self, correlation: int, kernel: str, start: int, end: int) -> None:
        """The times are in nanoseconds."""
        known = self._by_correlation
        key = known[correlation] if correlation < len(known) else 0, kernel
        self._seconds[key] += (end - start) / 1e9
        self._launches[key] += 1
        self._busy.add(start, end)
        self._first, self._last = min(self._first or start, start), max(self._last, end)

    def busy_seconds(self) -> float:
        return self._busy.length() / 1e9

    def elapsed_seconds(self) -> float:
        """From the start of the first work to the end of the last."""
        return (self._last - self._first) / 1e9

    def _by_kernel(self) -> Iterator[tuple[Origin, float, int]]:
        origins = {number: origin for origin, number in self._numbers.items()}
        for (number, kernel), seconds in self._seconds.items():
            origin = origins[number]
            if _FUSED_KERNEL.match(kernel):
                origin = origin._replace(fate=TAKEN, reason="")
            elif origin.fate == NOT_OURS:
                origin = origin._replace(reason=kind_of_work(kernel))
            yield origin, seconds, self._launches[number, kernel]

    def totals(self) -> Totals:
        """For work that was never ours, the reason is its kind."""
        return added_up(self._by_kernel())
