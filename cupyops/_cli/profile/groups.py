"""Guesses which calls `fuse` would join, from the order in which the program makes them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple

from ..._schedule.kernel import MAX_OPERATIONS
from .attribution import Origin, origin_and_frame_of
from .kinds import Kind

MAX_GROUPS = 1 << 16  # any later one is taken to gain nothing


class LikelyGroup(NamedTuple):
    """Calls from one pass through a function's code, with no other GPU work between them."""

    origin: Origin  # of the first
    kinds: tuple[Kind, ...]


@dataclass
class Traffic:
    """Sums over all of a group's runs."""

    runs: int = 0
    first_seconds: float = 0  # of the host's, up to the end of the first call
    later_seconds: float = 0
    bytes_apart: int = 0
    bytes_fused: int = 0


class Access(NamedTuple):
    """To one of a call's arrays."""

    address: int  # of its whole allocation
    size: int  # in bytes


@dataclass
class _Run:
    origin: Origin
    function: object  # its code, and the lines that called it
    instruction: int = -1  # of the last call
    kinds: list[Kind] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    bytes_apart: int = 0
    written: int = 0  # bytes of arrays that it did not make
    # By an allocation's address. The shifted views of a stencil are thus read once.
    made: set[int] = field(default_factory=set)
    read: dict[int, int] = field(default_factory=dict)
    unread: dict[int, int] = field(default_factory=dict)  # of those that it made

    def reads(self, address: int, size: int) -> None:
        self.bytes_apart += size
        self.unread.pop(address, None)
        if address not in self.made:
            self.read[address] = max(size, self.read.get(address, 0))

    def writes(self, address: int, size: int, is_new: bool) -> None:
        self.bytes_apart += size
        if is_new or address in self.made:
            self.made.add(address)
            self.unread[address] = size
        else:
            self.written += size

    def bytes_fused(self) -> int:
        """A new array that the group goes on to read is taken for a temporary."""
        return sum(self.read.values()) + self.written + sum(self.unread.values())


class TakenCall(NamedTuple):
    hook: FrameType
    kind: Kind
    inputs: Sequence[Access]
    results: Sequence[Access]
    are_results_new: bool
    host_seconds: float  # with those since the call before, if no other launch came between


class Grouping:
    def __init__(self) -> None:
        self.groups = defaultdict[LikelyGroup, Traffic](Traffic)
        self._run: _Run | None = None

    def add(self, call: TakenCall) -> None:
        origin, frame = origin_and_frame_of(call.hook)
        if origin.function or not frame:  # an installed package is not rewritten
            self.end_group()
            return
        run, function = self._run, (frame.f_code, origin.callers)
        goes_on = run and run.function == function and run.instruction < frame.f_lasti
        if not (run and goes_on and len(run.kinds) < MAX_OPERATIONS):
            self.end_group()
            self._run = run = _Run(origin, function)
        run.instruction = frame.f_lasti
        run.kinds.append(call.kind)
        run.seconds.append(call.host_seconds)
        for access in call.inputs:
            run.reads(*access)
        for access in call.results:
            run.writes(*access, call.are_results_new)
        # What follows a reduction, or a write to an older array, mostly needs another kernel.
        if call.kind.sample.reduces or run.written:
            self.end_group()

    def end_group(self) -> None:
        run, self._run = self._run, None
        if not run:
            return
        group = LikelyGroup(run.origin, tuple(run.kinds))
        if group in self.groups or len(self.groups) < MAX_GROUPS:
            traffic = self.groups[group]
            traffic.runs += 1
            traffic.first_seconds += run.seconds[0]
            traffic.later_seconds += sum(run.seconds[1:])
            traffic.bytes_apart += run.bytes_apart
            traffic.bytes_fused += run.bytes_fused()
