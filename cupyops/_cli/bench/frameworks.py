"""cupyops inside PyTorch's autograd and JAX's jit, beside each framework's own code."""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import cupyops

from ..._backends.dlpack.capsules import Exported
from .data import random_array
from .suites import Values
from .timing import seconds_per_call, settle

TRAINING = (
    "array**array",
    "four of those in one pass",
    "array**2.2",
    "array**one element",
    "GeM pooling",
)
TRAINING_LIBRARIES = ("cupyops", "compiled", "torch", "torch.compile")
JITTED = ("transpose", "array**array", "array**2.2", "gamma between two scalings")
JITTED_LIBRARIES = ("in jit", "alone in jit", "on CuPy", "jax")
_TRAINING_SHAPE = (32, 1024, 1024)  # 128 MiB of float32
_JITTED_SHAPE = (7168, 7168)  # 206 MB
_CHAINED = 8  # operations in a jitted function, as in a program; "alone" has one


def _warm_seconds(call: Callable[[], Any]) -> float:
    settle(call)
    return seconds_per_call(call, batches=9)


def training() -> dict[str, dict[str, float]]:
    """case -> library -> seconds for a forward and a backward pass."""
    if not find_spec("torch"):
        return {}
    import torch

    if not torch.cuda.is_available():
        return {}
    x, y, weight = (torch.rand(_TRAINING_SHAPE, device="cuda") + 0.5 for _ in range(3))
    p = torch.tensor([2.2], device="cuda")
    eight = tuple(leaf.clone() for leaf in (x, y) * 4)
    for leaf in (x, y, p, *eight):
        leaf.requires_grad_()
    cases: list[tuple[Callable[..., Any], tuple[Any, ...], Any]] = [
        (lambda power, x, y: power(x, y), (x, y), weight),
        # As in a model, these share the wait for autograd's thread, which some hosts wake slowly.
        (lambda power, *a: [power(a[i], a[i + 1]) for i in (0, 2, 4, 6)], eight, [weight] * 4),
        (lambda power, x: power(x, 2.2), (x,), weight),
        (lambda power, x, p: power(x, p), (x, p), weight),
        (lambda power, x, p: power(power(x, p).mean(-1), 1 / p), (x, p), weight[..., 0].clone()),
    ]

    def step(function: Callable[..., Any], inputs: tuple[Any, ...], gradient: Any) -> Any:
        return torch.autograd.grad(function(*inputs), inputs, gradient)

    results = {}
    for name, (model, inputs, gradient) in zip(TRAINING, cases):
        torch.compiler.reset()  # it counts every partial against one limit on recompiles
        ours, theirs = partial(model, cupyops.power), partial(model, torch.pow)
        functions = (
            ours,
            torch.compile(ours, fullgraph=True),
            theirs,
            torch.compile(theirs, fullgraph=True),
        )
        steps = [partial(step, function, inputs, gradient) for function in functions]
        torch.testing.assert_close(steps[0](), steps[2](), rtol=1e-3, atol=1e-5)
        results[name] = {
            library: seconds_per_call(call, batches=9)
            for library, call in zip(TRAINING_LIBRARIES, steps)
        }
    return results


def jitted() -> dict[str, dict[str, float]]:
    """case -> library -> seconds for one operation of a chain."""
    if not find_spec("jax"):
        return {}
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if jax.default_backend() != "gpu":
        return {}
    arrays = [random_array(Values(_JITTED_SHAPE, "float32", 0.99, 1), seed) for seed in (0, 1)]
    x, y = (jax.numpy.from_dlpack(Exported(array)).copy() for array in arrays)
    cases: list[Callable[[Any, Any, Any], Any]] = [
        lambda xp, x, y: xp.transpose(x),
        lambda xp, x, y: xp.power(x, y),
        lambda xp, x, y: xp.power(x, 2.2),
        lambda xp, x, y: xp.power(x * 0.999, 2.2) * 1.002,
    ]

    def chain(case: Any, x: Any, y: Any) -> Any:
        for _ in range(_CHAINED):
            x = case(cupyops, x, y)
        return x

    results = {}
    for name, case in zip(JITTED, cases):
        ours = partial(jax.jit(partial(chain, case)), x, y)
        on_cupy = partial(chain, case, *arrays)
        # One at a time, since XLA would fuse a chain of its own, or cancel it out.
        theirs = partial(jax.jit(partial(case, jax.numpy)), x, y)
        if not jax.numpy.allclose(ours(), jax.numpy.from_dlpack(Exported(on_cupy())), 1e-3):
            raise RuntimeError(f"cupyops gave a wrong result inside jit for {name}")
        alone = partial(jax.jit(partial(case, cupyops)), x, y)
        each = [(ours, _CHAINED), (alone, 1), (on_cupy, _CHAINED), (theirs, 1)]
        seconds = [_warm_seconds(call) / operations for call, operations in each]
        results[name] = dict(zip(JITTED_LIBRARIES, seconds))
    return results
