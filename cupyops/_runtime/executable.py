"""The executor: a Plan, compiled for one device, run from addresses and a stream."""

import warnings
from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from .._schedule.plan import RESULT, WORKSPACE, Buffer, Plan, Scalar
from .._traversals.growth import Growth
from . import launcher
from .driver import runtime
from .keeper import keeper
from .launcher import HeldCalls
from .signals import signals_deferred

# Takes bytes and a device, and returns an address with the object that owns it. The memory must
# be safe to drop as soon as the work has been queued, as that of a stream-ordered pool is.
Allocate: TypeAlias = Callable[[int, int], tuple[int, Any]]

_SCALARS_REMEMBERED = 8


def _remembering(scalar: Scalar) -> Callable[[Any], bytes]:
    """The scalar's encoder, which is slow beside a launch, with a memory of its last values."""
    # Equality will do as a key only for real numbers other than zero, since 0.0 equals -0.0.
    kind = np.dtype(scalar.kind).kind
    is_real = kind in "biuf"
    exactly: Callable[[Any], Any] = repr if kind in "biufc" else np.generic.tobytes
    seen: dict[Any, bytes] = {}
    encode = scalar.encode

    def encoded(value: Any) -> bytes:
        key = value if is_real and value else exactly(value)
        known = seen.get(key)
        if known is None:
            if len(seen) >= _SCALARS_REMEMBERED:
                seen.clear()
            known = seen[key] = encode(value)
        return known

    return encoded


class Executable:
    """Runs a Plan on a list of *values*: by slot, each operand's address, or the scalar itself.

    The workspace's address follows them, and then any values that begin at an offset.
    """

    def __init__(self, plan: Plan, slots: int, device: int, allocate: Allocate | None) -> None:
        self.result, self.returns_input, self.subok = plan.result, plan.returns_input, plan.subok
        self.next_effort, self.growth = plan.next_effort, plan.growth
        self.later_results, self.optional = plan.later_results, plan.optional
        self._device, self._workspace_bytes = device, plan.workspace_bytes
        self._loses_imaginary = plan.loses_imaginary
        self._encoders = tuple([(scalar.slot, _remembering(scalar)) for scalar in plan.scalars])
        waits = any(step.refusal for step in plan.steps)
        self._instead_of_waiting = plan.instead_of_waiting if waits else ""
        offsets: list[tuple[int, Callable[[Any], Any]]] = []

        def place(argument: Buffer | Scalar) -> int:
            slot = slots if argument.slot == WORKSPACE else argument.slot
            if not argument.offset:
                return slot
            is_scalar, offset = isinstance(argument, Scalar), argument.offset
            offsets.append((slot, itemgetter(slice(offset, None)) if is_scalar else offset.__add__))
            return slots + len(offsets)

        steps = []
        for step in plan.steps:
            places = [place(argument) for argument in step.arguments if argument]
            steps.append(
                (launcher.Launcher(step, places, device), places[step.outputs - 1], step.refusal)
            )
        written = (x.slot for step in plan.steps for x in step.arguments[: step.outputs] if x)
        self._writes_in_parts = sum(slot == RESULT for slot in written) > 1
        self._steps, self._offsets, self._allocate = tuple(steps), tuple(offsets), allocate
        more = len(steps) != 1 or plan.workspace_bytes or offsets or plan.loses_imaginary
        self._sole = None if more else steps[0][0]  # the launcher, if there is nothing else to do

    def grown(self, growth: Growth, extent: int) -> "Executable":
        """The same for another outermost extent. Only `run` is of use on it."""
        assert self._sole
        other = launcher.shallow_copy(self)
        other._sole = self._sole.grown(growth, extent)
        return other

    def run(self, values: list[Any], stream: int, held: HeldCalls | None = None) -> None:
        """It uses up the values. The device must be current."""
        for slot, encode in self._encoders:
            values[slot] = encode(values[slot])
        if self._sole:
            return self._sole.run(values, stream, held)
        if self._loses_imaginary:
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
        if held is not None:
            return self._launch_steps(values, stream, held)
        # An interrupt would leave the result in pieces; and a handler's own call would use the
        # workspace that a graph's calls share.
        if self._writes_in_parts or (self._workspace_bytes and runtime().capturing(stream)):
            with signals_deferred():
                return self._launch_steps(values, stream, None)
        return self._launch_steps(values, stream, None)

    def _launch_steps(self, values: list[Any], stream: int, held: HeldCalls | None) -> None:
        if self._workspace_bytes or self._offsets:
            address, owner = self._workspace(stream)
            if held is not None:
                held.append((id, owner))  # so that it lives until the launches have been made
            values.append(address)
            values += [shift(values[slot]) for slot, shift in self._offsets]
        for step, flag, refusal in self._steps:
            if refusal:
                runtime().zero(values[flag], 1, stream)
            step.run(values, stream, held)
            if refusal:
                runtime().read(values[flag], found := np.zeros(1, bool), stream)
                if found[0]:
                    raise ValueError(refusal)

    def _workspace(self, stream: int) -> tuple[int, Any]:
        cuda, size = runtime(), self._workspace_bytes
        if not size:
            return 0, None
        if cuda.capturing(stream):
            if self._instead_of_waiting:
                raise RuntimeError(
                    "looking for negative integer exponents waits for the GPU, which CUDA graph "
                    f"capture does not allow: {self._instead_of_waiting}"
                )
            # CuPy's pool knows nothing of graphs, and would hand the memory out again.
            if stream == cuda.current_stream(self._device).ptr:
                return keeper().graph_workspace(size, stream), None
        assert self._allocate
        return self._allocate(size, self._device)
