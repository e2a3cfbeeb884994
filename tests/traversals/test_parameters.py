"""The planner and the kernels agree on where each named parameter lies."""

import subprocess

import pytest

from cupyops._runtime import sources

from ..emulator.compiler import COMPILER, FLAGS, HERE, precompiled
from ..families import families

# Each kernel's first parameter, as a type whose members have the planner's names for them.
PRELUDE = """
template <class Plan, class... Rest>
Plan plan_of(void (*)(Plan, Rest...));
using Plan = decltype(plan_of({expression}));
static_assert(sizeof(Plan) == {size}, "size");
"""


def compiler_errors(launch, spans):
    kernel = launch.kernel
    size = len(launch.parameters.packed())
    lines = [f'#include "{HERE / "cuda.h"}"', sources.code(kernel)]
    lines.append(PRELUDE.format(expression=kernel.name, size=size))
    for name, span in spans:
        lines.append(f'static_assert(__builtin_offsetof(Plan, {name}) == {span.start}, "{name}");')
        lines.append(f'static_assert(sizeof(((Plan*)0)->{name}) == {len(span)}, "{name}");')
    command = [
        COMPILER,
        *FLAGS,
        *precompiled("math.h"),
        "-fsyntax-only",
        *sources.definitions(kernel),
    ]
    done = subprocess.run(
        [*command, "-xc++", "-"], input="\n".join(lines), text=True, capture_output=True
    )
    return done.stderr if done.returncode else ""


@pytest.mark.parametrize("family", [name for name in families() if "specialised" not in name])
def test_every_field_is_where_the_kernel_reads_it(family):
    launch = families()[family]
    assert not compiler_errors(launch, launch.parameters.spans())


def test_the_families_have_every_struct():
    used = {
        part.cpp.partition("<")[0]
        for launch in families().values()
        for part in launch.parameters.structs.values()
    }
    operands = {"Scalar", "Single", "Dense", "Rows", "Repeated", "Strided", "Scattered", "Any"}
    staged = {"Staged", "RegisterTransposed", "Tiled", "Boxed", "InBox"}
    traversals = {"Linear", "Tile", "Boxes", "Exchange", "Folds", "Teams", "Sweeps", "March"}
    untuned = {"Elements", "Lanes", "Lying", "Passed"}
    assert used == {
        "Folded",
        "Index",
        "Piece",
        *("Segmented", "PieceNumbers", "Table", "InRow"),
        "Shifted",
        *untuned,
        *traversals,
        *operands,
        *staged,
    }


def test_two_fields_in_the_wrong_order_would_show():
    spans = dict(families()["tile"].parameters.spans())
    pitch, padding = (f"operands.tail.head.{name}" for name in ("pitch", "group_padding"))
    spans[pitch], spans[padding] = spans[padding], spans[pitch]
    assert pitch in compiler_errors(families()["tile"], spans.items())
