"""Turns measurements into percentages of the memory limit, and prints them."""

from collections.abc import Callable, Iterable, Iterator
from operator import truediv
from statistics import geometric_mean
from typing import Any

import numpy as np

from .peers import CUPY_FUSE, PEERS
from .suites import twins

Table = dict[str, dict[str, float]]  # row -> library -> figure

LIBRARIES = ("cupyops", *PEERS)
COLUMNS = (*LIBRARIES, CUPY_FUSE)
EAGER = "eager"  # cupyops outside a graph
SURVEY_COLUMNS = ("cupyops", EAGER, "torch", "torch.compile")
TOLERATED_LAG = 0.97  # a case under this fraction of the fastest peer's speed is marked
SURVEY_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "geometric mean": geometric_mean,
    "tenth percentile": lambda speeds: float(np.percentile(speeds, 10)),
    "worst": min,
}
SURVEY_GROUPS = ("200 MB", "200 MB, uint8", "12 MB", "2 MB")
_SLOWEST_SHOWN = 5
_TABLES = {
    "host": ("microseconds a call on 32x32", 1e6),
    "new": ("microseconds", 1e6),
    "extents": ("microseconds a call", 1e6),
    "chains": ("milliseconds a call", 1e3),
    "training": ("microseconds for both passes", 1e6),
    "jit": ("microseconds an operation", 1e6),
    "programs": ("milliseconds a warm run", 1e3),
    "fused-programs": ("milliseconds a warm run", 1e3),
    "processes": ("seconds from start to exit", 1),
    "first-runs": ("seconds for all the programs", 1),
    "fused-first-runs": ("seconds for all the programs", 1),
    "cold": ("from an empty kernel cache", 1),
    "streamed": ("seconds for 4 GiB", 1),
}


def percentages(results: dict[str, Any], suite: str) -> dict[str, dict[str, float]]:
    """case -> library -> percent of the memory limit."""
    return {
        name: {
            library: 100 * case["bytes"] / seconds / results["copy_rate"]
            for library, seconds in case["seconds"].items()
        }
        for name, case in results["suites"][suite].items()
    }


def column(cases: dict[str, dict[str, float]], library: str) -> list[float]:
    return [speeds[library] for speeds in cases.values() if library in speeds]


def lags(speeds: dict[str, float]) -> bool:
    return speeds["cupyops"] < TOLERATED_LAG * max(speeds.values())


def _row(label: str, cells: Iterable[Any], note: str = "") -> str:
    texts = ("-" if c is None else c if isinstance(c, str) else f"{c:.1f}" for c in cells)
    return f"{label:<44}{''.join(f'{text:>14}' for text in texts)}  {note}".rstrip()


def _suite(results: dict[str, Any], suite: str) -> Iterator[str]:
    cases = percentages(results, suite)
    libraries = [library for library in COLUMNS if column(cases, library)]
    clean = (
        percentages(results, "power") if suite == "data" and "power" in results["suites"] else {}
    )
    twin_names = twins()
    yield _row(f"{suite}: % of the memory limit", libraries)
    for name, speeds in cases.items():
        note = "behind a peer" if lags(speeds) else ""
        if twin := clean.get(twin_names.get(name, "")):
            note = f"{speeds['cupyops'] / twin['cupyops']:.0%} of its clean twin"
        if suite == "in-place":
            note = f"{results['suites'][suite][name]['peak_bytes'] / 2**20:.0f} MiB of workspace"
        yield _row(name, map(speeds.get, libraries), note)
    for label, summary in (("geometric mean", geometric_mean), ("worst", min)):
        yield _row(label, (summary(column(cases, library)) for library in libraries))


def survey_groups(survey: dict[str, Table]) -> dict[str, Table]:
    """size -> case -> library -> percent of a flat copy. Large uint8 cases make a group too."""
    groups = {}
    for size, times in survey.items():
        groups[size] = {
            name: {
                x: 100 * row.get(f"{x} copy", row["copy"]) / row[x]
                for x in SURVEY_COLUMNS
                if x in row
            }
            for name, row in times.items()
        }
        if f"{size}, uint8" in SURVEY_GROUPS:
            groups[f"{size}, uint8"] = {n: x for n, x in groups[size].items() if "uint8" in n}
    return groups


def _survey(group: str, cases: Table) -> Iterator[str]:
    libraries = [library for library in SURVEY_COLUMNS if column(cases, library)]
    yield _row(f"survey, {group}: % of a flat copy", libraries)
    for label, summary in SURVEY_SUMMARIES.items():
        yield _row(label, (summary(column(cases, library)) for library in libraries))
    for name in sorted(cases, key=lambda name: cases[name]["cupyops"])[:_SLOWEST_SHOWN]:
        yield _row(name, map(cases[name].get, libraries))


def _table(title: str, rows: dict[str, dict[str, float]], scale: float) -> Iterator[str]:
    yield _row(title, next(iter(rows.values())))
    for name, cells in rows.items():
        yield _row(name, (f"{value * scale:.4g}" for value in cells.values()))


def with_ratio(rows: dict[str, dict[str, float]], scale: float) -> dict[str, dict[str, float]]:
    """A last column of the first time over the second, which `scale` will then cancel."""
    return {name: row | {"ratio": truediv(*row.values()) / scale} for name, row in rows.items()}


def text(results: dict[str, Any]) -> str:
    sections = [[f"{results['device']}: the memory limit is {results['copy_rate'] / 1e9:.0f} GB/s"]]
    sections += [list(_suite(results, suite)) for suite in results["suites"]]
    sections += [list(_survey(*x)) for x in survey_groups(results.get("survey", {})).items()]
    if "sizes" in results:
        rows = {
            f"{operation}, {int(size) >> 10} KiB": seconds
            for size, operations in results["sizes"].items()
            for operation, seconds in operations.items()
        }
        by_operation = dict(sorted(rows.items(), key=lambda row: row[0].partition(",")[0]))
        sections.append(list(_table("sizes: microseconds a call", by_operation, 1e6)))
    for part, (title, scale) in _TABLES.items():
        if rows := results.get(part, {}):
            if part.removeprefix("fused-") in ("host", "programs", "first-runs"):
                rows = with_ratio(rows, scale)
            sections.append(list(_table(f"{part}: {title}", rows, scale)))
    return "\n\n".join("\n".join(lines) for lines in sections)
