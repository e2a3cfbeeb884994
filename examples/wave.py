"""A membrane that is shaken at one point, as written and as one kernel. It needs a GPU."""

import math
from time import perf_counter
from typing import Any

import cupy as cp

import cupyops


def laplacian(u: Any) -> Any:
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def shake(u: Any, steps: int, dt: float = 0.01) -> Any:
    before, t = u.copy(), 0.0
    for _ in range(steps):
        before[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - before[1:-1, 1:-1] + 0.25 * laplacian(u)
        before, u = u, before
        t += dt
        u[20, 30] = math.sin(20 * t)
    return u


def main() -> None:
    fused, results = cupyops.fuse(shake), []
    for name, function in (("as written", shake), ("fused", fused)):
        function(cp.zeros((200, 200)), 100).get()  # compiles
        start = perf_counter()
        results.append(function(cp.zeros((200, 200)), 10_000))
        cp.cuda.Device().synchronize()
        print(f"{name}: {perf_counter() - start:.3f} s")
    print("the same bits:", bool((results[0] == results[1]).all()))
    print(fused.report())


if __name__ == "__main__":
    main()
