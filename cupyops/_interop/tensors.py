"""PyTorch's, JAX's and other DLPack producers' tensors: their streams, rules and types."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .._cuda import memory
from .._cuda.runtime import gpu_array_type, runtime
from . import dlpack

_NO_WAIT, _LEGACY_STREAM = -1, 1  # DLPack's special stream numbers
_releaser = ThreadPoolExecutor(1, "cupyops-release")  # starts its thread on first use


def is_instance(x: Any, module: str, name: str) -> bool:
    """isinstance(x, module.name), without importing the module."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def is_tensor(x: Any) -> bool:
    return hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray | gpu_array_type())


def _is_torch(x: Any) -> bool:
    return is_instance(x, "torch", "Tensor")


def _exportable(tensor: Any) -> Any:
    if not _is_torch(tensor):
        return tensor
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise RuntimeError(
            "cupyops computes no gradients, and this tensor requires one: "
            "pass tensor.detach(), or call under torch.no_grad()"
        )
    return tensor.detach().resolve_conj().resolve_neg()


def to_array(tensor: Any) -> dlpack.Imported:
    """A view of `tensor`, with CuPy's current stream made to wait for it."""
    if dlpack.gpu_of(tensor) is None:
        return dlpack.import_tensor(_exportable(tensor), None)
    stream = runtime().cupy.cuda.get_current_stream().ptr
    if (
        _is_torch(tensor)
        and sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream == stream
    ):
        return dlpack.import_tensor(_exportable(tensor), _NO_WAIT)
    return dlpack.import_tensor(_exportable(tensor), stream or _LEGACY_STREAM)


def _like(model: Any, array: Any) -> Any:
    if hasattr(model, "__array_namespace__"):
        home = model.__array_namespace__()
    elif _is_torch(model):
        home = sys.modules["torch"]
    elif hasattr(model, "from_dlpack"):
        home = type(model)
    else:
        home = sys.modules[type(model).__module__.partition(".")[0]]
    if not hasattr(home, "from_dlpack"):
        return array
    return home.from_dlpack(
        dlpack.Exported(np.asarray(array) if isinstance(array, np.generic) else array)
    )


class _StreamHandle:
    def __init__(self, pointer: int) -> None:
        self._pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._pointer


@contextmanager
def _as_torch_would(device: int, beside_cupy: bool) -> Iterator[None]:
    """Work on PyTorch's current stream and from its memory pool, as its own operators do."""
    torch, cuda = sys.modules["torch"], runtime().cupy.cuda

    def allocate(size: int) -> Any:
        block = torch.empty(size, dtype=torch.uint8, device=f"cuda:{device}")
        return cuda.MemoryPointer(cuda.UnownedMemory(block.data_ptr(), size, block, device), 0)

    outer = cuda.get_current_stream()
    stream = cuda.Stream.from_external(_StreamHandle(torch.cuda.current_stream(device).cuda_stream))
    if beside_cupy:
        stream.wait_event(outer.record())
    with stream, cuda.using_allocator(allocate):
        yield
    if beside_cupy:
        outer.wait_event(stream.record())


def _hold_until_done(arrays: Sequence[Any]) -> None:
    """Their owner does not know our stream, and could reuse their memory while kernels read it."""
    if not runtime().capturing():
        done = runtime().cupy.cuda.Event(block=True, disable_timing=True)
        done.record()
        _releaser.submit(lambda held: done.synchronize(), arrays)


def run(function: Callable[[list[Any], Any], Any], operands: Sequence[Any], out: Any) -> Any:
    """Call function(operands, out) on views of the tensors, and return the first one's type."""
    if is_instance(out, "jax", "Array"):
        raise TypeError("a JAX array is immutable, so it cannot be written to")
    everything = [out, *operands]
    tensors = [x for x in everything if is_tensor(x)]
    on_gpu = [x for x in tensors if dlpack.gpu_of(x) is not None]
    beside_cupy = any(isinstance(x, gpu_array_type()) for x in everything)
    with ExitStack() as stack:
        if on_gpu:
            device = memory.common_device({dlpack.gpu_of(x) or 0 for x in on_gpu})
            stack.enter_context(runtime().on_device(device))
            if any(map(_is_torch, on_gpu)):
                stack.enter_context(_as_torch_would(device, beside_cupy))
        # A lazily conjugated or negated `out` is written through a resolved copy.
        target = _exportable(out)
        imported = [
            to_array(x) if is_tensor(x) else dlpack.Imported(x, False) for x in (target, *operands)
        ]
        if imported[0].read_only:
            raise ValueError("out is read-only")
        arrays = [array for array, _ in imported]
        result = function(arrays[1:], arrays[0])
        if not all(map(_is_torch, on_gpu)):
            _hold_until_done(arrays)
        if out is None:
            return result if beside_cupy and not on_gpu else _like((on_gpu or tensors)[0], result)
    if _is_torch(out):
        if out.is_conj() or out.is_neg():
            out.copy_(target)
        sys.modules["torch"].autograd.graph.increment_version(out)
    return out
