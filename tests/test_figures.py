"""The figures that the README and the manual give, against the recorded results."""

import json
import re
from statistics import geometric_mean

import pytest

from cupyops._cli.bench import processes, report, survey
from tools.record import RESULTS, measured_rows
from tools.recorded import Recorded
from tools.tables import (
    HEADLINE_SUITES,
    PROGRAM_GROUPS,
    process_speed_ups,
    results_page,
    speed_ups,
    survey_cell,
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


@pytest.mark.parametrize("suite", [*HEADLINE_SUITES, "groups", "idioms"])
def test_the_readmes_suites(suite):
    columns = {name: report.column(RECORDED.speeds()[suite], name) for name in report.LIBRARIES}
    peers = {name: geometric_mean(column) for name, column in columns.items() if column}
    del peers["cupyops"]
    best = max(peers, key=peers.get)
    shown = (columns[name] for name in ("cupyops", "cupy", best))
    cells = " | ".join(f"{geometric_mean(x):.0f} / {min(x):.0f}" for x in shown)
    assert f"{cells} (`{best}`)" in README


@pytest.mark.parametrize("size", survey.SIZES)
def test_the_readmes_survey(size):
    cells = (
        survey_cell(x, size, "cupyops") for x in (RECORDED, Recorded("H200", with_peers=False))
    )
    assert f"| {size} | {' | '.join(cells)} |" in README


@pytest.mark.parametrize(("label", "group"), PROGRAM_GROUPS.items())
def test_the_readmes_cupy_programs(label, group):
    runs = filter(None, (speed_ups(RECORDED, group, x) for x in ("Programs", "FusedPrograms")))
    cells = (f"{geometric_mean(x):.2f}, from {min(x):.2f} to {max(x):.2f}" for x in runs)
    assert f"| {label} | {' | '.join(cells)} |" in README


@pytest.mark.parametrize("run", processes.RUNS)
def test_the_readmes_whole_processes(run):
    runs = (process_speed_ups(RECORDED, run, mode) for mode in ("accelerated", "fused"))
    cells = (f"{geometric_mean(x):.2f}, from {min(x):.2f} to {max(x):.2f}" for x in runs)
    assert f"| its {run} run | {' | '.join(cells)} |" in README


def test_the_readmes_pytorch_programs():
    names = "video_preparation", "swin_at_batch_256", "swin_at_batch_1"
    ratios = (speed_ups(RECORDED, f"torch: {name}")[0] for name in names)
    assert f"| {'; '.join(f'{ratio:.2f}' for ratio in ratios)} |" in README
