"""One-line programs over a fixed set of variables, and the check of one that is fused whole."""

import math
import warnings
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import cupy
import numpy as np

import cupyops
from cupyops._fuse.sites import SITES
from tools import fuzz

from ..helpers import gpu, host, numbers

Pair = namedtuple("Pair", "first second")


@dataclass(slots=True)
class Slotted:
    scale: int = 3


class Settings:
    rate = 0.5

    @classmethod
    def sqrt(cls, x):
        return x

    @property
    def worked_out(self):
        return 2


class Forwarding:
    def __getattr__(self, name):
        return 2


class Watching:
    scale = 2

    def __getattribute__(self, name):
        return object.__getattribute__(self, name)


def variables(place, xp):
    values = numbers((6, 6), "f8")
    with_nans = np.where(values > 2.5, np.nan, values)
    arrays = {
        "x": values,
        "y": numbers((6, 6), "f8", seed=1),
        "n": numbers((6, 6), "i4", 1, 9),
        "z": values + 1j * values.T,
        "gaps": with_nans,
        "cube": numbers((2, 3, 6), "f8"),
        "row": numbers(6, "f4"),
    }
    placed = {name: place(array) for name, array in arrays.items()}
    holders = {
        "pair": Pair(2, placed["y"]),
        "table": {"k": 2, 3: placed["y"]},
        "items": [1.5, placed["y"]],
        "space": SimpleNamespace(u=placed["y"]),
        "slotted": Slotted(),
        "settings": Settings(),
        "forwarding": Forwarding(),
        "watching": Watching(),
        "on_host": np.arange(3.0),
    }
    others = {"k": 2, "axes": (1, 0), "Settings": Settings, "math": math, "cupyops": cupyops}
    return placed | holders | others | {"xp": xp}


def program_of(body):
    lines = "\n    ".join(body.split("; "))
    source = f"def program({', '.join(variables(np.array, np))}):\n    {lines}\n"
    return fuzz.function_of(source, f"<rule {len(SITES)}: {body}>", [])


def flattened(results):
    if type(results) in (tuple, list):
        return [type(results), *(x for result in results for x in flattened(result))]
    return [results]


def check_fused(body):
    """Against NumPy. Returns the one group."""
    fused = cupyops.fuse(program := program_of(body))
    got = fused(**(given := variables(gpu, cupy)))
    with warnings.catch_warnings(action="ignore"):
        wanted = program(**(own := variables(np.array, np)))
    for ours, theirs in zip(
        flattened([got, given["x"]]), flattened([wanted, own["x"]]), strict=True
    ):
        if isinstance(ours, cupy.ndarray):
            np.testing.assert_allclose(host(ours), theirs, 1e-6, strict=True)
        else:
            assert (type(ours), ours) == (type(theirs), theirs)
    (group,) = fused.report().groups
    assert (group.calls, group.left) == (1, ())
    return group
