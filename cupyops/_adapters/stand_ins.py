"""For explain: an operand that makes a call hand over its Call, and run nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.device import H100
from .._core.dtypes import kind_of
from .._core.views import host_layout
from .._exec import host
from .._exec.prepared import distances_of, hazards_of
from .._exec.runtime import device_facts
from .._ops.call import RESULT, Call, Spec
from .._plan.policy import Target
from . import cupy_arrays
from .base import common_device
from .loans import on_its_gpu
from .registry import home_of, is_scalar, is_torch, lender_of, torch_adapter


class StandIn:
    """It has what the public functions ask of an array before they dispatch."""

    def __init__(self, operand: Any, calls: list[Call]) -> None:
        self.operand, self.calls = operand, calls

    def __getattr__(self, name: str) -> Any:
        if name not in ("shape", "ndim", "dtype"):
            raise AttributeError(name)
        return getattr(self._array(), name)

    def __getitem__(self, index: Any) -> "StandIn":
        return StandIn(self._array()[index], self.calls)

    def _array(self) -> Any:
        array = _own_array(self.operand, False)
        return array if home_of(array) else np.asanyarray(array)


def _own_array(x: Any, writing: bool) -> Any:
    """`x` as the call would see it."""
    if home_of(x) and is_torch(x):
        return torch_adapter().ready(x)
    if not (lender := lender_of(x)):
        return x
    with on_its_gpu(x):
        return lender.lend_for(x, writing)


def call_for(
    prepare: Callable[[Spec], Call],
    options: tuple[Any, ...],
    given: Sequence[Any],
    scalar_slots: Sequence[int],
) -> Call:
    """The Call that the operands settle on. With none on a GPU, host arrays stand for such."""
    unwrapped = [x.operand if type(x) is StandIn else x for x in given]
    operands = [_own_array(x, slot == RESULT) for slot, x in enumerate(unwrapped)]
    gpus = {home.gpu_of(x) or 0 for x in operands if (home := home_of(x))}
    if operands[RESULT] is not None and not home_of(operands[RESULT]):
        cupy_arrays.refuse_host_out(operands[RESULT]) if gpus else host.out_layout(operands[RESULT])
    described: list[Any] = []
    values: list[Any] = []
    description: Any
    value: Any
    for slot, x in enumerate(operands):
        if home := home_of(x):
            description, value = home.layout(x), home.address(x)
        elif x is None:
            description = value = None
        elif slot in scalar_slots and (is_scalar(x) or (gpus and cupy_arrays.is_one_value(x))):
            value = x if is_scalar(x) else np.asarray(x)[()]
            description = kind_of(value)
        else:
            array = np.asanyarray(x)
            cupy_arrays.check_unmasked(array)
            operands[slot] = array = cupy_arrays.as_uploaded(array) if gpus else array
            description, value = host_layout(array), array.ctypes.data
        described.append(description)
        values.append(value)
    device = device_facts(common_device(gpus)) if gpus else H100
    distances = distances_of(hazards_of(described), values)
    call = prepare(Spec(options, tuple(described), distances, Target.of(device)))
    for scalar in call.scalars:
        scalar.encode(values[scalar.slot])
    return call
