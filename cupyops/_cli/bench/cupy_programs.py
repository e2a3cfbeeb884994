"""CuPy programs as their users would write them. None names cupyops.

Each function makes its inputs, and returns the program. Importing this module imports CuPy.
"""

from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

from .data import random_array
from .suites import Values

Program = Callable[[], Any]


def random(*shape: int, dtype: Any = np.float32) -> Any:
    """From 0 to 1, without cuRAND."""
    return random_array(Values(shape, np.dtype(dtype).name, 0, 256 if dtype is np.uint8 else 1))


def patches() -> Program:
    """einops' rearrange("b c (h p) (w q) -> b (h w) (p q c)"), as it runs it."""
    images = random(256, 3, 224, 224)
    return lambda: (
        images.reshape(256, 3, 14, 16, 14, 16).transpose(0, 2, 4, 3, 5, 1).reshape(256, 196, 768)
    )


def fft_along_time() -> Program:
    recording = random(2048, 128, 256)  # time, y, x
    return lambda: cp.abs(cp.fft.rfft(recording, axis=0)) ** 2


def image_preparation() -> Program:
    frames = random(64, 540, 960, 3, dtype=np.uint8)

    def prepare() -> Any:
        cropped = frames[:, 14:526, 224:736][:, :, ::-1]
        linear = (cropped.astype(np.float32) / 255) ** 2.2
        return cp.ascontiguousarray(linear.transpose(0, 3, 1, 2)).astype(np.float16)

    return prepare


def tomography() -> Program:
    """Projections to filtered sinograms."""
    projections, flat = random(720, 128, 1024) + 0.1, random(128, 1024) + 1.1
    ramp = cp.fft.rfftfreq(2048).astype(np.float32)

    def filter_sinograms() -> Any:
        sinograms = cp.ascontiguousarray(-cp.log(projections / flat).swapaxes(0, 1))
        padded = cp.pad(sinograms, ((0, 0), (0, 0), (512, 512)), "edge")
        return cp.fft.irfft(cp.fft.rfft(padded) * ramp)[..., 512:-512].copy()

    return filter_sinograms


def tensor_contraction() -> Program:
    """One step of a matrix product state's environment."""
    left, site, gate = random(1024, 8, 1024), random(1024, 4, 1024), random(8, 4, 4, 8)

    def contract() -> Any:
        partial = cp.tensordot(left, site, ([2], [0]))
        partial = cp.tensordot(partial, gate, ([1, 2], [0, 2]))
        return cp.tensordot(site, partial, ([0, 1], [0, 2])).transpose(0, 2, 1).copy()

    return contract


def einsum() -> Program:
    """A coupled-cluster term, with its antisymmetric part."""
    amplitudes, integrals = (
        random(32, 32, 128, 128, dtype=float),
        random(32, 128, 128, 32, dtype=float),
    )

    def term() -> Any:
        ring = cp.einsum("ikac,kbcj->ijab", amplitudes, integrals)
        return ring - ring.transpose(1, 0, 2, 3)

    return term


def weather_fields() -> Program:
    """Potential temperature and wind speed, stored by column."""
    temperature, u, v, pressure = (random(4, 37, 361, 720) * 50 + 230 for _ in range(4))

    def columns() -> Any:
        theta = temperature * (1000 / pressure) ** 0.286
        speed = (u**2 + v**2) ** 0.5
        return [cp.ascontiguousarray(cp.moveaxis(field, 1, -1)) for field in (theta, speed)]

    return columns


def stack_and_pad() -> Program:
    bands = [random(2000, 2000) for _ in range(8)]
    return lambda: cp.pad(cp.stack(bands), ((0, 0), (16, 16), (16, 16)))


def quantum_circuit() -> Program:
    """A layer of two-qubit gates on a state vector of 24 qubits."""
    start, gate = (
        random(*[2] * 24, dtype=np.complex64),
        random(2, 2, 2, 2, dtype=np.complex64) / 2,
    )

    def layer() -> Any:
        state = start
        for qubit in range(0, 24, 2):
            pair = qubit, qubit + 1
            state = cp.moveaxis(cp.tensordot(gate, state, ((2, 3), pair)), (0, 1), pair)
        return state.ravel()

    return layer


def k_means() -> Program:
    """One step of assignment, which is mostly a matrix product."""
    points, centres = random(500_000, 64), random(256, 64)
    return lambda: ((centres**2).sum(1) - 2 * points @ centres.T).min(1)


def tiny_loop() -> Program:
    """A hundred steps of 32 bodies under gravity."""
    start = random(32, 3)

    def simulate() -> Any:
        position, velocity, history = (
            start.copy(),
            cp.zeros_like(start),
            cp.empty((100, 3, 32), "f4"),
        )
        for step in range(100):
            offsets = position[None] - position[:, None]
            pull = ((offsets**2).sum(-1) + 0.1) ** -1.5
            velocity += 1e-3 * (offsets * pull[..., None]).sum(1)
            position += 1e-3 * velocity
            history[step] = position.T
        return history

    return simulate
