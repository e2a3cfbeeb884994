"""The operators' derivatives, written with operators that have derivatives in turn.

Compiled autograd traces the backward rules.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch

from ..._core.rules.shapes import inverse
from ..calculus import BY_BASE, BY_EXPONENT, Order, raised, total
from ..tensors.state import PLAIN, is_watched
from .operators import axpby_dtype, either, ops, run_partials, terms_of

_ORDERS = (0, 0), BY_BASE, BY_EXPONENT  # what a change of the weight, base or exponent adds


class Rules(NamedTuple):
    # (arguments, the results' gradients, which arguments need one) -> {argument's place: gradient}
    backward: Callable[..., dict[int, Any]]
    # (arguments, their tangents, *zeros like the results) -> the results' tangents
    forward: Callable[..., Any]
    linear: bool = False  # whether they need only the dtypes of the arguments, not their values


def _partials(weight: Any, base: Any, exponent: Any, wanted: tuple[bool, bool]) -> list[Any]:
    watched = torch.compiler.is_compiling()
    for x in (weight, base, exponent):
        watched = watched or (isinstance(x, torch.Tensor) and is_watched(x))
    if not watched:  # then the dispatcher has nothing to add, and takes longer than the kernel
        return run_partials(weight, base, exponent, wanted)
    pairs = [(x, None) if isinstance(x, torch.Tensor) else (None, x) for x in (base, exponent)]
    results = ops.slopes(weight, *pairs[0], *pairs[1], *wanted)
    return [result if is_wanted else None for result, is_wanted in zip(results, wanted)]


def _derivative(weight: Any, base: Any, exponent: Any, order: Order) -> Any:
    """`weight` times a power's derivative of any order."""
    if sum(order) == 1:
        return _partials(weight, base, exponent, (order == BY_BASE, order == BY_EXPONENT))[order[1]]
    x, y = (
        _as(x, weight)
        if isinstance(x, torch.Tensor)
        else torch.ones((), dtype=weight.dtype, device=weight.device) * x
        for x in (base, exponent)
    )
    return ops.derivative(weight, x, y, *order)


def _as(x: Any, model: Any) -> Any:
    """With `model`'s dtype and device. A real one takes the real part."""
    return (x.real if x.is_complex() and not model.is_complex() else x).to(
        model.device, model.dtype
    )


def _gradient_for(operand: Any, holomorphic: Any) -> Any:
    """PyTorch's gradients are conjugates: one goes into the formulas, and one comes out."""
    if holomorphic is None:
        return None
    if type(operand) in PLAIN and not torch.compiler.is_compiling():  # so no size is symbolic
        own, wanted = ((x.shape, x.dtype, x.device) for x in (holomorphic, operand))
        if own == wanted and not holomorphic.is_complex():
            return holomorphic
    return _as(holomorphic.conj().sum_to_size(operand.shape), operand)


def _tangent(primals: Sequence[Any], tangents: Sequence[Any], order: Order, result: Any) -> Any:
    """Of weight * derivative. Both lists have the weight, or None for 1; the base; the exponent."""
    (weight, base, exponent), terms = primals, []
    for tangent, by in zip(tangents, _ORDERS):
        if tangent is not None:
            factor = _as(tangent, result)
            factor = factor if weight is None or not any(by) else weight * factor
            terms.append(_derivative(factor, base, exponent, raised(order, by)))
    return total(terms)


def _gradients(
    primals: Sequence[Any], gradients: dict[Order, Any], needs: Sequence[bool]
) -> list[Any]:
    """For the weight, base and exponent, from those of weight * derivative at each order."""
    weight, base, exponent = primals
    found = []
    for primal, by, is_needed in zip(primals, _ORDERS, needs):
        terms = []
        for order, gradient in gradients.items():
            if gradient is not None and is_needed:
                factor = gradient.conj() * weight if any(by) else gradient.conj()
                terms.append(_derivative(factor, base, exponent, raised(order, by)))
        found.append(_gradient_for(primal, total(terms)))
    return found


def power_gradients(base: Any, exponent: Any, gradient: Any, needs: Any) -> tuple[Any, Any]:
    weight = gradient.conj() if gradient.is_complex() else gradient
    by_base, by_exponent = _partials(weight, base, exponent, needs)
    return _gradient_for(base, by_base), _gradient_for(exponent, by_exponent)


def _power_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    x1, s1, x2, s2 = arguments[:4]
    found = power_gradients(either(x1, s1), either(x2, s2), gradients[0], (needs[0], needs[2]))
    return dict(zip((0, 2), found))


def _power_forward(arguments: Sequence[Any], tangents: Sequence[Any], result: Any) -> Any:
    x1, s1, x2, s2 = arguments[:4]
    primals = None, either(x1, s1), either(x2, s2)
    return _tangent(primals, (None, tangents[0], tangents[2]), (0, 0), result)


def _partials_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    weight, x1, s1, x2, s2, *wanted = arguments
    given = dict(compress(zip((BY_BASE, BY_EXPONENT), gradients), wanted))
    primals, places = (weight, either(x1, s1), either(x2, s2)), (0, 1, 3)
    return dict(zip(places, _gradients(primals, given, [needs[place] for place in places])))


def _partials_forward(arguments: Sequence[Any], tangents: Sequence[Any], *results: Any) -> Any:
    weight, x1, s1, x2, s2, *wanted = arguments
    primals, moved = (weight, either(x1, s1), either(x2, s2)), (*tangents[:2], tangents[3])
    return tuple(
        _tangent(primals, moved, order, result) if is_wanted else torch.zeros_like(result)
        for order, is_wanted, result in zip((BY_BASE, BY_EXPONENT), wanted, results)
    )


def _derivative_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    return dict(enumerate(_gradients(arguments[:3], {tuple(arguments[3:]): gradients[0]}, needs)))


def _derivative_forward(arguments: Sequence[Any], tangents: Sequence[Any], result: Any) -> Any:
    return _tangent(arguments[:3], tangents[:3], tuple(arguments[3:]), result)


def _transpose_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    (a, axes, _, device), (gradient,) = arguments, gradients
    gradient = gradient.real if gradient.is_complex() and not a.is_complex() else gradient
    return {0: ops.transpose(gradient, inverse(axes), a.dtype, device)}


def _transpose_forward(arguments: Sequence[Any], tangents: Sequence[Any], result: Any) -> Any:
    _, axes, _, device = arguments
    return ops.transpose(tangents[0], axes, result.dtype, device)


def _scaled(a: Any, factor: Any, axes: Sequence[int], dtype: Any, conj: bool, device: Any) -> Any:
    pair = (factor, None) if isinstance(factor, torch.Tensor) else (None, factor)
    return ops.blend(a, *pair, None, None, None, None, axes, dtype, conj, device)


def _in(x: Any, dtype: Any) -> Any:
    """PyTorch promotes no 8-bit float by itself."""
    return x.to(dtype) if isinstance(x, torch.Tensor) else x


def _conjugate(x: Any) -> Any:
    return x.conj() if isinstance(x, torch.Tensor) else x.conjugate() if type(x) is complex else x


def _axpby_backward(
    arguments: Sequence[Any], gradients: Sequence[Any], needs: Sequence[bool]
) -> dict[int, Any]:
    a, *rest = arguments
    (alpha, add, beta), (axes, dtype, conj, device) = terms_of(rest), rest[6:]
    (gradient,), found = gradients, {}
    compute_dtype = axpby_dtype(a, (alpha, add, beta), dtype)
    gradient = _as(gradient, gradient.new_empty(0, dtype=compute_dtype))
    if needs[0]:
        back, factor = inverse(axes), alpha if conj else _conjugate(alpha)
        if isinstance(factor, torch.Tensor) and factor.ndim:
            factor = factor[(None,) * (a.ndim - factor.ndim)].permute(back)
        found[0] = _as(_scaled(gradient, factor, back, None, conj, device), a)
    weight = gradient.conj()
    if needs[1]:
        found[1] = _gradient_for(
            alpha, weight * _scaled(a, None, axes, compute_dtype, conj, device)
        )
    if needs[3]:
        found[3] = _gradient_for(add, weight if beta is None else weight * _in(beta, compute_dtype))
    if needs[5]:
        found[5] = _gradient_for(beta, weight * _in(add, compute_dtype))
    return found


def _axpby_forward(arguments: Sequence[Any], tangents: Sequence[Any], result: Any) -> Any:
    a, *rest = arguments
    (alpha, add, beta), (axes, dtype, conj, device) = terms_of(rest), rest[6:]
    compute_dtype = axpby_dtype(a, (alpha, add, beta), dtype)
    da, dalpha, dadd, dbeta = (tangents[place] for place in (0, 1, 3, 5))
    dadd, dbeta, add, beta = (_in(x, compute_dtype) for x in (dadd, dbeta, add, beta))
    change = total(
        [
            None if da is None else _scaled(da, alpha, axes, compute_dtype, conj, device),
            None if dalpha is None else _scaled(a, dalpha, axes, compute_dtype, conj, device),
            dadd if dadd is None or beta is None else beta * dadd,
            None if dbeta is None else dbeta * add,
        ]
    )
    # The result's tangent is written along with it, so it must not be the memory of another's.
    tangent = _as(change, result).expand(result.shape)
    return (
        tangent.clone(memory_format=torch.contiguous_format)
        if change is dadd
        else tangent.contiguous()
    )


RULES = {
    "power": Rules(_power_backward, _power_forward),
    "slopes": Rules(_partials_backward, _partials_forward),
    "derivative": Rules(_derivative_backward, _derivative_forward),
    "blend": Rules(_axpby_backward, _axpby_forward),
    "transpose": Rules(_transpose_backward, _transpose_forward, linear=True),
}
