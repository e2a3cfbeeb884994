"""Takes every call to where it runs."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._adapters import placement, resident
from .._adapters.operations import Operation
from .._adapters.registry import Wrapper, is_jax, is_torch, torch_adapter, wrapper_of
from .._adapters.stand_ins import StandIn, call_for
from .._exec import cache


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
        from .._frameworks.torch import front

        if front.can_trace(route.operation, operands):
            return front.run(route.operation, options, operands, device)
        return torch.compiler.disable(_run_anew)(route, options, operands, device)
    if device is None:
        prepare, result = route.operation.prepare, NotImplemented
        if torch is not None and type(operands[1]) is torch.Tensor:
            try:
                repeat = cache.entries[prepare, options, operands[1].numel()]
            except (KeyError, TypeError):  # none is on offer, or an option cannot be hashed
                pass
            else:
                result = repeat(operands)
        if result is NotImplemented:
            result = resident.run(prepare, options, operands)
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
            return x.calls.append(
                call_for(operation.prepare, options, operands, operation.scalar_slots)
            )
    if route.on_wrapper and (wrapper := wrapper_of(operands, route.protocol)):
        return route.on_wrapper(options, operands, wrapper, device)
    if any(map(is_torch, operands)) and torch_adapter().has_operators:
        from .._frameworks.torch import front as in_torch

        if in_torch.takes(operation, operands):
            return in_torch.run(operation, options, operands, device)
    if any(map(is_jax, operands)):
        from .._frameworks.jax import front as in_jax
        from .._frameworks.jax import promotion

        options, operands = promotion.settled(operation, options, operands)
        if in_jax.takes(operation, operands):
            return in_jax.run(operation, options, operands, device)
    return placement.run(operation, options, operands, device)
