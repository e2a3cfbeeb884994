"""The figures that the README and the manual give, against the recorded results."""

import re
from operator import truediv
from statistics import geometric_mean

import pytest

from cupyops._bench import report, survey
from tools.recorded import Recorded
from tools.tables import HEADLINE_SUITES, cupy_speed_up, results_page, survey_cell

from .helpers import ROOT

README = (ROOT / "README.md").read_text("utf-8")
RECORDED = Recorded()


def test_the_results_page_is_current():
    written = (ROOT / "docs" / "results.md").read_text("utf-8")
    assert written == results_page(), "run python -m tools.figures"


def test_the_charts_page_shows_every_recorded_suite():
    shown = re.findall(r"_generated/(.*)\.svg", (ROOT / "docs" / "charts.md").read_text("utf-8"))
    assert set(shown) == {*RECORDED.speeds(), "sizes"}


@pytest.mark.parametrize("suite", HEADLINE_SUITES)
def test_the_readmes_suites(suite):
    columns = {name: report.column(RECORDED.speeds()[suite], name) for name in report.LIBRARIES}
    peers = {name: geometric_mean(column) for name, column in columns.items() if name != "cupyops"}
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


@pytest.mark.parametrize(
    ("library", "names"),
    [
        ("cupy", "patches fft_along_time image_preparation"),
        ("cupy", "tensor_contraction k_means tiny_loop"),
        ("torch", "video_preparation swin_at_batch_256 swin_at_batch_1"),
    ],
)
def test_the_readmes_programs(library, names):
    times = RECORDED.table("Programs")
    ratios = (truediv(*times[f"{library}: {name}"].values()) for name in names.split())
    assert f"| {'; '.join(f'{ratio:.2f}' for ratio in ratios)} |" in README


def test_the_readmes_mean_speed_up():
    assert f"| {cupy_speed_up(RECORDED):.2f} |" in README
