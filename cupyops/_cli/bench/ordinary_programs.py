"""CuPy programs as a scientist would write them, chosen with no thought of cupyops.

Each function makes its inputs at a large or a small size, and returns the program. Importing this
module imports CuPy.
"""

from typing import Any

import cupy as cp
import numpy as np

from .cupy_programs import Program, random


def spectral_solver(large: bool) -> Program:
    """Steps of two-dimensional turbulence, in vorticity form."""
    n, dt, viscosity = 4096 if large else 128, 1e-4, 1e-4
    kx, ky = cp.fft.fftfreq(n, 1 / n)[:, None], cp.fft.rfftfreq(n, 1 / n)[None, :]
    k2 = kx**2 + ky**2
    inverse_k2 = 1 / cp.where(k2 == 0, 1, k2)
    dealias = (abs(kx) < n / 3) & (abs(ky) < n / 3)
    start = cp.fft.rfft2(random(n, n, dtype=float) - 0.5)

    def advance() -> Any:
        w = start
        for _ in range(2):
            psi = w * inverse_k2
            u, v = cp.fft.irfft2(1j * ky * psi), cp.fft.irfft2(-1j * kx * psi)
            advection = u * cp.fft.irfft2(1j * kx * w) + v * cp.fft.irfft2(1j * ky * w)
            w = (w - dt * cp.fft.rfft2(advection) * dealias) / (1 + dt * viscosity * k2)
        return w

    return advance


def stencil(large: bool) -> Program:
    """Heat flowing through a block."""
    start = random(*[384 if large else 32] * 3)

    def diffuse() -> Any:
        u = start.copy()
        for _ in range(4):
            laplacian = (
                (u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1])
                + (u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1])
                + (u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2])
                - 6 * u[1:-1, 1:-1, 1:-1]
            )
            u[1:-1, 1:-1, 1:-1] += 0.1 * laplacian
        return u

    return diffuse


def lattice_boltzmann(large: bool) -> Program:
    """One step of a D2Q9 fluid, with a single relaxation time."""
    n = 2048 if large else 64
    directions = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    cx, cy = cp.asarray(np.array(directions, "f4").T.reshape(2, 9, 1, 1))
    weights = cp.asarray(np.outer([1, 4, 1], [1, 4, 1]).reshape(9, 1, 1) / 36, "f4")
    start = weights * (1 + 0.01 * random(9, n, n))

    def step() -> Any:
        f = cp.stack([cp.roll(start[i], shift, (0, 1)) for i, shift in enumerate(directions)])
        density = f.sum(0)
        ux, uy = (f * cx).sum(0) / density, (f * cy).sum(0) / density
        cu = cx * ux + cy * uy
        equilibrium = weights * density * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ux**2 + uy**2))
        f += (equilibrium - f) / 0.6
        return f

    return step


def n_body(large: bool) -> Program:
    """The acceleration of each body by all the others."""
    n = 6000 if large else 128
    position, mass = random(n, 3), random(n)

    def accelerations() -> Any:
        x, y, z = (position[:, axis : axis + 1] for axis in range(3))
        dx, dy, dz = x.T - x, y.T - y, z.T - z
        pull = mass / cp.sqrt(dx * dx + dy * dy + dz * dz + 0.01) ** 3
        return cp.stack([(pull * d).sum(1) for d in (dx, dy, dz)], -1)

    return accelerations


def mri_step(large: bool) -> Program:
    """One gradient step of a parallel reconstruction, with soft thresholding."""
    coils, slices, n = (16, 16, 320) if large else (4, 1, 64)
    maps, measured = (random(coils, slices, n, n, dtype=np.complex64) for _ in range(2))
    image, sampled = random(slices, n, n, dtype=np.complex64), random(n, 1) < 0.3

    def centred(transform: Any, x: Any) -> Any:
        shifted = cp.fft.ifftshift(x, (-2, -1))
        return cp.fft.fftshift(transform(shifted, norm="ortho"), (-2, -1))

    def step() -> Any:
        residual = (centred(cp.fft.fft2, maps * image) - measured) * sampled
        moved = image - 0.1 * (maps.conj() * centred(cp.fft.ifft2, residual)).sum(0)
        magnitude = cp.abs(moved)
        return moved * (cp.maximum(magnitude - 0.01, 0) / (magnitude + 1e-9))

    return step


def clustering(large: bool) -> Program:
    """One step of k-means, by differences."""
    points, start = random(500_000 if large else 500, 8), random(16, 8)

    def step() -> Any:
        distances = ((points[:, None, :] - start[None, :, :]) ** 2).sum(-1)
        members = (distances.argmin(1)[:, None] == cp.arange(16)).astype(np.float32)
        return (members.T @ points) / cp.maximum(members.sum(0), 1)[:, None]

    return step


def attention(large: bool) -> Program:
    """Causal attention, with a residual connection and a layer norm."""
    batch, heads, tokens, width = (8, 12, 1024, 64) if large else (1, 4, 32, 16)
    q, k, v = (random(batch, tokens, heads, width).transpose(0, 2, 1, 3) for _ in range(3))
    x, causal = random(batch, tokens, heads * width), cp.tri(tokens, dtype=bool)

    def layer() -> Any:
        scores = cp.where(causal, q @ k.swapaxes(-1, -2) / width**0.5, np.float32(-1e9))
        weights = cp.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        y = x + (weights @ v).transpose(0, 2, 1, 3).reshape(x.shape)
        return (y - y.mean(-1, keepdims=True)) / cp.sqrt(y.var(-1, keepdims=True) + 1e-5)

    return layer


def climate_statistics(large: bool) -> Program:
    """Anomalies from monthly means: their trend, extremes and global mean."""
    years, latitudes, longitudes = (20, 361, 720) if large else (3, 19, 36)
    temperature = 250 + 50 * random(years, 12, latitudes, longitudes)
    area = cp.cos(cp.deg2rad(cp.linspace(-90, 90, latitudes, dtype="f4")))[:, None]
    time = cp.linspace(-1, 1, years * 12, dtype="f4")[:, None, None]

    def statistics() -> Any:
        anomaly = (temperature - temperature.mean(0)).reshape(-1, latitudes, longitudes)
        trend = (anomaly * time).sum(0) / (time * time).sum()
        extremes = (abs(anomaly / anomaly.std(0)) > 1.5).mean(0)
        return [trend, extremes, (anomaly * area).sum((1, 2)) / (area.sum() * longitudes)]

    return statistics
