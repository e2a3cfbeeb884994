"""PyTorch's hooks: kernels that stand in for its CUDA ones, beneath autograd and autocast.

They rest on torch.library.get_kernel, and were tried on PyTorch 2.11 and 2.13.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .._adapters import torch_state
from .._exec.runtime import import_cupy
from .torch_copies import copy_kernel
from .torch_operands import Kernel, as_tensor, promoted
from .torch_powers import power_kernel, scalar_base_kernel, two_tensor_kernel

import_cupy()  # says now what is missing, and not in the middle of a model

DISPATCH_KEY = "CUDA"
# A kernel may still be running on another thread when its hook is removed.
_retired: list[Any] = []


def _replace(name: str, make_kernel: Callable[[Kernel], Kernel]) -> Callable[[], None]:
    keys = torch_state.key_set(DISPATCH_KEY)
    kernel = make_kernel(
        partial(torch.library.get_kernel(f"aten::{name}", DISPATCH_KEY).call_boxed, keys)
    )
    torch_state.hide_from_compiler(kernel)
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is being overridden
        library.impl(name, kernel, DISPATCH_KEY)

    def undo() -> None:
        _retired.append(torch.library.get_kernel(f"aten::{name}", DISPATCH_KEY))
        library._destroy()
        # The compiler's own dispatcher remembers that the key had a kernel, and would crash on it.
        packet, _, overload = name.partition(".")
        getattr(getattr(torch.ops.aten, packet), overload or "default")._dispatch_cache.clear()

    return undo


def _unwrapping(function: Kernel, place: int, original: Kernel) -> Kernel:
    """For the operators that wrap a number in a CUDA tensor, and then convert it with copy_.

    PyTorch cannot pass such a tensor to a kernel in Python, so they get an ordinary one.
    """

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        operands = list(arguments)
        number, other = operands[place], operands[1 - place]
        # A bool promotes nothing, and some of them refuse one.
        operands[place] = (
            as_tensor(number, other.device) if type(number) is bool else promoted(number, other)
        )
        return function(*operands, **keywords)

    return kernel


def _with_out(name: str, make_kernel: Callable[[Kernel], Kernel]) -> dict[str, Any]:
    return dict.fromkeys((name, f"{name}_out"), make_kernel)


_KERNELS: dict[str, Callable[[Kernel], Kernel]] = {
    **_with_out("searchsorted.Scalar", partial(_unwrapping, torch.searchsorted, 1)),
    **_with_out("bucketize.Scalar", partial(_unwrapping, torch.bucketize, 0)),
    **_with_out("isin.Scalar_Tensor", partial(_unwrapping, torch.isin, 0)),
    "copy_": copy_kernel,
    **_with_out("pow.Scalar", scalar_base_kernel),
    **_with_out("pow.Tensor_Tensor", partial(two_tensor_kernel, False)),
    **_with_out("pow.Tensor_Scalar", partial(power_kernel, False)),
    "pow_.Tensor": partial(two_tensor_kernel, True),
    "pow_.Scalar": partial(power_kernel, True),
}


def hooks() -> dict[str, Callable[[], Callable[[], None]]]:
    if DISPATCH_KEY == "CUDA" and not torch.backends.cuda.is_built():
        return {}
    return {f"aten::{name}": partial(_replace, name, make) for name, make in _KERNELS.items()}
