"""Turns a call of a public function into one of an operator. torch.compile traces this file."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ..._core.dtypes import PYTHON_SCALARS
from ..._core.rules import shapes
from ..._core.rules.elementwise import COUNT_NEEDS_OUT
from ..._runtime import calls
from ..._runtime.driver import gpu_array_type
from .. import placement
from ..cupy.arrays import as_uploaded
from ..loans import lend, with_borrowed
from ..operations import POWER, Operation
from ..registry import backend_of, producer_of
from ..tensors import state
from ..tensors.adapter import TORCH, check_dense, torch_dtype
from . import (
    autograd,
    batching,  # noqa: F401  (it registers itself)
)
from .operators import WRITERS, ops

_SCALARS = (*PYTHON_SCALARS, torch.SymInt, torch.SymFloat)

for _function in (calls.run, placement.run, with_borrowed, lend):
    state.hide_from_compiler(_function)


def takes(operation: Operation, operands: Sequence[Any]) -> bool:
    """Whether a call needs the dispatcher: for PyTorch to see it, or to allocate on the host."""
    tensors = [x for x in operands if isinstance(x, torch.Tensor)]
    for tensor in tensors:
        check_dense(tensor)
    if operation.name not in _CALLS:
        return False
    if any(map(state.is_watched, tensors)):
        return True
    others = [x for x in operands if not isinstance(x, torch.Tensor)]
    foreign = any(backend_of(x) or producer_of(x) for x in others)
    return operands[0] is None and not foreign and not any(map(backend_of, tensors))


def can_trace(operation: Operation, operands: Sequence[Any]) -> bool:
    return operation.name in _CALLS and any(isinstance(x, torch.Tensor) for x in operands)


def _tensor(x: Any) -> Any:
    if x is None or isinstance(x, torch.Tensor):
        return x
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(np.asarray(x))
    if producer_of(x):
        x, _ = lend(x)
    if isinstance(x, gpu_array_type()):
        return TORCH.adopt(x, None)
    return TORCH.adopt(as_uploaded(np.asanyarray(x)), None)


def _pair(x: Any) -> tuple[Any, Any]:
    if type(x) is int and not -(2**63) <= x < 2**63:
        x = float(x) if x >= 2**64 or x < 0 else np.uint64(x)  # a Scalar holds no more
    return (None, x) if type(x) in _SCALARS else (_tensor(x), None)


def _write(name: str, out: Any, *arguments: Any) -> Any:
    if not isinstance(out, torch.Tensor):
        raise TypeError(
            f"out must be a tensor here, for PyTorch to follow it, not a {type(out).__name__}"
        )
    # The compiler finds its own way round a write, which spares the copy.
    if not torch.compiler.is_dynamo_compiling() and state.is_functionalizing():
        return out.copy_(getattr(ops, WRITERS[name])(out, *arguments))
    getattr(ops, name)(out, *arguments)
    return out


def _dtype(dtype: Any) -> Any:
    return dtype if dtype is None or isinstance(dtype, torch.dtype) else torch_dtype(dtype)


def _power(options: tuple[Any, ...], operands: Sequence[Any], device: str | None) -> Any:
    casting, order, dtype, _, rounding, check, count, in_double = options
    out, x1, x2, mask = operands
    order = "K" if order is None else order
    arguments = (
        *_pair(x1),
        *_pair(x2),
        casting,
        order,
        _dtype(dtype),
        rounding,
        bool(check),
        in_double,
        device,
    )
    if out is None and count is not None:
        raise ValueError(COUNT_NEEDS_OUT)
    if out is None and mask is None:
        return ops.power(*arguments)
    if out is None:
        out = ops.empty_power(_tensor(mask), *arguments)
    return _write("power_out", out, _tensor(mask), count, *arguments)


def _transpose(options: tuple[Any, ...], operands: Sequence[Any], device: str | None) -> Any:
    (axes, dtype), (out, a) = options, operands
    a = _tensor(a)
    order = shapes.permutation(axes, tuple(a.shape))
    if out is None:
        return ops.transpose(a, order, _dtype(dtype), device)
    return _write("transpose_out", out, a, order, _dtype(dtype), device)


def _axpby(options: tuple[Any, ...], operands: Sequence[Any], device: str | None) -> Any:
    (axes, dtype, conj, _, _), (out, a, alpha, add, beta) = options, operands
    a = _tensor(a)
    order = shapes.permutation(axes, tuple(a.shape))
    arguments = a, *_pair(alpha), *_pair(add), *_pair(beta), order, _dtype(dtype), conj, device
    if out is None:
        return ops.blend(*arguments)
    return _write("blend_out", out, *arguments)


def _is_contiguous(a: Any) -> bool:
    """False where that depends on data, which costs only a copy."""
    if not torch.compiler.is_compiling():
        return a.is_contiguous()
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    step = 1
    for axis in reversed(range(a.ndim)):
        if not (guard_or_false(a.shape[axis] == 1) or guard_or_false(a.stride(axis) == step)):
            return False
        step *= a.shape[axis]
    return True


def _contiguous(options: tuple[Any, ...], operands: Sequence[Any], device: None) -> Any:
    (order, dtype), (_, a) = options, operands
    a, dtype = a if a.ndim else a[None], _dtype(dtype)
    axes = list(range(a.ndim))[:: 1 if order == "C" else -1]
    if _is_contiguous(a.permute(axes)) and dtype in (None, a.dtype):
        return a
    moved = ops.transpose(a, axes, dtype, None)
    return moved if order == "C" else moved.permute(axes)


def _copyto(options: tuple[Any, ...], operands: Sequence[Any], device: None) -> Any:
    (casting,), (out, source, mask) = options, operands
    _write("copy_out", out, *_pair(source), _tensor(mask), casting)


_CALLS: dict[str, Callable[..., Any]] = {
    "power": _power,
    "transpose": _transpose,
    "axpby": _axpby,
    "contiguous": _contiguous,
    "copyto": _copyto,
}


def run(
    operation: Operation, options: tuple[Any, ...], operands: Sequence[Any], device: Any
) -> Any:
    return _CALLS[operation.name](options, operands, None if device is None else str(device))


def train(operation: Operation, options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    """A power that only the reverse mode of autograd has to see; or else NotImplemented."""
    if operation is not POWER or operands[0] is not None or operands[3] is not None:
        return NotImplemented
    _, base, exponent, _ = operands
    needs_gradient = False
    for x in (base, exponent):
        if type(x) in state.PLAIN and not state.is_wrapped(x) and TORCH.gpu_of(x) is not None:
            needs_gradient |= x.requires_grad
        elif type(x) is not float and not (type(x) is int and -(2**63) <= x < 2**63):
            return NotImplemented
    if not needs_gradient or forward_ad._current_level >= 0 or not torch.is_grad_enabled():
        return NotImplemented
    return autograd.CupyopsEagerPower.apply(base, exponent, options)
