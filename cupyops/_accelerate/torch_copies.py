"""The kernel that stands in for PyTorch's copy_, in which contiguous, clone and `to` all end."""

from typing import Any

import torch

from .._adapters import resident
from .._adapters.torch_state import PLAIN
from .._ops.call import DeclinedError
from . import offers
from .tally import TAKEN, count, tally
from .torch_operands import Kernel, as_tensor, is_plain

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
