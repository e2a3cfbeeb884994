"""Prints a profile, and what it means for the program."""

import linecache
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping

from .attribution import LEFT, NOT_OURS, TAKEN, Origin

_LINES_SHOWN, _SOURCE_WIDTH = 20, 70
_LAUNCH_SECONDS = 10e-6  # of the host's time, roughly
_MUCH, _SOME = 0.3, 0.1  # of the GPU's time

Totals = Mapping[Origin, tuple[float, int]]


def _fate(origin: Origin) -> str:
    return f"{origin.fate}: {origin.reason}" if origin.reason else origin.fate


def _advice(totals: Totals, whole: float) -> Iterator[str]:
    def share(fate: str, word: str = "") -> float:
        own = (t for x, (t, _) in totals.items() if x.fate == fate and word in x.reason)
        return sum(own) / whole

    waiting = sum(share(LEFT, word) for word in ("compiling", "not yet", "at once"))
    if whole < _LAUNCH_SECONDS * sum(launches for _, launches in totals.values()):
        yield (
            "The kernels are shorter than their launches, so Python sets the pace and cupyops "
            "changes little. Work on larger arrays, or replay a CUDA graph."
        )
    elif share(TAKEN) + waiting >= _MUCH:
        yield "cupyops can take much of this program. Time it with and without `cupyops run`."
    else:
        yield "cupyops can take little of this program. The lines at the top are those to change."
    if share(LEFT, "compiling") >= _SOME:
        yield "Some kernels were still compiling. The next run will find them on disk."
    if share(LEFT) - waiting >= _SOME:
        yield 'Much was left to CuPy. "The report" in the manual explains each reason.'
    if share(NOT_OURS, "transfers") >= _SOME:
        yield "Transfers take a large share. Keep the arrays on the GPU between steps."


def text(totals: Totals) -> str:
    whole = sum(seconds for seconds, _ in totals.values())
    if not whole:
        return "cupyops saw no work on a GPU"
    lines = [f"{'GPU ms':>10}{'share':>7}{'launches':>10}  line"]
    for origin in sorted(totals, key=totals.__getitem__, reverse=True)[:_LINES_SHOWN]:
        (seconds, launches), place = totals[origin], os.path.basename(origin.file)
        figures = f"{1e3 * seconds:>10,.2f}{seconds / whole:>7.0%}{launches:>10,}"
        lines.append(f"{figures}  {place}:{origin.line}  {_fate(origin)}")
        if source := linecache.getline(origin.file, origin.line).strip():
            lines.append(f"{'':<31}{source[:_SOURCE_WIDTH]}")
    by_fate = defaultdict[str, float](float)
    for origin, (seconds, _) in totals.items():
        by_fate[_fate(origin)] += seconds
    lines += ["", f"{1e3 * whole:>10,.2f}{1:>7.0%}  in all"]
    for fate, seconds in sorted(by_fate.items(), key=lambda item: -item[1]):
        lines.append(f"{1e3 * seconds:>10,.2f}{seconds / whole:>7.0%}  {fate}")
    return "\n".join([*lines, "", *_advice(totals, whole)])
