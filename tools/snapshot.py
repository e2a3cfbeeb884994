"""Rewrite the snapshot of the benchmark cases' plans: python -m tools.snapshot

A change to the planner then shows as a diff of the plans that it alters.
"""

import zlib
from pathlib import Path
from typing import cast

from cupyops._api.explain import plans_of
from cupyops._api.explanation import explanation_of
from cupyops._bench import data, suites
from cupyops._plan.parameters import SmallDivisor

SNAPSHOT = Path(__file__).parents[1] / "tests" / "plans.txt"


def entry(suite: str, case: suites.Case) -> str:
    function, arguments, keywords = data.call_of(case, data.placeholders(case))
    call = plans_of(function, *arguments, **keywords)[0]
    lines = [f"== {suite}: {case.name}", str(explanation_of(call)).replace("\n\n", "\n")]
    launch = call.steps[-1].launch
    if launch.traversal.tile:
        structs = launch.parameters.structs.values()
        staged = next(part.fields for part in structs if "group_padding" in part.fields)
        (lanes,) = cast(SmallDivisor, launch.traversal.walk.fields["lanes"])
        pitch, padding = staged["pitch"], staged["group_padding"]
        lines.append(f"{'banks':<14}{lanes} lanes, pitch {pitch}, padding {padding}")
    lines.append(f"{'parameters':<14}CRC {zlib.crc32(launch.parameters.packed()):08x}")
    return "\n".join(lines) + "\n"


def text() -> str:
    return "\n".join(entry(name, c) for name, cases in suites.suites().items() for c in cases)


if __name__ == "__main__":
    SNAPSHOT.write_text(text())
