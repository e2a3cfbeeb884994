"""Charts and tables from the newest H100 results that include the peers.

The manual's build calls draw_charts. To rewrite the committed tables and the README's chart:
python -m tools.figures
"""

import ast
import json
from collections.abc import Iterable, Sequence
from itertools import product
from operator import truediv
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from asv_benchmarks import gpu
from cupyops._bench import latency, report, suites

ROOT = Path(__file__).parents[1]
STYLES = {
    "cupyops": ("#d62728", "o"),
    "cupy": ("#7f7f7f", "s"),
    "torch": ("#9467bd", "v"),
    "torch.compile": ("#1f77b4", "D"),
    "jax": ("#2ca02c", "^"),
}
Table = dict[str, dict[str, float]]  # row -> library -> figure


class Recorded:
    def __init__(self) -> None:
        files = (ROOT / "asv_benchmarks" / "results").glob("*H100*/*-existing.json")
        runs = (json.loads(path.read_text()) for path in files)
        with_peers = (run for run in runs if {"torch", "jax"} <= run["params"].keys())
        self.run = max(with_peers, key=lambda run: run["date"])

    def values(self, benchmark: str) -> dict[tuple[Any, ...], float]:
        entry = dict(
            zip(self.run["result_columns"], self.run["results"][f"gpu.{benchmark}.track_time"])
        )
        keys = product(*(map(ast.literal_eval, axis) for axis in entry["params"]))
        return {key: value for key, value in zip(keys, entry["result"]) if value and value == value}

    def table(self, benchmark: str) -> Table:
        rows: Table = {}
        for (row, library), value in self.values(benchmark).items():
            rows.setdefault(row, {})[library] = value
        return rows

    def copy_rate(self) -> float:
        """In bytes a second, from the time of a copy that moves as much as a known case."""
        case = suites.suites()["ttc57"][0]
        assert isinstance(case, suites.TransposeCase)
        moved = 2 * case.source.placeholder().nbytes
        return moved / self.values("TransposeTtc57")[case.name, "copy"]

    def speeds(self) -> dict[str, Table]:
        """suite -> case -> library -> percent of the memory limit."""
        return {
            benchmark.suite: {
                case: {name: 100 * times["copy"] / t for name, t in times.items() if name != "copy"}
                for case, times in self.table(benchmark.__name__).items()
            }
            for benchmark in gpu._Suite.__subclasses__()
        }


def _save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _suite_chart(name: str, cases: Table) -> Figure:
    figure = Figure((8, 1.2 + 0.19 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for library, (colour, marker) in STYLES.items():
        points = [
            (speeds[library], row) for row, speeds in enumerate(cases.values()) if library in speeds
        ]
        if points:
            order = 3 if library == "cupyops" else 2
            axes.scatter(*zip(*points), s=22, c=colour, marker=marker, label=library, zorder=order)
    axes.set_yticks(range(len(cases)), list(cases), fontsize=8)
    axes.set(xlim=(0, 106), ylim=(len(cases) - 0.4, -0.6), xlabel=f"{name}: % of the memory limit")
    axes.grid(color="#e5e5e5")
    figure.legend(loc="outside upper right", ncols=len(STYLES), frameon=False)
    return figure


def _size_chart(recorded: Recorded) -> Figure:
    figure, times = Figure((8, 3), layout="constrained"), recorded.values("SizeSweep")
    for axes, operation in zip(figure.subplots(1, 3, sharey=True), latency.OPERATIONS):
        for library in ("cupyops", "cupy"):
            line = [1e6 * times[size, operation, library] for size in latency.SWEEP_BYTES]
            axes.loglog(latency.SWEEP_BYTES, line, ".-", color=STYLES[library][0], label=library)
        axes.set(title=operation, xlabel="bytes in the array")
        axes.grid(color="#e5e5e5", which="both")
    figure.axes[0].set_ylabel("microseconds a call")
    figure.axes[0].legend()
    return figure


def _headline(speeds: dict[str, Table]) -> Figure:
    figure = Figure((8, 3), layout="constrained")
    axes, names = figure.subplots(), suites.SUITES_WITH_PEERS
    for place, (library, (colour, _)) in enumerate(STYLES.items()):
        means = [geometric_mean(report.column(speeds[name], library)) for name in names]
        bars = axes.bar(
            [i + 0.17 * (place - 2) for i in range(len(names))],
            means,
            0.16,
            color=colour,
            label=library,
        )
        axes.bar_label(bars, fmt="%.0f", fontsize=8)
    axes.set_xticks(range(len(names)), [n if n == "power" else f"transpose\n{n}" for n in names])
    axes.set(ylabel="% of a memory copy, H100\n(geometric mean)", ylim=(0, 105))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    return figure


def _summary(values: list[float]) -> str:
    return f"{geometric_mean(values):.1f} / {min(values):.1f}" if values else ""


def _scaled(rows: Table, unit: str, scale: float) -> str:
    body = (
        [f"`{name}`", *(f"{float(f'{scale * t:.3g}'):,g}" for t in times.values())]
        for name, times in rows.items()
    )
    return _markdown([unit, *next(iter(rows.values()))], body)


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
    return _markdown(["Suite", "Case", "cupyops", "Fastest"], losses) if losses else "None.\n"


def cupy_speed_up(recorded: Recorded) -> float:
    times = recorded.table("Programs")
    return geometric_mean(
        truediv(*row.values()) for name, row in times.items() if name.startswith("cupy")
    )


def results_page() -> str:
    recorded = Recorded()
    speeds, facts = recorded.speeds(), dict(recorded.run["params"])
    machine = facts.pop("machine").replace("-", " ")
    cold = {work: {"cupyops": seconds} for (work,), seconds in recorded.values("FirstCall").items()}
    suites_table = _markdown(
        ["Suite", *STYLES],
        (
            [name, *(_summary(report.column(cases, x)) for x in STYLES)]
            for name, cases in speeds.items()
        ),
    )
    parts = [
        "<!-- Written by python -m tools.figures -->\n",
        "# Results\n",
        f"Measured by `python -m cupyops bench` on one {machine}, where a copy ran at "
        f"{recorded.copy_rate() / 1e9:,.0f} GB/s; at commit `{recorded.run['commit_hash'][:8]}`, "
        f"with {', '.join(f'{name} {version}' for name, version in facts.items())}. "
        "[Performance](performance.md) has the method.\n",
        "## Suites\n\nPercent of the memory limit: geometric mean / worst case.\n",
        suites_table,
        "## Where we lose\n\nThe cases in which a peer is ahead by more than a tenth of a point.\n",
        _losses(speeds),
        "## Whole programs\n\nWithout and with `accelerate()`. The ratio is the speed-up.\n",
        _scaled(report.with_ratio(recorded.table("Programs"), 1e3), "Warm run, ms", 1e3),
        f"The geometric mean of the CuPy programs' ratios is {cupy_speed_up(recorded):.2f}.\n",
        _scaled(
            report.with_ratio(recorded.table("FirstRuns"), 1), "Every program once, seconds", 1
        ),
        "## Host time\n\nThe peer is the array's own library.\n",
        _scaled(report.with_ratio(recorded.table("HostTime"), 1e6), "Warm call on 32x32, µs", 1e6),
        "## New shapes\n",
        _scaled(recorded.table("NewShapes"), "With the kernel compiled, µs", 1e6),
        _scaled(cold, "From an empty kernel cache, seconds", 1),
        "## Frameworks\n\nThe first two columns of each table run cupyops' kernels.\n",
        _scaled(recorded.table("TorchTraining"), "Forward and backward, µs", 1e6),
        _scaled(recorded.table("JaxJit"), "One operation, µs", 1e6),
        "## Streaming from the host\n",
        _scaled(recorded.table("Streamed"), "4 GiB, seconds", 1),
    ]
    return "\n".join(parts)


def draw_charts(folder: Path) -> None:
    """Those that docs/charts.md shows."""
    recorded = Recorded()
    folder.mkdir(exist_ok=True)
    for name, cases in recorded.speeds().items():
        _save(_suite_chart(name, cases), folder / f"{name}.svg")
    _save(_size_chart(recorded), folder / "sizes.svg")


if __name__ == "__main__":
    _save(_headline(Recorded().speeds()), ROOT / "docs" / "headline.svg")
    (ROOT / "docs" / "results.md").write_text(results_page(), "utf-8")
