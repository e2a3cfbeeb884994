"""The kernels that stand in for PyTorch's copy_ and clone."""

from typing import Any

import torch

from .._adapters import resident
from .._core.dtypes import anonymous
from .._core.layout import contiguous
from .._exec import cache
from .._ops.call import DeclinedError
from . import offers
from .tally import TAKEN, count, tally
from .torch_operands import PLAIN, Kernel, as_tensor, is_plain

_SIGHTINGS_BEFORE_PLANNING = 8
_MEMCPY = "contiguous, so the library's own is a memory copy"


def _take_copy(out: Any, source: Any) -> str:
    """Returns the reason, if it leaves the copy."""
    if not (is_plain(out, out.device) and is_plain(source, out.device)):
        return offers.NOT_PLAIN
    if out.dtype == source.dtype and out.stride() == source.stride() and out.is_contiguous():
        return _MEMCPY
    try:
        # Through .data, since PyTorch counts the new version itself.
        resident.run(offers.offer_copy, ("unsafe",), (out.data, source, None), vetted=True)
    except DeclinedError as declined:
        return str(declined)
    return TAKEN


def copy_kernel(original: Kernel) -> Kernel:
    small, min_bytes = tally("torch", "copy", offers.SMALL), offers.MIN_COPY_BYTES

    def copy_(out: Any, source: Any, non_blocking: bool = False) -> Any:
        size = out.nbytes if type(out) in PLAIN else 0
        if size < min_bytes:
            small.calls += 1
            small.bytes += size
        else:
            reason = _take_copy(out, source)
            count("torch", "copy", reason, size)
            if reason == TAKEN:
                return out
        if not isinstance(source, torch.Tensor):  # PyTorch had wrapped a number in one
            source = as_tensor(source, "cpu")
        return original(out, source, non_blocking)

    return copy_


def clone_kernel(original: Kernel) -> Kernel:
    """`contiguous` and `reshape` end here. Left, a small copy would pass through Python anyway."""
    taken, offer = tally("torch", "copy", TAKEN), offers.offer_contiguous_copy

    def clone(source: Any, *, memory_format: Any = None) -> Any:
        if type(source) in PLAIN and (
            memory_format is torch.contiguous_format or _keeps_c_order(source, memory_format)
        ):
            operands = None, source
            try:
                result = resident.repeat(offer, (), operands)
                if result is NotImplemented and is_plain(source, source.device):
                    result = resident.run(offer, (), operands, vetted=_is_worth_planning(source))
            except DeclinedError:
                result = NotImplemented
            if result is not NotImplemented:
                taken.calls += 1
                taken.bytes += result.nbytes
                return result
        return original(source, memory_format=memory_format)

    return clone


def _keeps_c_order(source: Any, memory_format: Any) -> bool:
    preserves = memory_format is None or memory_format is torch.preserve_format
    return preserves and source.is_contiguous() and source.stride() == _c_strides(source.shape)


def _c_strides(shape: Any) -> Any:
    return contiguous(shape, anonymous(1)).strides


def _is_worth_planning(source: Any) -> bool:
    """Planning takes as long as twenty small copies, so a small one must have come often."""
    if source.nbytes >= offers.MIN_COPY_BYTES:
        return True
    key = _is_worth_planning, source.shape, source.stride()
    return cache.remember(key, cache.entries.get(key, 0) + 1) > _SIGHTINGS_BEFORE_PLANNING
