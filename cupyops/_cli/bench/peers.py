"""Each case as another library's user would write it.

A peer's function takes the whole arrays and makes its own views, so that compilers can fuse them.
"""

import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from ..._backends.dlpack.capsules import Exported
from ..._runtime.driver import runtime
from .data import views
from .suites import BlendCase, Case, PowerCase, Values

PEERS = {"cupy": "cupy", "torch": "torch", "torch.compile": "torch", "jax": "jax"}
CUPY_FUSE = "cupy.fuse"  # a peer of fuse alone


class Peer(NamedTuple):
    function: Callable[..., Any]  # of the case's arrays
    adopt: Callable[[Any], Any]  # makes one of those from a CuPy array


def installed() -> list[str]:
    return [name for name, module in PEERS.items() if find_spec(module)]


def _with_scalars(case: Case, arrays: tuple[Any, ...]) -> list[Any]:
    remaining = iter(arrays)
    return [next(remaining) if isinstance(x, Values) else x for x in case.operands]


def _blended(case: BlendCase, permuted: Any, operands: Sequence[Any]) -> Any:
    alpha, add = case.terms(operands)
    value = permuted.conj() if case.conj else permuted
    value = value if alpha is None else alpha * value
    return value if add is None else value + (add if case.beta is None else case.beta * add)


def _cupy(case: Case) -> Peer:
    cupy = runtime().cupy

    def function(*arrays: Any) -> Any:
        *inputs, out, where = operands = views(case, _with_scalars(case, arrays))
        if isinstance(case, PowerCase):
            if not case.out:
                return inputs[0] ** inputs[1]
            return cupy.power(*inputs, out=out, casting="unsafe", _where=where)
        view = inputs[0].transpose(case.perm)
        if isinstance(case, BlendCase):
            view = _blended(case, view, operands)
        if case.out:
            return cupy.copyto(out, view, "unsafe", where)
        return view.astype(case.to, order="C") if case.to else view.copy()

    return Peer(function, lambda array: array)


def _tensor_viewer(values: Values) -> Callable[[Any], Any]:
    if values.view == "transposed":
        return lambda tensor: tensor.t()
    slices, axes = values.slices, values.axes or tuple(range(len(values.shape)))
    flips = [axis for axis, part in enumerate(slices) if part.step == -1]
    if flips:  # PyTorch has no negative strides
        return lambda tensor: tensor.flip(flips).permute(axes)
    return lambda tensor: tensor[slices].permute(axes)


def _torch(case: Case, compiled: bool) -> Peer | None:
    import torch

    if not torch.cuda.is_available():
        return None
    given = case.operands
    places = [index for index, x in enumerate(given) if isinstance(x, Values)]
    viewers = [_tensor_viewer(x) for x in given if isinstance(x, Values)]
    perm = None if isinstance(case, PowerCase) else case.perm
    blend = case if isinstance(case, BlendCase) else None
    if not isinstance(case, PowerCase):
        dtype = getattr(torch, case.to or case.source.dtype)
        flipped_copy = "::-1" in case.source.view and perm == tuple(sorted(case.perm))

    def function(*tensors: Any) -> Any:
        operands: list[Any] = list(given)
        for place, viewer, tensor in zip(places, viewers, tensors):
            operands[place] = viewer(tensor)
        *inputs, out, where = operands
        result = inputs[0] ** inputs[1] if perm is None else inputs[0].permute(perm)
        result = _blended(blend, result, operands) if blend else result
        if out is not None:
            return out.copy_(result) if where is None else torch.where(where, result, out, out=out)
        if perm is None or flipped_copy:
            return result
        return result.to(dtype, copy=True, memory_format=torch.contiguous_format)

    # Every case shares the code above, and each needs its own compilation.
    torch._dynamo.config.recompile_limit = 256
    chosen = torch.compile(function, dynamic=False) if compiled else function
    return Peer(chosen, lambda array: torch.from_dlpack(Exported(array)))


def _jax(case: Case) -> Peer | None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if jax.default_backend() != "gpu" or case.out:
        return None
    jax.config.update("jax_enable_x64", True)

    def function(*arrays: Any) -> Any:
        operands = views(case, _with_scalars(case, arrays))
        if isinstance(case, PowerCase):
            boolean = getattr(operands[0], "dtype", None) == np.bool_  # JAX would give int32
            return (operands[0].astype(np.int64) if boolean else operands[0]) ** operands[1]
        view = operands[0].transpose(case.perm)
        view = _blended(case, view, operands) if isinstance(case, BlendCase) else view
        return view.astype(case.to or case.source.dtype)

    return Peer(jax.jit(function), lambda array: jax.numpy.from_dlpack(Exported(array)))


def peer(name: str, case: Case) -> Peer | None:
    """None where the library has no GPU support here, or no way to say the case."""
    if name == "cupy":
        return _cupy(case)
    return _jax(case) if name == "jax" else _torch(case, name == "torch.compile")
