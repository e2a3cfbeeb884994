"""What PyTorch knows of a tensor and of the calling thread, through its internal interfaces.

tests/test_torch.py fails if one of them stops telling. Tried on PyTorch 2.11 and 2.13.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards, _empty_strided_cuda
from torch.autograd import forward_ad

from .._core.device import SECTOR
from .base import UNCACHEABLE

# An older PyTorch has plain calls on its tensors, and no gradients or tracing.
HAS_OPERATORS = torch.__version__ >= "2.8"
PLAIN = (torch.Tensor, torch.nn.Parameter)
_SIZES_KNOWN, _KINDS_OF_A_SIZE = 4096, 8


def key_set(*names: str) -> Any:
    return reduce(or_, (torch._C.DispatchKeySet(torch._C._parse_dispatch_key(n)) for n in names))


# Whatever has one of these has to see each operator: tracers, transforms and wrapper subclasses.
_WATCHERS = key_set(
    *("Python", "PreDispatch", "Tracer", "Functionalize", "ZeroTensor", "Batched"),
    *("FuncTorchDynamicLayerFrontMode", "FuncTorchBatched", "FuncTorchGradWrapper"),
)

_AUTOGRAD = torch._C.DispatchKey.AutogradFunctionality

raw_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # only in builds for CUDA
modes_in_force: Callable[[], int] = torch._C._len_torch_dispatch_stack
# Half the time of torch.empty, but for whichever GPU PyTorch takes to be current.
empty_on_current_gpu: Callable[[Any, Any, Any], Any] = _empty_strided_cuda


def guard_for(tensor: Any) -> Callable[[Any], bool]:
    """A quick test that a tensor and its thread are in the state that these are in now.

    It sees neither the address, nor a tangent, nor the grad mode, nor a dispatch mode.
    """
    return TensorGuards(tensor, dynamic_dims_sizes=None, dynamic_dims_strides=None).check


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
    threads = (
        torch._C._dispatch_tls_local_include_set() - torch._C._dispatch_tls_local_exclude_set()
    )
    return bool(((torch._C._dispatch_keys(tensor) | threads) & _WATCHERS).raw_repr())


def is_wrapped(tensor: Any) -> bool:
    """Whether anything other than autograd has to see a call on `tensor`."""
    is_subclass = type(tensor) not in PLAIN
    return is_subclass or tensor.is_meta or is_abstract(tensor)


def is_watched(tensor: Any) -> bool:
    """Whether a call on `tensor` has to be made as an operator."""
    return is_wrapped(tensor) or needs_gradient(tensor)


def needs_gradient(tensor: Any) -> bool:
    if torch._C._dispatch_tls_is_dispatch_key_excluded(_AUTOGRAD):
        return False  # in a kernel, which autograd has seen already, or in inference mode
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and has_tangent(tensor)


# By size: the guard for a kind of tensor, whether that kind requires a gradient,
# and its description for each place in a sector. Reading as much in Python takes twice as long.
_known: dict[int, list[tuple[Callable[[Any], bool], bool, list[object]]]] = {}


def _description(tensor: Any, place: int | None) -> object:
    # A set, which unlike a tuple remembers its hash.
    return frozenset(
        [(type(tensor), tensor.shape, tensor.stride(), tensor.dtype, tensor.device, place)]
    )


def describe(tensor: Any) -> tuple[object, int]:
    """As Home.describe. A tensor that cannot be used as it stands has no cached calls."""
    for is_of_kind, requires_grad, descriptions in _known.get(tensor.numel(), ()):
        if is_of_kind(tensor):
            address = tensor.data_ptr()
            differentiable = requires_grad or forward_ad._current_level >= 0
            if not address or modes_in_force() or (differentiable and needs_gradient(tensor)):
                break
            description = descriptions[address % SECTOR]
            if description is None:
                description = descriptions[address % SECTOR] = _description(
                    tensor, address % SECTOR
                )
            return description, address
    return _describe_afresh(tensor)


def _describe_afresh(tensor: Any) -> tuple[object, int]:
    dense = tensor.layout == torch.strided and not tensor.is_nested
    if not dense or tensor.is_conj() or tensor.is_neg() or is_watched(tensor):
        return UNCACHEABLE, 0
    address = tensor.data_ptr()
    if len(_known) >= _SIZES_KNOWN:
        _known.clear()
    kinds = _known.setdefault(tensor.numel(), [])
    if address and len(kinds) < _KINDS_OF_A_SIZE:
        kinds.append((guard_for(tensor), tensor.requires_grad, [None] * SECTOR))
    return _description(tensor, address % SECTOR if address else None), address
