"""Train a jitted JAX model through both operations: on a GPU if there is one.

Generalised-mean (GeM) pooling, by Radenovic, Tolias and Chum, learns its own exponent.
"""

from typing import Any

import jax

import cupyops


def pool(frame: Any, exponent: Any) -> Any:
    """(height, width, channels) -> (channels,)"""
    planes = cupyops.transpose(frame, (2, 0, 1))
    return cupyops.power(cupyops.power(planes, exponent).mean((1, 2)), 1 / exponent)


def main() -> None:
    frames = jax.random.uniform(jax.random.key(0), (16, 14, 14, 32), minval=0.01)
    wanted = (frames**3).mean((1, 2)) ** (1 / 3)

    def loss(exponent: Any) -> Any:
        return ((jax.vmap(pool, (0, None))(frames, exponent) - wanted) ** 2).mean()

    def newton_step(exponent: Any) -> Any:
        return exponent - jax.grad(loss)(exponent) / jax.hessian(loss)(exponent)

    step, exponent = jax.jit(newton_step), 1.5
    for _ in range(10):
        exponent = step(exponent)
    print(f"learned an exponent of {exponent:.3f} on {jax.default_backend()}")
    print("the target matches:", abs(exponent - 3) < 0.01)


if __name__ == "__main__":
    main()
