"""Repeats a settled call on tensors like the last ones, without describing them again.

torch.pow leaves Python about three microseconds. So this checks the tensors with PyTorch's guards
and runs the Program that resident.run found for their like. Any other call goes the usual way.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .._core.device import SECTOR
from .._exec.program import Program
from .._exec.runtime import runtime
from .._ops.call import RESULT
from . import torch_state
from .torch_tensors import TORCH


def repeater(
    program: Program, operands: Sequence[Any], device: int
) -> Callable[[Sequence[Any]], Any]:
    """A function of operands with no `out`, which returns the result or NotImplemented."""
    slots = [slot for slot, x in enumerate(operands) if isinstance(x, torch.Tensor)]
    guards = [
        (s, torch_state.guard_for(operands[s]), operands[s].data_ptr() % SECTOR) for s in slots
    ]
    others = [(slot, type(x)) for slot, x in enumerate(operands) if slot not in slots]
    requires_grad = any(operands[slot].requires_grad for slot in slots)
    empty, shape, strides, dtype = TORCH.recipe(program.result, device)
    current_device, cupys_stream = runtime().current_device, runtime().current_stream
    several_gpus = runtime().device_count > 1
    raw_stream, modes_in_force, run = (
        torch_state.raw_stream,
        torch_state.modes_in_force,
        program.run,
    )

    def repeat(operands: Sequence[Any]) -> Any:
        values = [*operands]
        for slot, is_alike, place in guards:
            if not is_alike(values[slot]):
                return NotImplemented
            address = values[slot] = values[slot].data_ptr()
            if address % SECTOR != place or not address:
                return NotImplemented
        for slot, kind in others:
            if type(values[slot]) is not kind:
                return NotImplemented
        if (
            modes_in_force()
            or forward_ad._current_level >= 0
            or (requires_grad and torch.is_grad_enabled())
            or cupys_stream(device).ptr  # which might be capturing
            or (several_gpus and current_device() != device)
        ):
            return NotImplemented
        result = empty(shape, strides, dtype)
        values[RESULT] = result.data_ptr()
        run(values, raw_stream(device))
        return result

    torch_state.hide_from_compiler(repeat)
    return repeat
