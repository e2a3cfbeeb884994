"""Rewrite the snapshot of the benchmark cases' plans: python -m tools.snapshot

A change to the planner then shows as a diff of the plans that it alters.
"""

import re
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import cupy

from cupyops._api.explain import plans_of
from cupyops._api.explanation import explanation_of
from cupyops._backends import registry
from cupyops._cli.bench import data, expression_cases, expressions, suites
from cupyops._core.device import H100
from cupyops._fuse.groups import launching
from cupyops._schedule.plan import Plan, Spec
from cupyops._traversals.parameters import SmallDivisor
from cupyops._traversals.policy import Target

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


class _PlannedError(Exception):
    """Ends a call once it has its plan."""


def _plan_of_group(case: expression_cases.ExpressionCase) -> Plan:
    """Of the case under `fuse`, on arrays that have no memory."""
    plans = []

    def only_plan(prepare: Any, options: Any, operands: Any, *_: Any) -> None:
        described = tuple(map(registry.described, operands))
        plans.append(prepare(Spec(options, described, {}, Target.of(H100))))
        raise _PlannedError

    nowhere = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(1 << 40, 1 << 36, None, 0), 0)
    arrays = [cupy.ndarray(x.shape, x.dtype, nowhere) for x in case.arrays.values()]
    with (
        patch.object(launching, "RUNNERS", defaultdict(lambda: only_plan)),
        suppress(_PlannedError),
    ):
        expressions.function_of(case.code, tuple(case.arrays), "cupyops")(*arrays)
    return plans[0]


def group_entry(suite: str, case: expression_cases.ExpressionCase) -> str:
    lines = [f"== {suite}: {case.name}"]
    for kernel, walk, parameters in (step.launch[:3] for step in _plan_of_group(case).steps):
        # A functor's digest changes with the version of CuPy.
        lines.append(re.sub(r"_[0-9a-f]{8,}", "", kernel.name))
        blocks = f"{walk.grid} of {walk.threads} threads, with {walk.shared_bytes} shared bytes"
        lines.append(f"{blocks}; parameters CRC {zlib.crc32(parameters.packed()):08x}")
    return "\n".join(lines) + "\n"


def text() -> str:
    entries = [entry(name, c) for name, cases in suites.suites().items() for c in cases]
    for name in "reductions", "groups", "idioms":
        # A lone reduction of a whole array is not fused.
        fused = (x for x in expression_cases.listed(name) if x.code != "xp.sum(a)")
        entries += [group_entry(name, case) for case in fused]
    return "\n".join(entries)


if __name__ == "__main__":
    SNAPSHOT.write_text(text())
