"""Loops of small steps, as a scientist would write them. None names cupyops.

Each function makes its inputs, and returns the program.
"""

import math
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

Program = Callable[[], Any]


def random(*shape: int) -> Any:
    return cp.asarray(np.random.default_rng(shape).random(shape))


def wave() -> Program:
    """A membrane that is driven at one point, by the leapfrog method."""
    n, dt, courant = 200, 0.01, 0.25

    def ring() -> Any:
        before, u, t = cp.zeros((n, n)), cp.zeros((n, n)), 0.0
        for _ in range(500):
            centre = u[1:-1, 1:-1]
            laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * centre
            before[1:-1, 1:-1] = 2 * centre - before[1:-1, 1:-1] + courant * laplacian
            before, u = u, before
            t += dt
            u[n // 3, n // 2] = math.sin(20 * t)
        return u

    return ring


def runge_kutta() -> Program:
    """Lorenz's model of 1996, by the classical method of the fourth order."""
    start, forcing, dt = 8 + random(1000), 8.0, 0.005

    def slope(x: Any) -> Any:
        return (cp.roll(x, -1) - cp.roll(x, 2)) * cp.roll(x, 1) - x + forcing

    def integrate() -> Any:
        x = start
        for _ in range(200):
            k1 = slope(x)
            k2 = slope(x + dt / 2 * k1)
            k3 = slope(x + dt / 2 * k2)
            k4 = slope(x + dt * k3)
            x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return x

    return integrate


def tridiagonal() -> Program:
    """One system, by Thomas's algorithm."""
    n = 600
    below, diagonal, above, given = random(n), 3 + random(n), random(n), random(n)

    def solve() -> Any:
        b, d, x = diagonal.copy(), given.copy(), cp.empty(n)
        for i in range(1, n):
            w = below[i] / b[i - 1]
            b[i] -= w * above[i - 1]
            d[i] -= w * d[i - 1]
        x[-1] = d[-1] / b[-1]
        for i in range(n - 2, -1, -1):
            x[i] = (d[i] - above[i] * x[i + 1]) / b[i]
        return x

    return solve


def recurrence() -> Program:
    """Legendre's polynomials at many points, by Bonnet's formula."""
    degree, x = 800, 2 * random(4096) - 1

    def tabulate() -> Any:
        p = cp.empty((degree + 1, x.size))
        p[0], p[1] = 1, x
        for n in range(1, degree):
            p[n + 1] = ((2 * n + 1) * x * p[n] - n * p[n - 1]) / (n + 1)
        return p

    return tabulate


def reaction_diffusion() -> Program:
    """The model of Gray and Scott, as a class."""
    seed = random(128, 128)

    class Dish:
        def __init__(self) -> None:
            self.u, self.v = 1 - seed / 2, seed / 4
            self.feed, self.kill, self.steps = 0.04, 0.06, 0

        @staticmethod
        def laplacian(z: Any) -> Any:
            across = cp.roll(z, 1, axis=1) + cp.roll(z, -1, axis=1)
            return across + cp.roll(z, 1, axis=0) + cp.roll(z, -1, axis=0) - 4 * z

        def step(self) -> None:
            u, v = self.u, self.v
            reacting = u * v * v
            self.u = u + 0.16 * self.laplacian(u) - reacting + self.feed * (1 - u)
            self.v = v + 0.08 * self.laplacian(v) + reacting - (self.feed + self.kill) * v
            self.steps += 1

    def grow() -> Any:
        dish = Dish()
        for _ in range(150):
            dish.step()
        return dish.v

    return grow


def conjugate_gradients() -> Program:
    """A screened Poisson equation on a line, with no matrix."""
    b = random(5000)

    def apply(p: Any) -> Any:
        result = 2.001 * p
        result[1:] -= p[:-1]
        result[:-1] -= p[1:]
        return result

    def solve() -> Any:
        x, r, p = cp.zeros_like(b), b.copy(), b.copy()
        norm = r @ r
        for _ in range(200):
            q = apply(p)
            alpha = norm / (p @ q)
            x += alpha * p
            r -= alpha * q
            previous, norm = norm, r @ r
            p = r + norm / previous * p
        return x

    return solve


def binomial_tree() -> Program:
    """The price of an American put, by the method of Cox, Ross and Rubinstein."""
    steps, spot, strike, rate, volatility = 700, 100.0, 105.0, 0.03, 0.2
    up, discount = math.exp(volatility / math.sqrt(steps)), math.exp(-rate / steps)
    chance = (1 / discount - 1 / up) / (up - 1 / up)
    last = cp.asarray(spot * up ** np.arange(-steps, steps + 1, 2.0))

    def price() -> Any:
        stock = last.copy()
        value = cp.maximum(strike - stock, 0)
        for i in range(steps, 0, -1):
            stock[:i] *= up
            held = discount * (chance * value[1 : i + 1] + (1 - chance) * value[:i])
            value[:i] = cp.maximum(held, strike - stock[:i])
        return value[:1]

    return price


def viterbi() -> Program:
    """The likeliest states of a hidden Markov model, with what each one came from."""
    times, states = 600, 64
    transition, emission = cp.log(random(states, states)), cp.log(random(times, states))

    def decode() -> Any:
        best, came_from = emission[0], cp.zeros((times, states), np.int64)
        for t in range(1, times):
            scores = best[:, None] + transition
            came_from[t] = scores.argmax(axis=0)
            best = scores.max(axis=0) + emission[t]
        return best, came_from

    return decode


PROGRAMS = (
    *(wave, runge_kutta, tridiagonal, recurrence),
    *(reaction_diffusion, conjugate_gradients, binomial_tree, viterbi),
)
