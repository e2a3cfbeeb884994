"""The executor: a Call, compiled for one device, run from addresses and a stream."""

import warnings
from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from .._ops.call import RESULT, WORKSPACE, Buffer, Call, Scalar
from . import launcher
from .keeper import keeper
from .runtime import runtime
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


class Program:
    """Runs a Call on a list of *values*: by slot, each operand's address, or the scalar itself.

    The workspace's address follows them, and then any values that begin at an offset.
    """

    def __init__(self, call: Call, slots: int, device: int, allocate: Allocate | None) -> None:
        self.result, self.returns_input, self.subok = call.result, call.returns_input, call.subok
        self._device, self._workspace_bytes = device, call.workspace_bytes
        self._loses_imaginary = call.loses_imaginary
        self._encoders = tuple([(scalar.slot, _remembering(scalar)) for scalar in call.scalars])
        waits = any(step.refusal for step in call.steps)
        self._instead_of_waiting = call.instead_of_waiting if waits else ""
        offsets: list[tuple[int, Callable[[Any], Any]]] = []

        def place(argument: Buffer | Scalar) -> int:
            slot = slots if argument.slot == WORKSPACE else argument.slot
            if not argument.offset:
                return slot
            is_scalar, offset = isinstance(argument, Scalar), argument.offset
            offsets.append((slot, itemgetter(slice(offset, None)) if is_scalar else offset.__add__))
            return slots + len(offsets)

        steps = []
        for step in call.steps:
            places = [place(argument) for argument in step.arguments if argument]
            launch = launcher.Launcher(step, places, device).run
            steps.append(
                _refusing(launch, places[step.outputs - 1], step.refusal)
                if step.refusal
                else launch
            )
        writes = sum(
            x.slot == RESULT for step in call.steps for x in step.arguments[: step.outputs] if x
        )
        self._writes_in_parts = writes > 1
        self._steps, self._offsets, self._allocate = tuple(steps), tuple(offsets), allocate
        # Takes the values, which it uses up, and a stream. The device must be current.
        self.run: Callable[[list[Any], int], None]
        alone = len(steps) == 1 and not (call.scalars or call.workspace_bytes or offsets)
        self.run = steps[0] if alone and not call.loses_imaginary else self._run_steps

    def under_capture(self, other: Callable[[], "Program"]) -> None:
        """From now on, run `other()` instead whenever a graph is being captured."""
        usual, capturing = self.run, runtime().capturing

        def run(values: list[Any], stream: int) -> None:
            (other().run if stream and capturing(stream) else usual)(values, stream)

        self.run = run

    def _run_steps(self, values: list[Any], stream: int) -> None:
        for slot, encode in self._encoders:
            values[slot] = encode(values[slot])
        if self._loses_imaginary:
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
        # An interrupt would leave the result in pieces; and a handler's own call would use the
        # workspace that a graph's calls share.
        if self._writes_in_parts or (self._workspace_bytes and runtime().capturing(stream)):
            with signals_deferred():
                self._launch_steps(values, stream)
        else:
            self._launch_steps(values, stream)

    def _launch_steps(self, values: list[Any], stream: int) -> None:
        if self._workspace_bytes or self._offsets:
            address, _owner = self._workspace(stream)
            values.append(address)
            values += [shift(values[slot]) for slot, shift in self._offsets]
        for step in self._steps:
            step(values, stream)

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


def _refusing(
    launch: Callable[[list[Any], int], None], flag: int, refusal: str
) -> Callable[[list[Any], int], None]:
    def step(values: list[Any], stream: int) -> None:
        found = np.zeros(1, bool)
        runtime().zero(values[flag], found.nbytes, stream)
        launch(values, stream)
        runtime().read(values[flag], found, stream)
        if found[0]:
            raise ValueError(refusal)

    return step
