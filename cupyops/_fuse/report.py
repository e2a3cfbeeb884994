"""What became of each group."""

from collections.abc import Iterable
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


@dataclass(frozen=True)
class FuseReport:
    """`fuse` documents the fields, which are public."""

    groups: tuple[Group, ...]

    def __str__(self) -> str:
        lines = []
        for group in self.groups:
            span = dict.fromkeys([str(group.first_line), str(group.last_line)])
            lines.append(f"{Path(group.file).name}:{'-'.join(span)}")
            if group.calls:
                kernels = f"{group.kernels} kernel{'s' * (group.kernels != 1)}"
                lines.append(f"  {_calls(group.calls)} ran as {kernels}, up to {group.ended_by}")
                lines += [f"  cut because {cut}" for cut in group.cuts]
            lines += [f"  {_calls(calls)} ran as written: {why}" for why, calls in group.left]
        return "\n".join(lines) or "cupyops.fuse has seen no work on CuPy's arrays"


def _calls(count: int) -> str:
    return f"{count:,} call{'s' * (count != 1)}"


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
    groups = [_group(site) for site in [*sites] if site.fused or site.left]
    return FuseReport(tuple(sorted(groups, key=lambda group: group[:2])))
