"""Charts of the recorded results.

The manual's build calls draw_charts. To rewrite the committed tables and the README's chart:
python -m tools.figures
"""

from operator import truediv
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from cupyops._cli.bench import latency, report
from cupyops._cli.bench.report import Table

from .recorded import Recorded
from .tables import HEADLINE_SUITES, results_page

ROOT = Path(__file__).parents[1]
STYLES = {
    "cupyops": ("#d62728", "o"),
    "cupy": ("#7f7f7f", "s"),
    "torch": ("#9467bd", "v"),
    "torch.compile": ("#1f77b4", "D"),
    "jax": ("#2ca02c", "^"),
}


def _save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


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


def _programs_chart(times: Table) -> Figure:
    figure = Figure((8, 1.2 + 0.19 * len(times)), layout="constrained")
    axes, speed_ups = figure.subplots(), [truediv(*row.values()) for row in times.values()]
    bars = axes.barh(list(times), speed_ups, color=STYLES["cupyops"][0])
    axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color=STYLES["cupy"][0])
    axes.tick_params("y", labelsize=8)
    axes.set(ylim=(len(times) - 0.4, -0.6), xlabel="speed-up over the same program without cupyops")
    return figure


def _headline(speeds: dict[str, Table]) -> Figure:
    figure = Figure((9, 3), layout="constrained")
    axes, names = figure.subplots(), list(HEADLINE_SUITES)
    for place, (library, (colour, _)) in enumerate(STYLES.items()):
        columns = enumerate(report.column(speeds[name], library) for name in names)
        means = {i: geometric_mean(column) for i, column in columns if column}
        bars = axes.bar(
            [i + 0.17 * (place - 2) for i in means],
            list(means.values()),
            0.16,
            color=colour,
            label=library,
        )
        axes.bar_label(bars, fmt="%.0f", fontsize=8)
    axes.set_xticks(range(len(names)), list(HEADLINE_SUITES.values()))
    axes.set(ylabel="% of a memory copy, H100\n(geometric mean)", ylim=(0, 105))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    return figure


def draw_charts(folder: Path) -> None:
    """Those that docs/charts.md shows."""
    recorded = Recorded()
    folder.mkdir(exist_ok=True)
    for name, cases in recorded.speeds().items():
        _save(_suite_chart(name, cases), folder / f"{name}.svg")
    _save(_size_chart(recorded), folder / "sizes.svg")
    for name, benchmark in (("programs", "Programs"), ("fused-programs", "FusedPrograms")):
        _save(_programs_chart(recorded.table(benchmark)), folder / f"{name}.svg")


if __name__ == "__main__":
    _save(_headline(Recorded().speeds()), ROOT / "docs" / "headline.svg")
    (ROOT / "docs" / "results.md").write_text(results_page(), "utf-8")
