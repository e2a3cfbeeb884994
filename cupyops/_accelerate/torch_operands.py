"""What PyTorch's hooks ask of the arguments that a kernel is handed."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from .._adapters.torch_state import PLAIN

Kernel: TypeAlias = Callable[..., Any]

_WIDEST = {float: torch.float64, complex: torch.complex128, int: torch.int64, bool: torch.bool}


def is_plain(x: Any, device: Any) -> bool:
    return type(x) in PLAIN and x.device == device and not (x.is_conj() or x.is_neg())


def as_tensor(number: Any, device: Any) -> Any:
    dtype = torch.uint64 if type(number) is int and number >= 2**63 else _WIDEST[type(number)]
    return torch.scalar_tensor(number, dtype=dtype, device=device)


def promoted(number: Any, beside: Any) -> Any:
    """A tensor that counts beside another just as the number does."""
    return as_tensor(number, beside.device).to(torch.result_type(beside, number))
