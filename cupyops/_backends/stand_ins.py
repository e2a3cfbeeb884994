"""For explain: an operand that makes a call hand over its Plan, and run nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.device import H100
from .._core.dtypes import kind_of
from .._core.views import host_layout
from .._runtime import calls
from .._runtime.driver import device_facts
from .._runtime.hazards import distances_of, hazards_of
from .._schedule.plan import RESULT, Plan, Spec
from .._traversals.policy import Effort, Target
from .base import common_device
from .cupy import arrays as cupy_arrays
from .host import arrays as host
from .loans import on_its_gpu
from .operations import Operation
from .registry import backend_of, is_scalar, is_torch, producer_of, torch_adapter


class StandIn:
    """It has what the public functions ask of an array before they dispatch."""

    def __init__(self, operand: Any, plans: list[Plan]) -> None:
        self.operand, self.plans = operand, plans

    def __getattr__(self, name: str) -> Any:
        if name not in ("shape", "ndim", "dtype"):
            raise AttributeError(name)
        return getattr(self._array(), name)

    def __getitem__(self, index: Any) -> "StandIn":
        return StandIn(self._array()[index], self.plans)

    def _array(self) -> Any:
        array = _own_array(self.operand, False)
        return array if backend_of(array) else np.asanyarray(array)


def _own_array(x: Any, writing: bool) -> Any:
    """`x` as the call would see it."""
    if backend_of(x) and is_torch(x):
        return torch_adapter().ready(x)
    if not (producer := producer_of(x)):
        return x
    with on_its_gpu(x):
        return producer.lend_for(x, writing)


def plans_for(operation: Operation, options: tuple[Any, ...], given: Sequence[Any]) -> list[Plan]:
    """The Plan that the operands settle on, and the one that they have now.

    With none on a GPU, host arrays stand for such.
    """
    unwrapped = [x.operand if type(x) is StandIn else x for x in given]
    operands = [_own_array(x, slot == RESULT) for slot, x in enumerate(unwrapped)]
    gpus = {backend.gpu_of(x) or 0 for x in operands if (backend := backend_of(x))}
    if operands[RESULT] is not None and not backend_of(operands[RESULT]):
        cupy_arrays.refuse_host_out(operands[RESULT]) if gpus else host.out_layout(operands[RESULT])
    described: list[Any] = []
    values: list[Any] = []
    description: Any
    value: Any
    for slot, x in enumerate(operands):
        if backend := backend_of(x):
            description, value = backend.layout(x), backend.address(x)
        elif x is None:
            description = value = None
        elif slot in operation.scalar_slots and (
            is_scalar(x) or (gpus and cupy_arrays.is_one_value(x))
        ):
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
    now = calls.effort_now(operation.prepare, options, operands) if gpus else Effort.HEURISTIC
    spec = Spec(options, tuple(described), {}, Target.of(device, now))
    plan = operation.prepare(spec)
    if distances := distances_of(hazards_of(plan, described), values):
        plan = operation.prepare(spec := spec._replace(distances=distances))
    best = spec._replace(target=Target.of(device, max(now, Effort.COST_MODEL)))
    plans = [plan if best == spec else operation.prepare(best), plan]
    for scalar in plans[0].scalars:
        scalar.encode(values[scalar.slot])
    return plans
