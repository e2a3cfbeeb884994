"""Prints a profile."""

import linecache
import os
from collections import defaultdict
from collections.abc import Iterator

from .attribution import Origin, Totals, added_up
from .figures import Profile, Times

_LINES_SHOWN, _SOURCE_WIDTH = 20, 70


def _fate(origin: Origin) -> str:
    return f"{origin.fate}: {origin.reason}" if origin.reason else origin.fate


def _opening(times: Times) -> Iterator[str]:
    gpu, compiling = (f"{x:,.3f} s ({x / times.wall:.0%})" for x in (times.gpu, times.compiling))
    yield f"The program ran for {times.wall:,.3f} s."
    yield f"The GPU was busy for {gpu}, and compiling took {compiling}."
    if times.host_sets_the_pace:
        yield "The host sets the pace: between its first and last work, the GPU mostly waited."
    else:
        yield "The GPU sets the pace, between its first and last work."


def _by_line(totals: Totals) -> Totals:
    """Whatever called it."""
    return added_up((origin._replace(callers=()), *own) for origin, own in totals.items())


def text(profile: Profile) -> str:
    totals, times = _by_line(profile.totals), profile.times
    whole = sum(seconds for seconds, _ in totals.values())
    if not whole:
        return "cupyops saw no work on a GPU"
    lines = [*_opening(times), "", f"{'GPU ms':>10}{'share':>7}{'launches':>10}  line"]
    for origin in sorted(totals, key=totals.__getitem__, reverse=True)[:_LINES_SHOWN]:
        (seconds, launches), place = totals[origin], os.path.basename(origin.file)
        figures = f"{1e3 * seconds:>10,.2f}{seconds / whole:>7.0%}{launches:>10,}"
        lines.append(f"{figures}  {place}:{origin.line}  {_fate(origin)}")
        if source := linecache.getline(origin.file, origin.line).strip():
            lines.append(f"{'':<31}{source[:_SOURCE_WIDTH]}")
        if origin.function:
            lines.append(f"{'':<31}in {origin.function}")
    by_fate = defaultdict[str, float](float)
    for origin, (seconds, _) in totals.items():
        by_fate[_fate(origin)] += seconds
    lines += ["", f"{1e3 * whole:>10,.2f}{1:>7.0%}  in all"]
    for fate, seconds in sorted(by_fate.items(), key=lambda item: -item[1]):
        lines.append(f"{1e3 * seconds:>10,.2f}{seconds / whole:>7.0%}  {fate}")
    return "\n".join(lines)
