"""What became of each group and each loop."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, chain
from pathlib import Path
from types import CodeType
from typing import NamedTuple, TypeAlias

from .reading.syntax import is_operation
from .reading.trees import walk
from .reading.written import constants_within
from .sites import SITES, Site

SCREEN_LINES = 24
_LAUNCH_SECONDS, _STEP_SECONDS, _BYTES_A_SECOND = 1e-5, 2e-6, 3e12
_NO_WORK = "cupyops.fuse has seen no work on CuPy's arrays"
_WAYS_TO_ASK = "in_full(), run --full-report or %cupyops all"


class Group(NamedTuple):
    file: str
    first_line: int
    last_line: int
    calls: int  # that were fused
    kernels: int  # in each of those
    ended_by: str
    cuts: tuple[str, ...]  # why it has more than one kernel
    left: tuple[tuple[str, int], ...]  # each reason for running it as written, with its calls


class LoopRecord(NamedTuple):
    file: str
    first_line: int
    last_line: int
    turns: int  # that ran in its one kernel
    left: tuple[tuple[str, int], ...]  # each reason for running turns as written, with their count


Record: TypeAlias = Group | LoopRecord


@dataclass(frozen=True)
class FuseReport:
    """`fuse` documents the fields, which are public."""

    groups: tuple[Group, ...]
    loops: tuple[LoopRecord, ...] = ()
    _seconds: Mapping[Record, float] = field(default_factory=dict, repr=False, compare=False)

    def _paragraphs(self) -> list[list[str]]:
        """The costliest first. A loop comes before a group that is all of its cost."""
        records = list[Record]([*self.loops, *self.groups])
        records.sort(key=lambda x: (-self._seconds.get(x, 0), x[:2]))
        return [*map(_paragraph, records)]

    def in_full(self) -> str:
        """Every group and loop, where printing the report gives one screen of them."""
        return "\n".join(chain(*self._paragraphs())) or _NO_WORK

    def __str__(self) -> str:
        paragraphs = self._paragraphs()
        if sum(map(len, paragraphs)) <= SCREEN_LINES:
            return self.in_full()
        count = max(sum(end < SCREEN_LINES for end in accumulate(map(len, paragraphs))), 1)
        rest = f"{len(paragraphs) - count:,} more cost less. For those, use {_WAYS_TO_ASK}."
        return "\n".join([*chain(*paragraphs[:count]), rest])


def _paragraph(record: Record) -> list[str]:
    span = dict.fromkeys([str(record.first_line), str(record.last_line)])
    told = _about_group(record) if isinstance(record, Group) else _about_loop(record)
    return [f"{Path(record.file).name}:{'-'.join(span)}", *(f"  {line}" for line in told)]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _about_group(group: Group) -> Iterator[str]:
    if group.calls:
        calls, kernels = _counted(group.calls, "call"), _counted(group.kernels, "kernel")
        yield f"{calls} ran as {kernels}, up to {group.ended_by}"
        yield from (f"cut because {cut}" for cut in group.cuts)
    yield from (f"{_counted(calls, 'call')} ran as written: {why}" for why, calls in group.left)


def _about_loop(loop: LoopRecord) -> Iterator[str]:
    if loop.turns:
        yield f"{_counted(loop.turns, 'turn')} of the loop ran in one kernel"
    for why, turns in loop.left:
        which = f"{_counted(turns, 'turn')} of the loop" if turns else "the loop"
        yield f"{which} ran step by step: {why}"


def _loops(site: Site) -> Iterator[LoopRecord]:
    """Its own, if it is a loop's; and those round it that have no site to count their turns."""
    source, (node, *_) = site.source, site.source.statements
    if source.loop:
        turns = sum(x.executable.turns for x in [*site.traced.values()])
        left = tuple((str(reason), count) for reason, count in site.left.most_common())
        yield LoopRecord(source.file, node.lineno, node.end_lineno or node.lineno, turns, left)
    for first, last, reason in source.loops_left:
        yield LoopRecord(source.file, first, last, 0, ((reason, 0),))


def _group(site: Site) -> Group:
    source = site.source
    first, last = source.statements[0], source.statements[-1]
    ran = [x.executable for x in [*site.traced.values()] if x.executable]
    kernels, cuts = (ran[-1].kernels, ran[-1].cuts) if ran else (0, ())
    left = tuple((str(reason), calls) for reason, calls in site.left.most_common())
    span = first.lineno, last.end_lineno or last.lineno
    ending = ": ".join(filter(None, (source.steps[-1].ending, site.cut_by)))
    return Group(source.file, *span, site.fused, kernels, ending, cuts, left)


def sites_within(code: CodeType) -> list[Site]:
    keys = dict.fromkeys(x for x in constants_within(code) if type(x) is str and x in SITES)
    return [site for key in keys for site in (SITES[key], *SITES[key].shorter.values())]


def _seconds_of(site: Site, record: Record) -> float:
    """Very roughly, from its launches and the size of its arrays. It only orders the report."""
    source = site.source
    if isinstance(record, LoopRecord):
        return record.turns * len(source.steps) * _STEP_SECONDS
    operations = sum(is_operation(x, ()) for x in walk(*source.statements))
    launches = record.calls * record.kernels + site.left.total() * max(operations, 1)
    return launches * max(3 * site.array_bytes / _BYTES_A_SECOND, _LAUNCH_SECONDS)


def _lies_within(inner: Record, outer: Record) -> bool:
    is_between = outer.first_line <= inner.first_line and inner.last_line <= outer.last_line
    return inner.file == outer.file and is_between


def report_of(sites: Iterable[Site]) -> FuseReport:
    used = [site for site in [*sites] if site.fused or site.left]
    groups = [(site, _group(site)) for site in used if not site.source.loop]
    loops = [(site, loop) for site in used for loop in _loops(site)]
    both = list[tuple[Site, Record]]([*groups, *loops])
    own = {record: _seconds_of(site, record) for site, record in both}
    totals = {x: sum(own[y] for y in own if _lies_within(y, x)) for _, x in loops}
    return FuseReport(
        tuple(sorted((group for _, group in groups), key=lambda group: group[:2])),
        tuple(sorted(totals)),
        own | totals,
    )
