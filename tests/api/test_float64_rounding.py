"""What is particular to correctly rounded float64. test_accuracy.py has what all methods share."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import cupyops
from tools import float64_samples, oracle, phases

from ..helpers import assert_same, gpu, host

each_kind = pytest.mark.parametrize("kind", float64_samples.KINDS)


@cache
def sample(kind):
    return float64_samples.with_answers(kind, 2000, seed=0)


def correct(x, y, **options):
    return cupyops.power(x, y, rounding="correct", **options)


@each_kind
def test_results_are_mpfrs(kind):
    x, y, wanted = sample(kind)
    assert_same(correct(gpu(x), gpu(y)), wanted)


@pytest.mark.parametrize("kind", ["exact results and ties", "near ties"])
def test_the_samples_defeat_the_default_rounding(kind):
    x, y, wanted = sample(kind)
    assert (host(cupyops.power(gpu(x), gpu(y))) != wanted).sum() > 20


@each_kind
@pytest.mark.parametrize("phase", phases.PHASES)
def test_each_phase_keeps_to_its_bound(phase, kind):
    x, y, _ = sample(kind)
    verdict = phases.judge(phase, x[:: 1 + len(x) // 2000], y[:: 1 + len(x) // 2000])
    assert verdict.powers > 500
    assert 0 < verdict.worst_share < 1
    assert verdict.misrounded == 0


def test_near_ties_reach_every_phase():
    first, second, last = (phases.judge(p, *sample("near ties")[:2]) for p in phases.PHASES)
    assert first.undecided > second.undecided > last.undecided == 0


def test_the_first_phase_decides_exact_results():
    x = np.arange(2.0, 200_000, 97)
    assert phases.judge("First", x, np.full_like(x, 3)).undecided == 0


@pytest.mark.parametrize(
    ("x", "y", "exact"),
    [
        (208_067, 3, Fraction(208_067**3)),  # a tie that goes up
        (208_065, 3, Fraction(208_065**3)),  # and one that goes down
        (208_067**2, 1.5, Fraction(208_067**3)),
        (-3, 35, Fraction(-(3**35))),  # no tie, but short enough to be found exactly
        (2, -1075, Fraction(1, 2**1075)),
        (3 * 2.0**-215, 5, Fraction(3**5, 2**1075)),
    ],
)
def test_ties_by_hand(x, y, exact):
    assert_same(correct(gpu([x], "f8"), float(y)), np.array([float(exact)]))


def hard_grid():
    """Bases along the rows and exponents down the columns, which take every path between them."""
    steps = np.arange(1, 25)
    x = np.concatenate([1 + steps * 2.0**-52, 1 - steps * 2.0**-53, 208_063.0 + 2 * steps])
    x = np.concatenate([x, -x[-8:], 2.0**-215 * steps[:8], [0, np.inf, np.nan, 5e-324]])
    y = np.resize([0.25, -0.5, 1.5, -3, 3, 5, 2, 0.5, -1, 2.2, -(1 + 2.0**-52), 2.0**58], 72)
    x, y = (np.ascontiguousarray(grid) for grid in np.meshgrid(x, y))
    return x, y, oracle.correctly_rounded(x.ravel(), y.ravel(), "f8").reshape(x.shape)


FORMS = {
    "broadcast": lambda x, y: correct(gpu(x[0]), gpu(y[:, :1])),
    "a base for each row": lambda x, y: correct(gpu(x[0])[:, None], gpu(y[:, 0])).T,
    "scalar exponents": lambda x, y: np.array([host(correct(gpu(x[0]), e)) for e in y[:, 0]]),
    "scalar bases": lambda x, y: np.array([host(correct(b, gpu(y[:, 0]))) for b in x[0]]).T,
    "tiles": lambda x, y: correct(gpu(x.T.copy()).T, gpu(y), order="C"),
    "masked": lambda x, y: correct(gpu(x.T.copy()).T, gpu(y), out=gpu(y), where=gpu(y == y)),
    "reversed": lambda x, y: correct(gpu(x)[:, ::-1], gpu(y))[:, ::-1],
    "streamed": lambda x, y: correct(x, y, device="cuda"),
    "outer": lambda x, y: cupyops.power.outer(gpu(x[0]), gpu(y[:, 0]), rounding="correct").T,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form(form):
    x, y, wanted = hard_grid()
    assert_same(FORMS[form](x, y), wanted)


def test_float_power_rounds_once_in_float64():
    x = np.arange(208_065, 209_065, dtype="i4")
    wanted = np.array([float(n**3) for n in x.tolist()])
    assert_same(cupyops.float_power(gpu(x), 3, rounding="correct"), wanted)
    x = np.arange(256, dtype="u1")  # whose powers a block tabulates
    wanted = oracle.correctly_rounded(x, np.full(256, 7), "f8")
    assert_same(cupyops.float_power(gpu(x), 7, rounding="correct"), wanted)
