"""What a warm call costs the host, on arrays so small that the GPU keeps up."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any, TypeAlias

import numpy as np

import cupyops

from ..._runtime.driver import runtime
from .data import random_array
from .suites import Values
from .timing import seconds_per_call, settle_accelerated, side_by_side

CUPY_CALLS = (
    "array**array",
    "array**scalar",
    "array**NumPy scalar",
    "transpose",
    "copyto",
    "ascontiguousarray",
)
TORCH_CALLS = (
    "tensor**tensor",
    "tensor**scalar",
    "tensor transpose",
    "tensor**tensor with a gradient",
    "(tensor**scalar).sum().backward()",
)
NEW_EXTENT = "x[:n] ** 2.2 under accelerate(), a new n each call"
ACCELERATED_CALLS = ("x + y", "x * 2.5", "x += y", "exp(x)", 'pad(x, 1, "edge") on 2048x2048')
ACCELERATED = tuple(f"{call} under accelerate()" for call in ACCELERATED_CALLS)
GROUP = "five operations under fuse, beside two of CuPy's"
LIBRARIES = ("cupyops", "peer")
_ROUNDS, _LONGEST = 25, 1 << 15

Pair: TypeAlias = tuple[Callable[[], Any], Callable[[], Any]]


def _on_cupy_arrays(x: Any, y: Any) -> list[Pair]:
    cupy, out, view, scalar = runtime().cupy, x.copy(), x.T, np.float32(2.2)
    return [
        (lambda: cupyops.power(x, y), lambda: cupy.power(x, y)),
        (lambda: cupyops.power(x, 2.2), lambda: cupy.power(x, 2.2)),
        (lambda: cupyops.power(x, scalar), lambda: cupy.power(x, scalar)),
        (lambda: cupyops.transpose(x), lambda: x.T.copy()),
        (lambda: cupyops.copyto(out, view), lambda: cupy.copyto(out, view)),
        (lambda: cupyops.ascontiguousarray(view), lambda: cupy.ascontiguousarray(view)),
    ]


def _on_tensors(*arrays: Any) -> list[Pair]:
    import torch

    if not torch.cuda.is_available():
        return []
    x, y = (torch.from_dlpack(array).clone() for array in arrays)
    leaf = x.clone().requires_grad_()
    return [
        (lambda: cupyops.power(x, y), lambda: torch.pow(x, y)),
        (lambda: cupyops.power(x, 2.2), lambda: torch.pow(x, 2.2)),
        (lambda: cupyops.transpose(x), lambda: x.T.contiguous()),
        (lambda: cupyops.power(leaf, y), lambda: torch.pow(leaf, y)),
        (
            lambda: cupyops.power(leaf, 2.2).sum().backward(),
            lambda: torch.pow(leaf, 2.2).sum().backward(),
        ),
    ]


def _with_and_without(call: Callable[[], Any]) -> tuple[float, float]:
    ours, theirs = [], []
    with cupyops.accelerate("cupy"):
        settle_accelerated(call)
    for _ in range(_ROUNDS):
        with cupyops.accelerate("cupy"):
            ours.append(seconds_per_call(call, 300, 1))
        theirs.append(seconds_per_call(call, 300, 1))
    return median(ours), median(theirs)


def _unedited_calls(x: Any, y: Any) -> list[Callable[[], Any]]:
    """In the last, no extent comes twice. The GPU keeps up with the longest."""
    cupy, total, image = runtime().cupy, x.copy(), random_array(Values((2048, 2048), "float32"))
    line = random_array(Values((_LONGEST,), "float32", 0.01, 4))
    extents = iter(range(2, _LONGEST))
    return [
        lambda: x + y,
        lambda: x * 2.5,
        lambda: total.__iadd__(y),
        lambda: cupy.exp(x),
        lambda: cupy.pad(image, 1, "edge"),
        lambda: line[: next(extents)] ** 2.2,
    ]


def _five_operations(x: Any, y: Any) -> Any:
    return (x * y + 2.5) / (x - y) * x


def _group(x: Any, y: Any) -> tuple[float, float]:
    fused = partial(cupyops.fuse(_five_operations), x, y)
    settle_accelerated(fused)
    return side_by_side(fused, lambda: x * y + x, _ROUNDS)


def measure() -> dict[str, dict[str, float]]:
    """call -> library -> seconds, for 32x32 float32."""
    x, y = (random_array(Values((32, 32), "float32", 0.01, 4), seed) for seed in (0, 1))
    pairs = _on_cupy_arrays(x, y) + (_on_tensors(x, y) if find_spec("torch") else [])
    times = {name: side_by_side(*x, _ROUNDS) for name, x in zip(CUPY_CALLS + TORCH_CALLS, pairs)}
    times |= zip((*ACCELERATED, NEW_EXTENT), map(_with_and_without, _unedited_calls(x, y)))
    times[GROUP] = _group(x, y)
    return {name: dict(zip(LIBRARIES, pair)) for name, pair in times.items()}
