"""Judges each phase of the correctly rounded float64 power on its own.

Random pairs hardly reach the slow phases, and a bound that is too tight seldom changes a rounding.
So this compares each phase's unrounded value with MPFR's, and the error with the phase's bound.
"""

from pathlib import Path
from typing import NamedTuple

import gmpy2
import numpy as np

from cupyops._adapters.cupy_arrays import CUPY
from cupyops._core.layout import ceil_div
from cupyops._exec import launcher
from cupyops._exec.runtime import runtime
from cupyops._ops.call import Buffer, Step
from cupyops._plan.launch import Traversal, launch_of
from cupyops._plan.parameters import Struct

from . import oracle

PHASES = ("First", "Second", "Last")
_OUTCOME = np.dtype(
    [("below", "f8"), ("above", "f8"), ("exponent", "f8"), ("error", "f8"), ("terms", "f8", 12)]
)
_THREADS = 128


class Verdict(NamedTuple):
    powers: int
    worst_share: float  # of the phase's bound, that an error took
    undecided: int
    misrounded: int  # powers that round to neither end's value

    def __str__(self) -> str:
        return (
            f"{self.powers:>14,} powers, worst error {self.worst_share:.3f} of the bound, "
            f"{self.undecided:,} undecided, {self.misrounded:,} wrong"
        )


def _outcomes(phase: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    cupy = runtime().cupy
    arrays = cupy.empty((len(x), _OUTCOME.itemsize), np.uint8), cupy.asarray(np.stack([x, y], 1))
    buffers = tuple(Buffer(slot, CUPY.layout(array)) for slot, array in enumerate(arrays))
    layouts, grid = [buffer.layout for buffer in buffers], ceil_div(len(x), _THREADS)
    walk = Struct("Pairs", {"count": len(x)})
    traversal = Traversal("flat", walk, (), layouts, (16, 16), grid, _THREADS)
    launch = launch_of(traversal, str(Path(__file__).with_suffix(".cu")), "probe", [phase], {})
    probe = launcher.Launcher(Step(launch, buffers), [0, 1], runtime().current_device())
    probe.run([array.data.ptr for array in arrays], 0)
    return np.asarray(arrays[0].get()).view(_OUTCOME)[:, 0]


def judge(phase: str, x: np.ndarray, y: np.ndarray) -> Verdict:
    """On those of the pairs that are neither special nor far out of range."""
    with np.errstate(all="ignore"):
        ordinary = (abs(y * np.log(abs(x))) < 747) & (abs(x) != 1)
    x, y = abs(x[ordinary]), y[ordinary]
    outcomes, shares = _outcomes(phase, x, y), []
    with gmpy2.context(precision=420):
        for base, exponent, outcome in zip(x.tolist(), y.tolist(), outcomes):
            wanted = gmpy2.mul_2exp(gmpy2.mpfr(base) ** exponent, 1100 - int(outcome["exponent"]))
            error = gmpy2.div_2exp(wanted, 1100) - gmpy2.fsum(outcome["terms"].tolist())
            shares.append(float(abs(error)) / outcome["error"])
    rounded = oracle.correctly_rounded(x, y, np.float64)
    below, above = outcomes["below"], outcomes["above"]
    wrong = (rounded != below) & (rounded != above)
    return Verdict(len(x), float(np.max(shares)), int((below != above).sum()), int(wrong.sum()))
