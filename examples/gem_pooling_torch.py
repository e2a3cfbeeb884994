"""Train a compiled PyTorch model through both operations: on a GPU if there is one.

Generalised-mean (GeM) pooling, by Radenovic, Tolias and Chum, learns its own exponent.
"""

from collections.abc import Callable
from typing import Any

import torch

import cupyops


def pool(
    frames: Any, exponent: Any, transpose: Callable[..., Any], power: Callable[..., Any]
) -> Any:
    """(batch, height, width, channels) -> (batch, channels)"""
    planes = transpose(frames, (0, 3, 1, 2))
    return power(power(planes, exponent).mean((2, 3)), 1 / exponent)


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    frames = torch.rand(16, 14, 14, 32, device=device) + 0.01
    wanted = pool(frames, torch.tensor(3.0), torch.permute, torch.pow)
    # What the model has to learn: an exponent of 3, and a gain of 1 for each channel.
    exponent = torch.nn.Parameter(torch.tensor(1.5, device=device))
    gain = torch.nn.Parameter(torch.full((32,), 1.2, device=device))

    def loss() -> Any:
        pooled = pool(frames * gain, exponent, cupyops.transpose, cupyops.power)
        return 1e3 * (pooled - wanted).square().mean()

    # Inductor needs a C++ compiler for the host.
    compiled = torch.compile(
        loss, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    optimizer = torch.optim.LBFGS([exponent, gain], max_iter=200, line_search_fn="strong_wolfe")

    def step() -> Any:
        optimizer.zero_grad()
        error = compiled()
        error.backward()
        return error

    optimizer.step(step)
    print(f"learned an exponent of {exponent.item():.3f} on {device}")
    print("the target matches:", abs(exponent.item() - 3) < 0.01)


if __name__ == "__main__":
    main()
