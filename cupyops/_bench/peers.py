"""Each case as another library's user would write it.

A peer's function takes the whole arrays and makes its own views, so that compilers can fuse them.
"""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from .._adapters.capsules import Exported
from .._exec.runtime import runtime
from .data import views
from .suites import Case, PowerCase, Values

PEERS = {"cupy": "cupy", "torch": "torch", "torch.compile": "torch", "jax": "jax"}


class Peer(NamedTuple):
    function: Callable[..., Any]  # of the case's arrays
    adopt: Callable[[Any], Any]  # makes one of those from a CuPy array


def installed() -> list[str]:
    return [name for name, module in PEERS.items() if find_spec(module)]


def _with_scalars(case: Case, arrays: tuple[Any, ...]) -> list[Any]:
    remaining = iter(arrays)
    return [next(remaining) if isinstance(x, Values) else x for x in case.operands]


def _cupy(case: Case) -> Peer:
    def function(*arrays: Any) -> Any:
        operands = views(case, _with_scalars(case, arrays))
        if isinstance(case, PowerCase):
            return operands[0] ** operands[1]
        view = operands[0].transpose(case.perm)
        if case.out:
            return runtime().cupy.copyto(operands[1], view)
        return view.astype(case.to, order="C") if case.to else view.copy()

    return Peer(function, lambda array: array)


def _torch(case: Case, compiled: bool) -> Peer | None:
    import torch

    if not torch.cuda.is_available():
        return None

    def viewer(values: Values) -> Callable[[Any], Any]:
        if values.view == "transposed":
            return torch.t
        slices = values.slices
        flips = [axis for axis, part in enumerate(slices) if part.step == -1]
        if flips:  # PyTorch has no negative strides
            return lambda tensor: tensor.flip(flips)
        return lambda tensor: tensor[slices]

    viewers = [viewer(x) for x in case.operands if isinstance(x, Values)]
    if isinstance(case, PowerCase):
        base, exponent = (None if isinstance(x, Values) else x for x in case.operands)

        def function(*tensors: Any) -> Any:
            x = viewers[0](tensors[0]) if base is None else base
            return x ** (viewers[-1](tensors[-1]) if exponent is None else exponent)

    else:
        perm, dtype = case.perm, getattr(torch, case.to or case.source.dtype)
        fresh = "::-1" in case.source.view and perm == tuple(sorted(perm))

        def function(*tensors: Any) -> Any:
            view = viewers[0](tensors[0]).permute(perm)
            if len(tensors) == 2:
                return viewers[1](tensors[1]).copy_(view)
            return (
                view if fresh else view.to(dtype, copy=True, memory_format=torch.contiguous_format)
            )

    # Every case shares the code above, and each needs its own compilation.
    torch._dynamo.config.recompile_limit = 256
    chosen = torch.compile(function, dynamic=False) if compiled else function
    return Peer(chosen, lambda array: torch.from_dlpack(Exported(array)))


def _jax(case: Case) -> Peer | None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if jax.default_backend() != "gpu" or getattr(case, "out", None):
        return None
    jax.config.update("jax_enable_x64", True)

    def function(*arrays: Any) -> Any:
        operands = views(case, _with_scalars(case, arrays))
        if isinstance(case, PowerCase):
            boolean = getattr(operands[0], "dtype", None) == np.bool_  # JAX would give int32
            return (operands[0].astype(np.int64) if boolean else operands[0]) ** operands[1]
        return operands[0].transpose(case.perm).astype(case.to or case.source.dtype)

    return Peer(jax.jit(function), lambda array: jax.numpy.from_dlpack(Exported(array)))


def peer(name: str, case: Case) -> Peer | None:
    """None where the library has no GPU support here, or no way to say the case."""
    if name == "cupy":
        return _cupy(case)
    return _jax(case) if name == "jax" else _torch(case, name == "torch.compile")
