"""Derivatives of high order at zeros, in PyTorch and JAX, against their closed forms."""

import itertools
import math
from functools import partial
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest

from cupyops import power

from ..conftest import EMULATED


@pytest.fixture(params=["torch", "jax"])
def framework(request):
    if request.param == "jax":
        jax = pytest.importorskip("jax")
        array = partial(jax.numpy.array, dtype="f8")
        with jax.enable_x64():
            yield SimpleNamespace(xp=jax.numpy, func=jax, array=array)
    else:
        torch = pytest.importorskip("torch")
        array = partial(torch.tensor, dtype=torch.float64, device="cpu" if EMULATED else "cuda")
        yield SimpleNamespace(xp=torch, func=torch.func, array=array)


@pytest.mark.parametrize("mode", ["grad", "jacfwd"])
def test_a_gaussian_at_zero(framework, mode):
    function, found = lambda x: framework.xp.exp(-power(x, 2)), []
    for _ in range(6 if mode == "grad" else 2):
        function = getattr(framework.func, mode)(function)
        found.append(float(function(framework.array(0.0))))
    assert found == [0, -2, 0, 12, 0, -120][: len(found)]


def test_repeated_backward_passes_at_zero():
    torch = pytest.importorskip("torch")
    x, y = (torch.tensor(value, requires_grad=True) for value in (0.0, 2.0))
    value, found = torch.exp(-power(x, y)), []
    for _ in range(6):
        (value,) = torch.autograd.grad(value, x, create_graph=True)
        found.append(value.item())
    assert found == [0, -2, 0, 12, 0, -120]


def exact(x, y, by_base, by_exponent):
    """None where it is not finite."""
    if x:
        with mpmath.workdps(40):
            return float(mpmath.diff(mpmath.power, (x, y), (by_base, by_exponent)))
    if y > by_base:
        return 0
    if by_exponent or y % 1:
        return None
    return math.factorial(by_base) if y == by_base else 0


POINTS = [(0, 1), (0, 2), (0, 3), (0, 3.5), (2, 0), (2, 1), (1, 0), (0.5, -1.5)]


@pytest.mark.parametrize("path", ["xy", "yx", "xxx", "xxy", "yxx", "xyy", "yxyx"])
def test_mixed_derivatives(framework, path):
    function = power
    for letter in path:
        function = framework.func.grad(function, "xy".index(letter))
    wanted = {point: exact(*point, path.count("x"), path.count("y")) for point in POINTS}
    finite = {point: value for point, value in wanted.items() if value is not None}
    found = framework.func.vmap(function)(*map(framework.array, zip(*finite)))
    np.testing.assert_allclose(found.tolist(), list(finite.values()), 1e-12, 1e-14)


@pytest.mark.parametrize("modes", [("jacfwd",) * 3, ("jacrev",) * 3], ids=str)
def test_an_infinite_mixed_derivative_spoils_no_other(framework, modes):
    def function(point):
        return power(point[0], point[1])

    for mode in modes:
        function = getattr(framework.func, mode)(function)
    found = function(framework.array([0, 2]))
    for index in itertools.product([0, 1], repeat=3):
        wanted = exact(0, 2, 3 - sum(index), sum(index))
        assert float(found[index]) == (-math.inf if wanted is None else wanted), index
