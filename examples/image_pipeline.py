"""Prepare a batch of photographs for a network, in plain NumPy calls that run on the GPU."""

from typing import Any

import numpy as np
from skimage.data import astronaut

import cupyops


def prepare(frames: Any) -> Any:
    """Crop and mirror NHWC frames, make them planar and linear, and cut them into 16x16 patches."""
    planes = np.transpose(frames[:, 16:240, 367:143:-1], (0, 3, 1, 2))
    linear = np.power(planes, 2.2)
    patches = linear.reshape(-1, 3, 14, 16, 14, 16).transpose(0, 2, 4, 1, 3, 5)
    return patches.reshape(-1, 14 * 14, 3 * 16 * 16)


def main() -> None:
    frames = np.stack([astronaut(), astronaut()[::-1]]).astype(np.float32) / 255
    tokens = prepare(cupyops.asarray(frames))  # the only line that names cupyops
    print(f"{frames.shape} -> {tokens.shape}, a {type(tokens).__module__}.{type(tokens).__name__}")
    print("NumPy matches:", np.allclose(tokens.get(), prepare(frames)))


if __name__ == "__main__":
    main()
