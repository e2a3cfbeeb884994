"""Takes every call to where it runs."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._backends import placement
from .._backends.operations import Operation
from .._backends.registry import Wrapper, is_jax, is_torch, torch_adapter, wrapper_of
from .._backends.stand_ins import StandIn, plans_for
from .._runtime import calls

_TORCH_FRONT = "cupyops._backends.torch.front"  # which a first call on a tensor imports


class Route(NamedTuple):
    operation: Operation
    # For the kinds of Wrapper. It takes the options, the operands, that kind, and `device`.
    on_wrapper: Callable[[tuple[Any, ...], Sequence[Any], Wrapper, Any], Any] | None = None
    protocol: str = "__array_function__"  # by which a foreign type takes the call over


def run(route: Route, options: tuple[Any, ...], operands: Sequence[Any], device: Any = None) -> Any:
    """The options are in their normal forms. The operands begin with `out`; None is absent."""
    torch = sys.modules.get("torch")
    try:
        is_traced = torch is not None and torch.compiler.is_dynamo_compiling()
    except AttributeError:  # another thread is still importing it, so there is no tensor yet
        torch, is_traced = None, False
    if torch is not None and is_traced:
        from .._backends.torch import front

        if front.can_trace(route.operation, operands):
            return front.run(route.operation, options, operands, device)
        return torch.compiler.disable(_run_anew)(route, options, operands, device)
    if device is None:
        result = calls.run(route.operation.prepare, options, operands)
        if result is NotImplemented and (
            train := getattr(sys.modules.get(_TORCH_FRONT), "train", None)
        ):
            result = train(route.operation, options, operands)
        if result is not NotImplemented:
            return result
    return _run_anew(route, options, operands, device)


def _run_anew(route: Route, options: tuple[Any, ...], operands: Sequence[Any], device: Any) -> Any:
    """For any call but one on GPU arrays like those of an earlier call."""
    operation = route.operation
    for option in options:
        if type(option).__hash__ is None:
            raise TypeError(f"{option!r} is not a valid option: expected a string, number or bool")
    for x in operands:
        if type(x) is StandIn:
            placement.parse_device(device)
            return x.plans.extend(plans_for(operation, options, operands))
    if route.on_wrapper and (wrapper := wrapper_of(operands, route.protocol)):
        return route.on_wrapper(options, operands, wrapper, device)
    if any(map(is_torch, operands)) and torch_adapter().has_operators:
        from .._backends.torch import front as in_torch

        if in_torch.takes(operation, operands):
            return in_torch.run(operation, options, operands, device)
    if any(map(is_jax, operands)):
        from .._backends.jax import front as in_jax
        from .._backends.jax import promotion

        options, operands = promotion.settled(operation, options, operands)
        if in_jax.takes(operation, operands):
            return in_jax.run(operation, options, operands, device)
    return placement.run(operation, options, operands, device)
