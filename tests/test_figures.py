"""The figures that the README and the manual give, against the recorded results."""

import json
import re
from statistics import geometric_mean

import pytest

from cupyops._cli.bench import processes, report
from tools.record import RESULTS, measured_rows
from tools.recorded import Recorded
from tools.tables import (
    process_speed_ups,
    results_page,
    speed_ups,
)

from .helpers import ROOT

README = (ROOT / "README.md").read_text("utf-8")
RECORDED = Recorded()


def test_the_results_page_is_current():
    written = (ROOT / "docs" / "results.md").read_text("utf-8")
    assert written == results_page(), "run python -m tools.figures"


def test_no_result_file_has_a_row_that_would_hide_an_earlier_one():
    results = [json.loads(path.read_text()) for path in RESULTS.glob("*/*-existing.json")]
    assert results
    for result in results:
        assert result["results"].keys() == measured_rows(result).keys(), result["commit_hash"]


def test_the_charts_page_shows_every_recorded_suite():
    shown = re.findall(r"_generated/(.*)\.svg", (ROOT / "docs" / "charts.md").read_text("utf-8"))
    assert set(shown) == {*RECORDED.speeds(), "sizes", "programs", "fused-programs"}


def cell(figures, digits):
    return f"{geometric_mean(figures):.{digits}f} / {min(figures):.{digits}f}"


@pytest.mark.parametrize("suite", ["ttc57", "random", "power"])
def test_the_readmes_suites(suite):
    columns = {name: report.column(RECORDED.speeds()[suite], name) for name in report.LIBRARIES}
    peers = {name: geometric_mean(column) for name, column in columns.items() if column}
    del peers["cupyops"]
    best = max(peers, key=peers.get)
    ours, cupys, theirs = (cell(columns[name], 0) for name in ("cupyops", "cupy", best))
    assert f"| {ours} | CuPy {cupys}; `{best}` {theirs} |" in README


@pytest.mark.parametrize("run", processes.RUNS)
def test_the_readmes_whole_processes(run):
    assert f"the {run} run | {cell(process_speed_ups(RECORDED, run, 'fused'), 2)} |" in README


def test_the_readmes_pytorch_programs():
    assert len(ratios := speed_ups(RECORDED, "torch: *")) == 8
    assert f"`run --torch`, warm | {cell(ratios, 2)} |" in README


def test_the_readmes_outside_programs():
    page = (ROOT / "docs" / "performance.md").read_text("utf-8")
    (_, fused, jax), (libraries,) = (
        re.findall(r"\d+\.\d+", re.search(rf"### {title}.*?\n\| \*\*geom(.*?)\n", page, re.S)[1])
        for title in ("NPBench", "Libraries")
    )
    assert re.search(rf"\| {fused} / [\d.]+ \| rewritten by hand for JAX, {jax} / ", README)
    assert f"under `run`, warm | {libraries} / " in README
