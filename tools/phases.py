"""Judges each phase of the correctly rounded float64 power on its own.

Random pairs hardly reach the slow phases, and a bound that is too tight seldom changes a rounding.
So this compares each phase's unrounded value with MPFR's, and the error with the phase's bound.
"""

from typing import NamedTuple

import gmpy2
import numpy as np

from . import oracle
from .probes import probe

PHASES = ("First", "Second", "Last")
_OUTCOME = np.dtype(
    [("below", "f8"), ("above", "f8"), ("exponent", "f8"), ("error", "f8"), ("terms", "f8", 12)]
)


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


def judge(phase: str, x: np.ndarray, y: np.ndarray) -> Verdict:
    """On those of the pairs that are neither special nor far out of range."""
    with np.errstate(all="ignore"):
        ordinary = (abs(y * np.log(abs(x))) < 747) & (abs(x) != 1)
    x, y = abs(x[ordinary]), y[ordinary]
    outcomes = probe(phase, np.stack([x, y], 1), _OUTCOME)
    shares = []
    with gmpy2.context(precision=420):
        for base, exponent, outcome in zip(x.tolist(), y.tolist(), outcomes):
            wanted = gmpy2.mul_2exp(gmpy2.mpfr(base) ** exponent, 1100 - int(outcome["exponent"]))
            error = gmpy2.div_2exp(wanted, 1100) - gmpy2.fsum(outcome["terms"].tolist())
            shares.append(float(abs(error)) / outcome["error"])
    rounded = oracle.correctly_rounded(x, y, np.float64)
    below, above = outcomes["below"], outcomes["above"]
    wrong = (rounded != below) & (rounded != above)
    return Verdict(len(x), float(np.max(shares)), int((below != above).sum()), int(wrong.sum()))
