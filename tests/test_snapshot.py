"""The plans of the benchmark's cases, which is how a machine with no GPU guards their speed."""

from tools import snapshot


def test_the_plans_are_those_that_were_measured():
    recorded = snapshot.SNAPSHOT.read_text().split("\n\n")
    planned = snapshot.text().split("\n\n")
    assert planned == recorded, "if that is meant: python -m tools.snapshot, and measure the change"
