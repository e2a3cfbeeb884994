"""The executor: a Plan, compiled for one device, run from addresses and a stream."""

import warnings
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from .._graph.typed import Scalar
from .._schedule.plan import WORKSPACE, Buffer, Plan
from . import launcher
from .backend import Place
from .driver import runtime
from .generated import Code
from .keeper import keeper
from .launcher import HeldCalls
from .making import make_for
from .signals import signals_deferred
from .sizes import GEOMETRIES, OFFSETS, WORKSPACE_BYTES, Sizes, shifted

_SCALARS_REMEMBERED = 8


def remembering(scalar: Scalar) -> Callable[[Any], bytes]:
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
    """Runs a Plan at any extents for which only its Sizes differ.

    It takes a list of *values*: by slot, each operand's address, or the scalar itself. The
    workspace's address follows them, and then any values that begin at an offset.
    """

    def __init__(self, plan: Plan, operands: Sequence[Any], place: Place) -> None:
        self.next_effort = plan.next_effort
        self.kernels, self.cuts, self.is_tuned = len(plan.steps), plan.cuts, plan.is_tuned
        self._place, self._loses_imaginary = place, plan.loses_imaginary
        self._encoders = tuple([(scalar.slot, remembering(scalar)) for scalar in plan.scalars])
        waits = any(step.refusal for step in plan.steps)
        self._instead_of_waiting = plan.instead_of_waiting if waits else ""

        workspace, buffers, scalars = len(operands), shifted(plan, Buffer), shifted(plan, Scalar)
        self._shifted_slots = [workspace if x.slot == WORKSPACE else x.slot for x in buffers]
        self._tails = [(x.slot, x.offset) for x in scalars]
        unused = {Buffer: count(workspace + 1), Scalar: count(workspace + 1 + len(buffers))}

        def place_of(x: Buffer | Scalar) -> int:
            return (
                next(unused[type(x)]) if x.offset else workspace if x.slot == WORKSPACE else x.slot
            )

        self._steps = []
        for step in plan.steps:
            places = [place_of(argument) for argument in step.arguments if argument]
            own = launcher.Launcher(step, places, place.device)
            self._steps.append((own, places[step.outputs - 1], step.refusal))
        written = [{x.slot for x in step.arguments[: step.outputs] if x} for step in plan.steps]
        given = {slot for slot, x in enumerate(operands) if x is not None}
        self._writes_in_parts = sum(bool(slots & given) for slots in written) > 1
        more = (
            len(plan.steps) != 1 or plan.temporaries or buffers or scalars or plan.loses_imaginary
        )
        self._sole = None if more else self._steps[0][0]  # if there is nothing else to do
        if place.backend:
            self.make = make_for(plan, operands, place, self._launches(len(operands)))

    def _launches(self, count: int) -> Code:
        """What `run` does, for a function that has so many values as its variables."""
        if not (sole := self._sole and self._sole.inlined()):
            values = ", ".join(f"value{slot}" for slot in range(count))
            return Code(f"run([{values}], stream, sizes, held)", {"run": self.run})
        lines = [f"value{slot} = encode{slot}(value{slot})" for slot, _ in self._encoders]
        lines += [f"geometry = sizes[{GEOMETRIES}][0]", sole.text]
        encoders = {f"encode{slot}": encode for slot, encode in self._encoders}
        return Code("\n".join(lines), {**sole.constants, **encoders})

    def run(
        self, values: list[Any], stream: int, sizes: Sizes, held: HeldCalls | None = None
    ) -> None:
        """It uses up the values. The device must be current."""
        for slot, encode in self._encoders:
            values[slot] = encode(values[slot])
        if self._sole:
            return self._sole.run(values, stream, sizes[GEOMETRIES][0], held)
        if self._loses_imaginary:
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
        # An interrupt would leave the result in pieces; and a handler's own call would use the
        # workspace that a graph's calls share.
        if held is None and (
            self._writes_in_parts or (sizes[WORKSPACE_BYTES] and runtime().capturing(stream))
        ):
            with signals_deferred():
                return self._launch_steps(values, stream, sizes, None)
        return self._launch_steps(values, stream, sizes, held)

    def _launch_steps(
        self, values: list[Any], stream: int, sizes: Sizes, held: HeldCalls | None
    ) -> None:
        address, owner = self._workspace(sizes[WORKSPACE_BYTES], stream)
        if held is not None:
            held.append((id, owner))  # so that it lives until the launches have been made
        values.append(address)
        for slot, offset in zip(self._shifted_slots, sizes[OFFSETS]):
            values.append(values[slot] + offset)
        for slot, offset in self._tails:
            values.append(values[slot][offset:])
        for (step, flag, refusal), geometry in zip(self._steps, sizes[GEOMETRIES]):
            if refusal:
                runtime().zero(values[flag], 1, stream)
            step.run(values, stream, geometry, held)
            if refusal:
                runtime().read(values[flag], found := np.zeros(1, bool), stream)
                if found[0]:
                    raise ValueError(refusal)

    def _workspace(self, size: int, stream: int) -> tuple[int, Any]:
        if not size:
            return 0, None
        if self._instead_of_waiting and runtime().capturing(stream):
            raise RuntimeError(
                "looking for negative integer exponents waits for the GPU, which CUDA graph "
                f"capture does not allow: {self._instead_of_waiting}"
            )
        return workspace_for(size, stream, self._place)


def workspace_for(size: int, stream: int, place: Place) -> tuple[int, Any]:
    """An address, and its owner."""
    cuda = runtime()
    # CuPy's pool knows nothing of graphs, and would hand the memory out again.
    if cuda.capturing(stream) and stream == cuda.current_stream(place.device).ptr:
        return keeper().graph_workspace(size, stream), None
    return place.backend.workspace(size, place.device)
