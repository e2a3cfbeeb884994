"""The kernels that stand in for PyTorch's pow."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .._adapters import resident
from .._adapters.torch_state import PLAIN
from .._adapters.torch_tensors import numpy_dtype
from .._exec import cache
from .._ops.call import DeclinedError
from . import offers
from .tally import TAKEN, count
from .torch_operands import Kernel, is_plain, promoted

_REAL = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def _why_leave(base: Any, exponent: Any, out: Any, dtype: Any) -> str:
    tensors = [x for x in (out, base, exponent) if isinstance(x, torch.Tensor)]
    if dtype not in _REAL:
        return offers.NOT_REAL
    if not all(is_plain(x, tensors[0].device) for x in tensors):
        return offers.NOT_PLAIN
    if out is not None and out.dtype != dtype:
        return offers.UNUSUAL
    scalars = [x for x in (base, exponent) if not isinstance(x, torch.Tensor)]
    if any(abs(x) > torch.finfo(dtype).max for x in scalars):
        return offers.UNUSUAL
    if not isinstance(exponent, torch.Tensor):
        if abs(exponent) == 0.5:
            return offers.SQUARE_ROOT
        if exponent in (0, 1, 2) and base.nbytes < offers.MIN_COPY_BYTES:
            return "under 1 MiB, and the library has the same bits"
    return TAKEN


def _result_strides(allocate: Callable[[], Any], dtype: Any, *operands: Any) -> tuple[int, ...]:
    """In bytes. PyTorch's rule has many cases, so its own kernel runs once for each layout."""
    layouts = [
        (x.shape, x.stride(), x.dtype) if isinstance(x, torch.Tensor) else None for x in operands
    ]
    key = _result_strides, dtype, *layouts
    if (strides := cache.entries.get(key)) is None:
        strides = cache.remember(key, tuple(step * dtype.itemsize for step in allocate().stride()))
    return strides


def _scalar_if_on_host(x: Any, other: Any) -> Any:
    """PyTorch takes a tensor of rank 0 on the host as a scalar."""
    on_host = (
        type(x) in PLAIN
        and not x.ndim
        and isinstance(other, torch.Tensor)
        and x.device != other.device
    )
    return x.item() if on_host and x.is_cpu else x


def power_kernel(in_place: bool, original: Kernel) -> Kernel:
    def power(first: Any, second: Any, **keywords: Any) -> Any:
        out, dtype = first if in_place else keywords.get("out"), torch.result_type(first, second)
        base, exponent = _scalar_if_on_host(first, second), _scalar_if_on_host(second, first)
        reason = _why_leave(base, exponent, out, dtype)
        if reason == TAKEN:
            strides = None
            if out is None:
                strides = _result_strides(partial(original, first, second), dtype, first, second)
            operands = None if out is None else out.data, base, exponent, None
            try:
                result = resident.run(
                    offers.offer_power, (numpy_dtype(dtype), strides, False), operands, True
                )
            except DeclinedError as declined:
                reason = str(declined)
            else:
                count("torch", "power", TAKEN, result.nbytes)
                return result if out is None else out
        count("torch", "power", reason, max(getattr(x, "nbytes", 0) for x in (first, second)))
        return original(first, second, **keywords)

    return power


def scalar_base_kernel(original: Kernel) -> Kernel:
    def unwrapped(base: Any, exponent: Any, out: Any = None) -> Any:
        """As `original`, which would hand a wrapped number to our kernel for two tensors."""
        if base == 1 and type(base) is not bool:  # which it fills in itself
            return original(base, exponent, **({} if out is None else {"out": out}))
        base = promoted(base, exponent)
        return torch.pow(base, exponent, out=base.new_empty(exponent.shape) if out is None else out)

    return power_kernel(False, unwrapped)


def two_tensor_kernel(in_place: bool, original: Kernel) -> Kernel:
    def rewrapped(base: Any, exponent: Any, **keywords: Any) -> Any:
        """As `original`. A tensor that wraps a number has reached Python as that number."""
        base = base if isinstance(base, torch.Tensor) else promoted(base, exponent)
        exponent = exponent if isinstance(exponent, torch.Tensor) else promoted(exponent, base)
        return original(base, exponent, **keywords)

    return power_kernel(in_place, rewrapped)
