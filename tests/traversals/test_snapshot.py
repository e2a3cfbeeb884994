"""The plans of the benchmark's cases, which is how a machine with no GPU guards their speed."""

import pytest

from cupyops._traversals.policy import Policy
from cupyops._traversals.tile import banks
from tools import snapshot

from ..generators.policies import policy


def test_the_plans_are_those_that_were_measured():
    recorded = snapshot.SNAPSHOT.read_text().split("\n\n")
    planned = snapshot.text().split("\n\n")
    assert planned == recorded, "if that is meant: python -m tools.snapshot, and measure the change"


def _worst_arrangement(monkeypatch):
    monkeypatch.setattr(banks.np, "argmin", banks.np.argmax)
    return {}


SLOW_PLANNERS = {
    "a zeroed cost": lambda _: {"overhead_costs": Policy().overhead_costs._replace(blocks=0)},
    "the worst bank arrangement": _worst_arrangement,
    "no regrouping for the L2 cache": lambda _: {"usable_l2": 1e9},
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", SLOW_PLANNERS)
def test_a_fault_that_only_costs_speed_shows(fault, monkeypatch):
    with policy(**SLOW_PLANNERS[fault](monkeypatch)):
        assert snapshot.text() != snapshot.SNAPSHOT.read_text()
