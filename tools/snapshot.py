"""Rewrite the snapshot of the benchmark cases' plans: python -m tools.snapshot

A change to the planner then shows as a diff of the plans that it alters.
"""

import zlib
from pathlib import Path

import cupyops
from cupyops._bench import data, suites

SNAPSHOT = Path(__file__).parents[1] / "tests" / "plans.txt"


def entry(suite: str, case: suites.Case) -> str:
    function, arguments, keywords = data.call_of(case, data.placeholders(case))
    plan = cupyops.explain(function, *arguments, **keywords)
    assert plan._launch
    checksum = zlib.crc32(plan._launch.parameters)
    return f"== {suite}: {case.name}\n{plan}\n{'parameters':<14}CRC {checksum:08x}\n"


def text() -> str:
    return "\n".join(entry(name, c) for name, cases in suites.suites().items() for c in cases)


if __name__ == "__main__":
    SNAPSHOT.write_text(text())
