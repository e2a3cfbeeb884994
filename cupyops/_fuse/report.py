"""What became of each group."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from .reading.written import constants_within
from .sites import SITES, Site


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


@dataclass(frozen=True)
class FuseReport:
    """`fuse` documents the fields, which are public."""

    groups: tuple[Group, ...]
    loops: tuple[LoopRecord, ...] = ()

    def __str__(self) -> str:
        lines, both = [], list[Group | LoopRecord]([*self.loops, *self.groups])
        for own in sorted(both, key=lambda x: x[:2]):
            span = dict.fromkeys([str(own.first_line), str(own.last_line)])
            lines.append(f"{Path(own.file).name}:{'-'.join(span)}")
            told = _about_group(own) if isinstance(own, Group) else _about_loop(own)
            lines += [f"  {line}" for line in told]
        return "\n".join(lines) or "cupyops.fuse has seen no work on CuPy's arrays"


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


def report_of(sites: Iterable[Site]) -> FuseReport:
    used = [site for site in [*sites] if site.fused or site.left]
    groups = [_group(site) for site in used if not site.source.loop]
    loops = {loop for site in used for loop in _loops(site)}
    return FuseReport(tuple(sorted(groups, key=lambda group: group[:2])), tuple(sorted(loops)))
