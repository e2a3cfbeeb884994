"""Attaches the derivatives to the operators, for both modes and any order.

torch.library.register_autograd offers neither the forward mode nor torch.func. So each operator
gets what PyTorch's own have: a node for one level of differentiation, above the levels below it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from ..._core.dtypes import PYTHON_SCALARS
from ..operations import POWER
from ..tensors.state import has_tangent
from .derivatives import RULES, Rules, power_gradients
from .operators import WRITERS, library, ops, run


def _is_differentiated(arguments: Sequence[Any]) -> bool:
    tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        return True
    return any(map(has_tangent, tensors))


def _below_autograd(operator: Any, keys: Any, arguments: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)


def _stand_in(tensor: Any) -> Any:
    """Has the dtype and the device of `tensor`, and does not keep its memory alive."""
    return torch.empty(0, dtype=tensor.dtype, device=tensor.device)


def _node(name: str, rules: Rules) -> Any:
    def forward(ctx: Any, work: Callable[..., Any], *arguments: Any) -> Any:
        results = work(*arguments)
        keep = _stand_in if rules.linear else lambda tensor: tensor
        tensors = [keep(x) if isinstance(x, torch.Tensor) else None for x in arguments]
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in arguments]
        listed = results if isinstance(results, tuple) else (results,)
        ctx.results = [(result.shape, result.dtype, result.device) for result in listed]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        return results

    def arguments_of(ctx: Any) -> list[Any]:
        return [other if x is None else x for x, other in zip(ctx.saved_tensors, ctx.others)]

    def backward(ctx: Any, *gradients: Any) -> Any:
        needs = ctx.needs_input_grad[1:]
        given = any(gradient is not None for gradient in gradients)
        found = rules.backward(arguments_of(ctx), gradients, needs) if given else {}
        return None, *(found.get(place) for place in range(len(needs)))

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # Again for the levels below. This level's own tangents must then be left out.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [
                forward_ad.unpack_dual(x, level=0).primal if isinstance(x, torch.Tensor) else x
                for x in arguments_of(ctx)
            ]
            results = [
                torch.zeros((), dtype=d, device=place).expand(shape)
                for shape, d, place in ctx.results
            ]
            return rules.forward(primals, tangents, *results)

    methods = {"forward": forward, "backward": backward, "jvp": jvp}
    methods["_compiled_autograd_key"] = torch.autograd.Function._compiled_autograd_key
    namespace = {key: staticmethod(method) for key, method in methods.items()}
    return type(f"Cupyops{name.title()}", (_SingleLevelFunction,), namespace)


def _differentiate(operator: Any, node: Any, keys: Any, *arguments: Any) -> Any:
    if not _is_differentiated(arguments):
        return _below_autograd(operator, keys, arguments)
    reverse_mode, forward_mode = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def levels_below(*arguments: Any) -> Any:
        # A node runs with both modes off, which would hide the call from them.
        with torch.set_grad_enabled(reverse_mode), forward_ad._set_fwd_grad_enabled(forward_mode):
            return _below_autograd(operator, keys, arguments)

    with enable_single_level_autograd_function():
        return node.apply(levels_below, *arguments)


class CupyopsEagerPower(_SingleLevelFunction):  # type: ignore[misc]
    """The node for plain eager training, in which the dispatcher would take most of the time."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def forward(ctx: Any, base: Any, exponent: Any, options: tuple[Any, ...]) -> Any:
        tensors, ctx.scalar = (base, exponent), None
        if type(base) in PYTHON_SCALARS:
            tensors, ctx.scalar = (None, exponent), base
        elif type(exponent) in PYTHON_SCALARS:
            tensors, ctx.scalar = (base, None), exponent
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        return run(POWER, options, (None, base, exponent, None))

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        if gradient is None:
            return None, None, None
        base, exponent = (ctx.scalar if x is None else x for x in ctx.saved_tensors)
        return *power_gradients(base, exponent, gradient, ctx.needs_input_grad[:2]), None


def _write(operator: Any, keys: Any, out: Any, *arguments: Any) -> Any:
    tensors = [x for x in (out, *arguments) if isinstance(x, torch.Tensor)]
    # Looking for a tangent records an operator, and inductor allows none to appear here.
    has_tangents = forward_ad._current_level >= 0 and any(map(has_tangent, tensors))
    if has_tangents or (torch.is_grad_enabled() and any(x.requires_grad for x in tensors)):
        raise RuntimeError(
            "a cupyops call that writes into a tensor cannot be differentiated, and an argument "
            "requires a gradient: leave out `out` and `where`, or pass tensor.detach()"
        )
    copy = _below_autograd(operator, keys, (out, *arguments))
    if copy is None:
        torch.autograd.graph.increment_version(out)
    return copy


_NODES = {name: _node(name, rules) for name, rules in RULES.items()}
for _name in RULES:
    _kernel = partial(_differentiate, getattr(ops, _name).default, _NODES[_name])
    library.impl(_name, _kernel, "Autograd", with_keyset=True)
for _name in (*WRITERS, *WRITERS.values()):
    library.impl(_name, partial(_write, getattr(ops, _name).default), "Autograd", with_keyset=True)
