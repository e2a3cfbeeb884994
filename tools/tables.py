"""The manual's page of results, as tables that read well in a clone."""

from collections import Counter
from fnmatch import fnmatch
from operator import truediv
from statistics import geometric_mean

from cupyops._cli.bench import processes, report
from cupyops._cli.bench.report import Table

from .markdown import markdown
from .recorded import Recorded

# Those that the README shows, with their labels.
HEADLINE_SUITES = {
    **{name: f"transpose\n{name}" for name in ("ttc57", "real", "random", "views")},
    "power": "power",
    "elementwise": "element-wise\nwork",
    "reductions": "reductions",
}
_SUITE_LABELS = {
    "fused": "fused: transposes with arithmetic",
    "groups": "groups, under `fuse`",
    "idioms": "idioms, under `fuse`",
}
_PROGRAM_GROUPS = {
    "CuPy: ordinary programs on large arrays": "ordinary: *, large",
    "CuPy: the same on small arrays": "ordinary: *, small",
    "CuPy: programs that were chosen for their copies and powers": "cupy: *",
}
_PERCENT = "Percent of the memory limit."
_ACCELERATED = "The first column is CuPy code under `accelerate()`."


def _summary(values: list[float]) -> str:
    """Its spaces do not break, or a browser would put each cell on two lines."""
    return f"{geometric_mean(values):.1f}\u00a0/\u00a0{min(values):.1f}" if values else ""


def _scaled(rows: Table, unit: str, scale: float) -> str:
    body = (
        [f"`{name}`", *(f"{float(f'{scale * t:.3g}'):,g}" for t in times.values())]
        for name, times in rows.items()
    )
    return markdown([unit, *next(iter(rows.values()))], body)


def _with_ratio(rows: Table, unit: str, scale: float) -> str:
    return _scaled(report.with_ratio(rows, scale), unit, scale)


def _losses(speeds: dict[str, Table]) -> str:
    losses = [
        [
            suite,
            f"`{case}`",
            f"{row['cupyops']:.1f}",
            f"{max(row.values()):.1f} ({max(row, key=row.__getitem__)})",
        ]
        for suite, cases in speeds.items()
        for case, row in cases.items()
        if max(row.values()) > row["cupyops"] + 0.1
    ]
    return markdown(["Suite", "Case", "cupyops", "Fastest"], losses) if losses else "None.\n"


def speed_ups(recorded: Recorded, group: str, benchmark: str = "Programs") -> list[float]:
    """Of the programs whose names match one of _PROGRAM_GROUPS."""
    times = recorded.table(benchmark)
    return [truediv(*row.values()) for name, row in times.items() if fnmatch(name, group)]


def _program_groups(recorded: Recorded, benchmark: str) -> str:
    groups = {label: speed_ups(recorded, x, benchmark) for label, x in _PROGRAM_GROUPS.items()}
    rows = (
        [label, f"{geometric_mean(x):.2f}", f"{min(x):.2f}"] for label, x in groups.items() if x
    )
    return markdown(["Speed-up", "Geometric mean", "Worst"], rows)


def process_speed_ups(recorded: Recorded, run: str, mode: str) -> list[float]:
    times = recorded.table("Processes")
    rows = (times[f"{run} run: {name}"] for name in processes.SCRIPTS if name != processes.LOOP)
    return [row["plain"] / row[mode] for row in rows]


def _whole_processes(recorded: Recorded) -> str:
    def cell(run: str, mode: str) -> str:
        found = process_speed_ups(recorded, run, mode)
        return f"{geometric_mean(found):.2f} / {min(found):.2f}"

    rows = ([f"{x} run", cell(x, "accelerated"), cell(x, "fused")] for x in processes.RUNS)
    return markdown(["Speed-up", "accelerated", "fused"], rows)


def _drawn_cases(recorded: Recorded, benchmark: str, title: str) -> str:
    rows = (
        [summary, *(f"{100 / time:.1f}" for time in times.values())]
        for summary, times in recorded.table(benchmark).items()
    )
    return markdown([title, "cupyops", "cupy"], rows)


def _suites(recorded: Recorded) -> str:
    speeds = recorded.speeds()
    libraries = [x for x in report.LIBRARIES if any(report.column(c, x) for c in speeds.values())]
    rows = (
        [
            _SUITE_LABELS.get(name, name),
            *(_summary(report.column(cases, x)) for x in libraries),
        ]
        for name, cases in speeds.items()
    )
    return markdown(["Suite", *libraries], rows)


def _cases(cases: Table) -> str:
    libraries = [x for x in report.COLUMNS if report.column(cases, x)]
    rows = (
        [f"`{name}`", *(f"{row[x]:.0f}" if x in row else "" for x in libraries)]
        for name, row in cases.items()
    )
    return markdown(["Case", *libraries], rows)


def _survey_cell(recorded: Recorded, group: str, library: str) -> str:
    speeds = recorded.survey()
    found = [speeds.get((group, summary, library)) for summary in report.SURVEY_SUMMARIES]
    return " / ".join(f"{speed:.1f}" for speed in found if speed)


def _survey(recorded: Recorded) -> str:
    surveyed = {key[::2] for key in recorded.survey()}
    in_graphs = [x for x in report.SURVEY_COLUMNS if x != report.EAGER]
    libraries = [x for x in in_graphs if any(x == own for _, own in surveyed)]
    rows = (
        [group, *(_survey_cell(recorded, group, x) for x in libraries)]
        for group in report.SURVEY_GROUPS
    )
    return markdown(["Arrays", *libraries], rows)


def _in_place(recorded: Recorded) -> str:
    peaks = recorded.values("InPlaceMemory")
    rows = (
        [f"`{name}`", f"{row['cupyops']:.0f}", f"{peaks[(name,)] / 2**20:.0f}"]
        for name, row in recorded.speeds()["in-place"].items()
    )
    return markdown(["2 GB", "Percent of the memory limit", "Workspace, MiB"], rows)


def _measured_at(commits: dict[str, str]) -> str:
    """From each part's name to its commit. A release measures them all at one."""
    (usual, _), *others = Counter(commits.values()).most_common()
    exceptions = [
        f"{', '.join(name for name, own in commits.items() if own == other)} at `{other}`"
        for other, _ in others
    ]
    but = f", but for these: {'; '.join(exceptions)}" if others else ""
    return f"The figures are those of commit `{usual}`{but}."


def _of_suites(recorded: Recorded) -> dict[str, str]:
    return {f"`{suite}`": commit for suite, commit in recorded.suite_commits().items()}


def results_page() -> str:
    recorded, h200 = Recorded(), Recorded("H200", with_peers=False)
    speeds, facts, commits = recorded.speeds(), recorded.facts, _of_suites(recorded)
    machine = facts.pop("machine").replace("-", " ")
    cold = {work: {"cupyops": seconds} for (work,), seconds in recorded.values("FirstCall").items()}

    def heading(title: str, benchmark: str = "", words: str = "") -> str:
        """A suite's section needs no benchmark, since its commit is known already."""
        if benchmark:
            commits[f'"{title}"'] = recorded.commit(benchmark)
        return f"## {title}\n\n{words}".rstrip() + "\n"

    parts = [
        "## Suites\n\nPercent of the memory limit: geometric mean / worst case.\n",
        _suites(recorded),
        heading(
            "Survey",
            "Survey",
            "Random permutations in replayed graphs, in percent of a flat copy's speed: "
            "geometric mean / tenth percentile / worst case.",
        ),
        _survey(recorded),
        heading("Element-wise work", words=f"{_PERCENT} {_ACCELERATED}"),
        _cases(speeds["elementwise"]),
        _drawn_cases(recorded, "UfuncSurvey", "300 random ufuncs, dtypes and layouts"),
        heading("Reductions", words=f"{_PERCENT} {_ACCELERATED}"),
        _cases(speeds["reductions"]),
        _drawn_cases(
            recorded, "ReductionSurvey", "300 random reductions, dtypes, axes and layouts"
        ),
        heading("Fused expressions", words=f"{_PERCENT} The first column is under `fuse`."),
        _cases(speeds["groups"]),
        heading("Fused idioms", words=f"{_PERCENT} The first column is under `fuse`."),
        _cases(speeds["idioms"]),
        heading("Masks, gaps and mixed orders", words=_PERCENT),
        _cases(speeds["awkward"]),
        _scaled(recorded.table("Chains"), "float32, ms", 1e3),
        heading("Arithmetic on the way", words=_PERCENT),
        _cases(speeds["fused"]),
        heading("In place"),
        _in_place(recorded),
        "## Where we lose\n\nThe cases in which a peer is ahead by more than a tenth of a point.\n",
        _losses(speeds),
        heading(
            "Whole programs",
            "Programs",
            "Without and with `accelerate()`. The ratio is the speed-up.",
        ),
        _with_ratio(recorded.table("Programs"), "Warm run, ms", 1e3),
        _program_groups(recorded, "Programs"),
        heading("Fused programs", "FusedPrograms", "As written, and under `run --fuse`."),
        _with_ratio(recorded.table("FusedPrograms"), "Warm run, ms", 1e3),
        _program_groups(recorded, "FusedPrograms"),
        heading(
            "First runs",
            "Processes",
            "Short scripts from start to exit: plain, under `run`, and under `run --fuse`. "
            "The speed-ups are the geometric mean / worst case, without the loop.",
        ),
        _whole_processes(recorded),
        _scaled(recorded.table("Processes"), "Seconds", 1),
        heading(
            "First runs in one process",
            "FirstRuns",
            "Each program of a group runs once, and all of them in one new process.",
        ),
        _with_ratio(recorded.table("FirstRuns"), "Seconds", 1),
        _with_ratio(recorded.table("FusedFirstRuns"), "Seconds", 1),
        heading("Host time", "HostTime", "The peer is the array's own library."),
        _with_ratio(recorded.table("HostTime"), "Warm call, on 32x32 unless it says, µs", 1e6),
        heading("New shapes", "NewShapes"),
        _scaled(recorded.table("NewShapes"), "With the kernel compiled, µs", 1e6),
        _scaled(cold, "From an empty kernel cache, seconds", 1),
        heading("New extents", "NewExtents"),
        _scaled(recorded.table("NewExtents"), "With a new `n` in each call, µs", 1e6),
        heading(
            "Frameworks",
            "TorchTraining",
            "The first two columns of each table run cupyops' kernels.",
        ),
        _scaled(recorded.table("TorchTraining"), "Forward and backward, µs", 1e6),
        _scaled(recorded.table("JaxJit"), "One operation, µs", 1e6),
        heading("Streaming from the host", "Streamed"),
        _scaled(recorded.table("Streamed"), "4 GiB, seconds", 1),
        heading("On an H200"),
        f"A copy ran at {h200.copy_rate() / 1e9:,.0f} GB/s. "
        f"{_measured_at(_of_suites(h200) | {'the survey': h200.commit('Survey')})}\n",
        _survey(h200),
        _suites(h200),
    ]
    opening = [
        "<!-- Written by python -m tools.figures -->\n",
        "# Results\n",
        f"Measured by `cupyops bench` on one {machine}, where a copy ran at "
        f"{recorded.copy_rate() / 1e9:,.0f} GB/s, "
        f"with {', '.join(f'{name} {version}' for name, version in facts.items())}. "
        "[Performance](performance.md) has the method.\n",
        f"{_measured_at(commits)}\n",
    ]
    return "\n".join(opening + parts)
