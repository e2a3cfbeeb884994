"""Borrows a call's operands from their libraries, and hands the result to the caller's."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from .._exec.runtime import gpu_array_type, runtime
from .base import common_device
from .registry import is_torch, lender_of, torch_adapter


def with_borrowed(
    function: Callable[[Sequence[Any]], Any], operands: Sequence[Any], only_cupy: bool = False
) -> Any:
    """Call `function` on NumPy's, CuPy's and PyTorch's own arrays. The first operand is `out`.

    A result is of the kind of the first borrowed array on a GPU; failing that CuPy's, if it is an
    operand; failing that of the first borrowed array's.
    """
    lenders = {slot: lender for slot, x in enumerate(operands) if (lender := lender_of(x))}
    if not lenders:
        return function(operands)
    gpus = {slot: lender.gpu_of(operands[slot]) for slot, lender in lenders.items()}
    on_gpu = {slot: index for slot, index in gpus.items() if index is not None}
    leader = next(iter(on_gpu or lenders))
    in_torch = leader in on_gpu and is_torch(operands[leader]) and not only_cupy
    with runtime().on_device(common_device(set(on_gpu.values()))) if on_gpu else nullcontext():
        arrays = list(operands)
        for slot, lender in lenders.items():
            if in_torch and slot in on_gpu and is_torch(operands[slot]):
                arrays[slot] = torch_adapter().ready(operands[slot])
            else:
                arrays[slot] = lender.lend_for(operands[slot], writing=slot == 0)
        result = function(arrays)
        for slot, lender in lenders.items():
            lender.take_back(operands[slot], arrays[slot], written=slot == 0)
        if operands[0] is not None:
            return operands[0]
        if in_torch or (not on_gpu and isinstance(result, gpu_array_type())):
            return result
        return lenders[leader].adopt(result, operands[leader])
