"""Judges the 16-bit rounding test on the worst GPU that PTX allows.

Trying every pair on one GPU speaks for that GPU's log2 and exp2 alone. Here they are replaced by
the ends of their documented intervals, and the rest is the kernels' own code.
"""

from typing import NamedTuple

import numpy as np

from cupyops._core.dtypes import cpp_type

from .probes import probe

_OUTCOME = np.dtype([("escaped", "u4"), ("mistaken", "u4")])


class Verdict(NamedTuple):
    escaped: int  # right results that a bracket could exclude
    mistaken: int  # by the method that takes over from an undecided bracket

    def __str__(self) -> str:
        return f"{self.escaped} outside their bracket, {self.mistaken} wrong by the slow method"


def judge(exponents: np.ndarray) -> Verdict:
    """With every positive, finite base of the exponents' dtype."""
    finite = exponents[np.isfinite(exponents)]
    found = probe(f"Brackets<{cpp_type(finite.dtype)}>", finite, _OUTCOME)
    return Verdict(int(found["escaped"].sum()), int(found["mistaken"].sum()))
