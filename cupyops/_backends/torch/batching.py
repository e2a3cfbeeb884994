"""The operators' rules for torch.vmap: one launch for the whole batch, whose axis comes first."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from ..._core.rules.shapes import behind_batch
from .operators import WRITERS, library, ops


def _aligned(dims: Sequence[int | None], arguments: Sequence[Any]) -> list[Any]:
    """Tensors that broadcast together as their samples do."""
    ranks = [
        x.ndim - (dim is not None) for x, dim in zip(arguments, dims) if isinstance(x, torch.Tensor)
    ]

    def align(x: Any, dim: int) -> Any:
        padding = [None] * (max(ranks) + 1 - x.ndim)
        return x.movedim(dim, 0)[(slice(None), *padding)]

    return [align(x, dim) if isinstance(dim, int) else x for x, dim in zip(arguments, dims)]


def _power(info: Any, dims: Sequence[Any], *arguments: Any) -> Any:
    return ops.power(*_aligned(dims, arguments)), 0


def _empty_power(info: Any, dims: Sequence[Any], *arguments: Any) -> Any:
    return ops.empty_power(*_aligned(dims, arguments)), 0


def _slopes(info: Any, dims: Sequence[Any], *arguments: Any) -> Any:
    wanted = arguments[-2:]
    return ops.slopes(*_aligned(dims, arguments)), tuple(0 if flag else None for flag in wanted)


def _derivative(info: Any, dims: Sequence[Any], *arguments: Any) -> Any:
    return ops.derivative(*_aligned(dims, arguments)), 0


def _transpose(info: Any, dims: Sequence[Any], a: Any, axes: Sequence[int], *rest: Any) -> Any:
    return ops.transpose(a, behind_batch(axes, dims[0]), *rest), 0


def _power_out(info: Any, dims: Sequence[Any], *arguments: Any) -> list[Any]:
    if arguments[2] is not None:
        raise RuntimeError("count= cannot be batched by vmap: pass where= instead")
    return _aligned(dims, arguments)


def _copy_out(info: Any, dims: Sequence[Any], *arguments: Any) -> list[Any]:
    return _aligned(dims, arguments)


def _transpose_out(
    info: Any, dims: Sequence[Any], out: Any, a: Any, axes: Sequence[int], *rest: Any
) -> list[Any]:
    if dims[1] is None:
        a = a.expand(info.batch_size, *a.shape)
    return [out.movedim(dims[0], 0), a, behind_batch(axes, dims[1] or 0), *rest]


def _blend_arguments(info: Any, dims: Sequence[Any], a: Any, *rest: Any) -> list[Any]:
    batch = a.expand(info.batch_size, *a.shape) if dims[0] is None else a.movedim(dims[0], 0)
    _, *terms = _aligned((0, *dims[1:7]), (batch, *rest[:6]))
    return [batch, *terms, behind_batch(rest[6], 0), *rest[7:]]


def _blend(info: Any, dims: Sequence[Any], *arguments: Any) -> Any:
    return ops.blend(*_blend_arguments(info, dims, *arguments)), 0


def _blend_out(info: Any, dims: Sequence[Any], out: Any, *arguments: Any) -> list[Any]:
    return [out.movedim(dims[0], 0), *_blend_arguments(info, dims[1:], *arguments)]


def _write(name: str, batched: Any, info: Any, dims: Sequence[Any], *arguments: Any) -> Any:
    """`batched` gives the arguments of an operator that writes, or of its twin."""
    if dims[0] is None:
        raise RuntimeError(
            "under vmap, `out` must be batched too: leave it out, and use the result"
        )
    copy = getattr(ops, name)(*batched(info, dims, *arguments))
    return copy, None if copy is None else 0


for _rule in (_power, _empty_power, _slopes, _derivative, _transpose, _blend):
    torch.library.register_vmap(f"cupyops::{_rule.__name__[1:]}", _rule, lib=library)
for _rule in (_power_out, _copy_out, _transpose_out, _blend_out):
    for _name in (_rule.__name__[1:], WRITERS[_rule.__name__[1:]]):
        torch.library.register_vmap(f"cupyops::{_name}", partial(_write, _name, _rule), lib=library)
