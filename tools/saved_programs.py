"""Saved PyTorch programs that name each of our operators, for a release to pin."""

from pathlib import Path
from typing import Any

import torch

import cupyops
from cupyops import power, transpose


def _powers(x: Any, y: Any) -> Any:
    return power(x, y), power(2, x.T, order="C"), cupyops.float_power(x, 1.5)


def _transposes(x: Any, y: Any) -> Any:
    blended = transpose(x, alpha=2, add=y[:, None], beta=0.5, conj=True)
    return transpose(x, dtype="f2"), blended, cupyops.asfortranarray(x)


def _writes(x: Any, y: Any) -> Any:
    out, moved, blended = x + 1, x.new_zeros(4, 3), x.new_ones(4, 3)
    power(x, y, out=out, where=x > 1, count=10)
    cupyops.copyto(out[0], 7)
    cupyops.copyto(out[1], y, where=y > 1)
    transpose(x, out=moved)
    transpose(x, out=blended, alpha=y[:, None], add=blended, beta=3)
    return out, moved, blended, power(x, 2, where=x > 0)


def _gradients(x: Any, y: Any) -> Any:
    """As the graph of a backward pass names them."""
    slopes, derivative = torch.ops.cupyops.slopes, getattr(torch.ops.cupyops, "derivative", None)
    higher = [derivative(x + 1, x, y, 2, 1)] if derivative else []
    return *slopes(x + 1, x, None, y, None, True, True), *higher


class _Program(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Any, y: Any) -> Any:
        return self.function(x, y)


def save(folder: Path) -> None:
    inputs = torch.arange(2.0, 14).reshape(3, 4) / 4, torch.tensor([0.5, 2, 3, -1.25])
    results = {}
    for function in (_powers, _transposes, _writes, _gradients):
        name, program = function.__name__[1:], _Program(function)
        results[name] = program(*inputs)
        exported = torch.export.export(program, inputs)
        for node in exported.graph.nodes:
            node.meta.pop("stack_trace", None)  # it has the paths of the machine
        torch.export.save(exported, folder / f"{name}.pt2")
    torch.save({"inputs": inputs, "results": results}, folder / "programs.pt")
