"""Borrows a call's operands from their libraries, and hands the result to the caller's."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .._runtime.driver import gpu_array_type, runtime
from .base import Loan, Producer, common_device
from .registry import is_torch, producer_of, torch_adapter


def _producer(array: Any) -> Producer:
    producer = producer_of(array)
    assert producer
    return producer


def on_its_gpu(array: Any) -> AbstractContextManager[Any]:
    device = _producer(array).gpu_of(array)
    return nullcontext() if device is None else runtime().on_device(device)


def lend(array: Any) -> Loan:
    """One array that has a producer, for the caller to keep."""
    with on_its_gpu(array):
        return _producer(array).lend(array)


def with_borrowed(
    function: Callable[[Sequence[Any]], Any], operands: Sequence[Any], only_cupy: bool = False
) -> Any:
    """Call `function` on NumPy's, CuPy's and PyTorch's own arrays. The first operand is `out`.

    A result is of the kind of the first borrowed array on a GPU; failing that CuPy's, if it is an
    operand; failing that of the first borrowed array's.
    """
    producers = {slot: producer for slot, x in enumerate(operands) if (producer := producer_of(x))}
    if not producers:
        return function(operands)
    gpus = {slot: producer.gpu_of(operands[slot]) for slot, producer in producers.items()}
    on_gpu = {slot: index for slot, index in gpus.items() if index is not None}
    leader = next(iter(on_gpu or producers))
    in_torch = leader in on_gpu and is_torch(operands[leader]) and not only_cupy
    with runtime().on_device(common_device(set(on_gpu.values()))) if on_gpu else nullcontext():
        arrays = list(operands)
        for slot, producer in producers.items():
            if in_torch and slot in on_gpu and is_torch(operands[slot]):
                arrays[slot] = torch_adapter().ready(operands[slot])
            else:
                arrays[slot] = producer.lend_for(operands[slot], writing=slot == 0)
        result = function(arrays)
        for slot, producer in producers.items():
            producer.take_back(operands[slot], arrays[slot], written=slot == 0)
        if operands[0] is not None:
            return operands[0]
        if result is arrays[leader] and hasattr(operands[leader], "__dlpack__"):
            return operands[leader]  # and no alias, whose writes its library could not see
        if in_torch or (not on_gpu and isinstance(result, gpu_array_type())):
            return result
        return producers[leader].adopt(result, operands[leader])


def view_through(function: Callable[[Any], Any], array: Any) -> Any:
    """A view of an array whose library makes none: `function` makes it of NumPy's or CuPy's."""
    view, refusal = lend(array)
    if refusal and not isinstance(view, np.ndarray):
        # CuPy has no read-only arrays, so the view would be open to writing.
        raise ValueError(f"cannot make a view of this {type(array).__name__}: {refusal}")
    with on_its_gpu(array):
        return _producer(array).adopt(function(view), array)
