"""What PyTorch knows of a tensor and of the calling thread, through its internal interfaces.

tests/backends/test_torch.py fails if one of them stops telling. Tried on PyTorch 2.11 and 2.13.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards, _empty_strided_cuda
from torch.autograd import forward_ad

from ..._core.device import SECTOR
from ..._runtime.backend import UNCACHEABLE, Guard

# An older PyTorch has plain calls on its tensors, and no gradients or tracing.
HAS_OPERATORS = torch.__version__ >= "2.8"
PLAIN = (torch.Tensor, torch.nn.Parameter)


def key_set(*names: str) -> Any:
    return reduce(or_, (torch._C.DispatchKeySet(torch._C._parse_dispatch_key(n)) for n in names))


# Whatever has one of these has to see each operator: tracers, transforms and wrapper subclasses.
_WATCHERS = key_set(
    *("Python", "PreDispatch", "Tracer", "Functionalize", "ZeroTensor", "Batched"),
    *("FuncTorchDynamicLayerFrontMode", "FuncTorchBatched", "FuncTorchGradWrapper"),
).raw_repr()

_AUTOGRAD = torch._C.DispatchKey.AutogradFunctionality

raw_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # only in builds for CUDA
modes_in_force: Callable[[], int] = torch._C._len_torch_dispatch_stack
# Half the time of torch.empty, but for whichever GPU PyTorch takes to be current.
empty_on_current_gpu: Callable[[Any, Any, Any], Any] = _empty_strided_cuda


def hide_from_compiler(function: Callable[..., Any]) -> None:
    """Between its graphs, torch.compile tries each function that runs. Spare this one's calls."""
    if not HAS_OPERATORS:
        return
    eval_frame = torch._C._dynamo.eval_frame
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))


def constant_to_compiler(function: Callable[..., Any]) -> Callable[..., Any]:
    """torch.compiler.assume_constant_result, without the seconds that it takes to import."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_functionalizing() -> bool:
    """Whether the call is under torch.func.functionalize."""
    functorch = torch._C._functorch
    transforms = functorch.get_interpreter_stack() or ()
    return any(level.key() == functorch.TransformType.Functionalize for level in transforms)


def has_tangent(tensor: Any) -> bool:
    # Level 0 is the only one, and the compiler opens it behind forward_ad's back.
    return torch._unpack_dual(tensor, 0)[1] is not None


def is_abstract(tensor: Any) -> bool:
    """Whether reading the memory of `tensor` would go behind a tracer's or a wrapper's back."""
    keys = torch._C._dispatch_keys(tensor).raw_repr()
    included = torch._C._dispatch_tls_local_include_set().raw_repr() & _WATCHERS
    if included:
        included &= ~torch._C._dispatch_tls_local_exclude_set().raw_repr()
    return bool(keys & _WATCHERS or included)


def is_wrapped(tensor: Any) -> bool:
    """Whether anything other than autograd has to see a call on `tensor`."""
    return type(tensor) not in PLAIN or tensor.is_meta or is_abstract(tensor)


def is_watched(tensor: Any) -> bool:
    """Whether a call on `tensor` has to be made as an operator."""
    return is_wrapped(tensor) or needs_gradient(tensor)


def needs_gradient(tensor: Any) -> bool:
    if torch._C._dispatch_tls_is_dispatch_key_excluded(_AUTOGRAD):
        return False  # in a kernel, which autograd has seen already, or in inference mode
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and has_tangent(tensor)


def describe(tensor: Any) -> tuple[object, int]:
    """Its strides are left to the guard."""
    try:
        address = tensor.data_ptr()
        return (tensor.shape, (), address % SECTOR if address else None), address
    except RuntimeError:  # it has no memory of its own, or no one shape
        return UNCACHEABLE, 0


def _check_for(tensor: Any) -> Callable[[Any], bool]:
    """Of the type, dtype, strides, device, requires_grad and dispatch keys, the thread's too."""
    sizes, strides = [[None] * tensor.ndim], [list(tensor.stride())]
    return TensorGuards(tensor, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check


def guard(operands: Sequence[Any]) -> Guard:
    """Reading as much in Python would take longer than a launch."""
    tensors = {slot: x for slot, x in enumerate(operands) if isinstance(x, torch.Tensor)}
    # One for each, since a check of several refuses a tensor that comes twice.
    checks = [(slot, _check_for(tensor)) for slot, tensor in tensors.items()]
    requires_grad = any(tensor.requires_grad for tensor in tensors.values())
    is_grad_enabled = torch.is_grad_enabled

    def holds(operands: Sequence[Any], vetted: bool) -> bool:
        if not vetted and (
            (requires_grad and is_grad_enabled())
            or forward_ad._current_level >= 0
            or modes_in_force()
        ):
            return False
        for slot, check in checks:  # noqa: SIM110  (`all` is slower)
            if not check(operands[slot]):
                return False
        return True

    hide_from_compiler(holds)
    return holds
