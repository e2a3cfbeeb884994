"""The operators' derivatives, written with operators that have derivatives in turn."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ..._adapters.torch_state import is_watched
from ..._rules.shapes import inverse
from ..calculus import Calculus, total
from .operators import blend_number, either, ops, run_slopes, terms_of

_BOTH = (True, True)


class Rules(NamedTuple):
    # (arguments, the results' gradients, which arguments need one) -> {argument's place: gradient}
    backward: Callable[..., dict[int, Any]]
    # (arguments, their tangents, *zeros like the results) -> the results' tangents
    forward: Callable[..., Any]
    linear: bool = False  # whether they need only the dtypes of the arguments, not their values


def _slopes(weight: Any, base: Any, exponent: Any, wanted: tuple[bool, bool]) -> list[Any]:
    pairs = [(x, None) if isinstance(x, torch.Tensor) else (None, x) for x in (base, exponent)]
    # A plain backward pass has no use for the dispatcher, which takes longer than the kernel.
    watched = any(is_watched(x) for x in (weight, base, exponent) if isinstance(x, torch.Tensor))
    results = (ops.slopes if watched else run_slopes)(weight, *pairs[0], *pairs[1], *wanted)
    return [result if is_wanted else None for result, is_wanted in zip(results, wanted)]


def _calculus(one: Any) -> Calculus:
    return Calculus(
        power=lambda x, y: ops.power(
            x, None, y, None, "unsafe", "K", one.dtype, "faithful", False, False, None
        ),
        slopes=lambda x, y: tuple(_slopes(one, x, y, _BOTH)),
        log=torch.log,
        where=torch.where,
    )


def _change_of_slopes(weight: Any, base: Any, exponent: Any, *rest: Any) -> tuple[Any, Any]:
    one = torch.ones((), dtype=weight.dtype, device=weight.device)
    x, y = (_as(x, one) if isinstance(x, torch.Tensor) else one * x for x in (base, exponent))
    return _calculus(one).change_of_slopes(x, y, *rest)


def _as(x: Any, model: Any) -> Any:
    """With `model`'s dtype and device. A real one takes the real part."""
    return (x.real if x.is_complex() and not model.is_complex() else x).to(
        model.device, model.dtype
    )


def _gradient_for(operand: Any, holomorphic: Any) -> Any:
    """PyTorch's gradients are conjugates: one goes into the formulas, and one comes out."""
    if holomorphic is None:
        return None
    return _as(holomorphic.conj().sum_to_size(operand.shape), operand)


def _weighted_change(tangents: Sequence[Any], base: Any, exponent: Any, result: Any) -> Any:
    """The sum of the base's and the exponent's tangents, each times its slope."""
    return total(
        [
            _slopes(_as(tangent, result), base, exponent, (index == 0, index == 1))[index]
            for index, tangent in enumerate(tangents)
            if tangent is not None
        ]
    )


def _power_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    x1, s1, x2, s2 = arguments[:4]
    weight = gradients[0].conj()
    by_base, by_exponent = _slopes(weight, either(x1, s1), either(x2, s2), (needs[0], needs[2]))
    return {0: _gradient_for(x1, by_base), 2: _gradient_for(x2, by_exponent)}


def _power_forward(arguments: Sequence[Any], tangents: Sequence[Any], result: Any) -> Any:
    x1, s1, x2, s2 = arguments[:4]
    return _weighted_change((tangents[0], tangents[2]), either(x1, s1), either(x2, s2), result)


def _slopes_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    weight, x1, s1, x2, s2, *wanted = arguments
    base, exponent = either(x1, s1), either(x2, s2)
    given = [
        g.conj() if g is not None and is_wanted else None for g, is_wanted in zip(gradients, wanted)
    ]
    found = (
        {0: _gradient_for(weight, _weighted_change(given, base, exponent, weight))}
        if needs[0]
        else {}
    )
    changes = _change_of_slopes(weight, base, exponent, *given, (needs[1], needs[3]))
    for place, change in zip((1, 3), changes):
        found[place] = None if change is None else _gradient_for(arguments[place], weight * change)
    return found


def _slopes_forward(arguments: Sequence[Any], tangents: Sequence[Any], *results: Any) -> Any:
    weight, x1, s1, x2, s2, *flags = arguments
    base, exponent, wanted = either(x1, s1), either(x2, s2), (flags[0], flags[1])
    moved = [None if t is None else _as(t, weight) for t in (tangents[1], tangents[3])]
    changes = _change_of_slopes(weight, base, exponent, *moved, wanted)
    direct = [None, None] if tangents[0] is None else _slopes(tangents[0], base, exponent, wanted)
    sums = (
        total([own, None if change is None else weight * change])
        for own, change in zip(direct, changes)
    )
    return tuple(
        torch.zeros_like(result) if found is None else found for found, result in zip(sums, results)
    )


def _transpose_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    (a, axes, _, device), (gradient,) = arguments, gradients
    gradient = gradient.real if gradient.is_complex() and not a.is_complex() else gradient
    return {0: ops.transpose(gradient, inverse(axes), a.dtype, device)}


def _transpose_forward(arguments: Sequence[Any], tangents: Sequence[Any], result: Any) -> Any:
    _, axes, _, device = arguments
    return ops.transpose(tangents[0], axes, result.dtype, device)


def _scaled(a: Any, factor: Any, axes: Sequence[int], conj: bool, device: Any) -> Any:
    pair = (factor, None) if isinstance(factor, torch.Tensor) else (None, factor)
    return ops.blend(a, *pair, None, None, None, None, axes, None, conj, device)


def _conjugate(x: Any) -> Any:
    return x.conj() if isinstance(x, torch.Tensor) else x.conjugate() if type(x) is complex else x


def _blend_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    a, *rest = arguments
    (alpha, add, beta), (axes, _, conj, device) = terms_of(rest), rest[6:]
    (gradient,), found = gradients, {}
    gradient = _as(gradient, gradient.new_empty(0, dtype=blend_number(a, (alpha, add, beta))))
    if needs[0]:
        back, factor = inverse(axes), alpha if conj else _conjugate(alpha)
        if isinstance(factor, torch.Tensor) and factor.ndim:
            factor = factor[(None,) * (a.ndim - factor.ndim)].permute(back)
        found[0] = _as(_scaled(gradient, factor, back, conj, device), a)
    weight = gradient.conj()
    if needs[1]:
        found[1] = _gradient_for(alpha, weight * _scaled(a, None, axes, conj, device))
    if needs[3]:
        found[3] = _gradient_for(add, weight if beta is None else weight * beta)
    if needs[5]:
        found[5] = _gradient_for(beta, weight * add)
    return found


def _blend_forward(arguments: Sequence[Any], tangents: Sequence[Any], result: Any) -> Any:
    a, *rest = arguments
    (alpha, add, beta), (axes, _, conj, device) = terms_of(rest), rest[6:]
    da, dalpha, dadd, dbeta = (tangents[place] for place in (0, 1, 3, 5))
    change = total(
        [
            None if da is None else _scaled(da, alpha, axes, conj, device),
            None if dalpha is None else _scaled(a, dalpha, axes, conj, device),
            dadd if dadd is None or beta is None else beta * dadd,
            None if dbeta is None else dbeta * add,
        ]
    )
    return _as(change, result).expand(result.shape).contiguous()


RULES = {
    "power": Rules(_power_backward, _power_forward),
    "slopes": Rules(_slopes_backward, _slopes_forward),
    "blend": Rules(_blend_backward, _blend_forward),
    "transpose": Rules(_transpose_backward, _transpose_forward, linear=True),
}
