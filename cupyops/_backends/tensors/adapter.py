"""PyTorch's tensors. Importing this module imports PyTorch."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import ml_dtypes
import numpy as np
import torch

from ..._core.device import SECTOR
from ..._core.dtypes import NUMBERS, DType
from ..._core.layout import Layout
from ..._core.views import host_view
from ..._runtime.backend import DESCRIBERS, Backend
from ..._runtime.driver import runtime
from ..._runtime.generated import Code
from ..base import Loan, Producer
from ..cupy import arrays as cupy_arrays
from ..dlpack.capsules import Exported
from . import state

_ONLY_OPERATORS = (
    "From 2.8 on, PyTorch can follow power, float_power, outer, the transposes and the copies; but "
    "not reduce, accumulate, at, asarray or explain"
)
_DIFFERENT_CAPTURES = (
    "{0}'s current stream is capturing a CUDA graph, and {1}'s, which this call also uses, is not. "
    "Make them one stream, with cupy.cuda.Stream.from_external(torch_stream) or "
    "torch.cuda.ExternalStream(cupy_stream.ptr); or pass only {0}'s arrays"
)


def _as_numpy(dtype: Any) -> DType:
    """One that NumPy lacks, such as complex32, becomes a record of raw bytes under its name."""
    name = str(dtype).removeprefix("torch.")
    if name == "bfloat16" or (name.startswith("float8") and hasattr(ml_dtypes, name)):
        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name) if name in NUMBERS else np.dtype([(name, f"V{dtype.itemsize}")])


numpy_dtype = cache(_as_numpy)


def torch_dtype(dtype: DType) -> Any:
    found = getattr(torch, dtype.names[0] if dtype.names else dtype.name, None)
    # Uncached, since torch.compile traces this and warns of a cache.
    if not isinstance(found, torch.dtype) or _as_numpy(found) != dtype:
        raise TypeError(
            f"PyTorch has no dtype like {dtype.str if dtype.name in NUMBERS else dtype}"
        )
    return found


def check_dense(tensor: Any) -> None:
    if tensor.is_nested or tensor.is_quantized or tensor.layout != torch.strided:
        kind = (
            "nested" if tensor.is_nested else "quantized" if tensor.is_quantized else tensor.layout
        )
        raise TypeError(f"only dense tensors are supported, not {kind} ones")


def check_plain(tensor: Any) -> None:
    """Refuse a tensor that is more than an address, a shape and strides."""
    if state.is_abstract(tensor):
        raise TypeError(
            f"this {type(tensor).__name__} is being traced or wraps another, so it has no memory "
            f"of its own to read. {_ONLY_OPERATORS}"
        )
    check_dense(tensor)
    if tensor.numel() and not tensor.untyped_storage().data_ptr():
        raise TypeError("this tensor has no memory behind it")
    if state.needs_gradient(tensor):
        raise RuntimeError(
            f"this tensor's gradient would be lost: pass tensor.detach(). {_ONLY_OPERATORS}"
        )


def _empty_on(device: Any, shape: Any, strides: Any, dtype: Any) -> Any:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


class TorchTensors(Backend, Producer):
    """CUDA tensors are used as they are: an address, a stream and torch.empty are enough."""

    has_operators = state.HAS_OPERATORS
    guard = staticmethod(state.guard)

    def address(self, tensor: Any) -> int:
        return int(tensor.data_ptr())

    def layout(self, tensor: Any) -> Layout:
        dtype = numpy_dtype(tensor.dtype)
        strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
        return Layout(tuple(tensor.shape), strides, dtype, tensor.data_ptr() % SECTOR)

    def gpu_of(self, tensor: Any) -> int | None:
        if not (tensor.is_cuda or tensor.is_cpu):
            raise TypeError(f"only CUDA and CPU tensors are supported, not one on {tensor.device}")
        return tensor.get_device() if tensor.is_cuda else None

    def device(self, index: int) -> Any:
        return torch.device("cuda", index)

    def allocation(self, layout: Layout) -> tuple[Any, Any]:
        return layout.shape, tuple([stride // layout.dtype.itemsize for stride in layout.strides])

    def allocator(self, layout: Layout, device: int, subclass: type | None) -> Code:
        # With several GPUs, PyTorch's current one may lag behind CUDA's.
        only_gpu = runtime().device_count == 1
        empty = state.empty_on_current_gpu if only_gpu else partial(_empty_on, self.device(device))
        text = "made = empty(allocation[0], allocation[1], dtype)\nvalue = made.data_ptr()"
        return Code(text, {"empty": empty, "dtype": torch_dtype(layout.dtype)})

    def workspace(self, size: int, device: int) -> tuple[int, Any]:
        memory = torch.empty(size, dtype=torch.uint8, device=self.device(device))
        return memory.data_ptr(), memory

    def stream_finder(self, device: int) -> Callable[[], int]:
        cuda, raw_stream = runtime(), state.raw_stream
        cupys_stream = cuda.current_stream

        def find() -> int:
            own, cupys = raw_stream(device), cupys_stream(device).ptr
            if cupys and cuda.capturing(cupys) and not cuda.capturing(own):
                raise RuntimeError(_DIFFERENT_CAPTURES.format("CuPy", "PyTorch"))
            return own

        return find

    def follow_cupy(self, device: int) -> int:
        """PyTorch's stream, made to wait for CuPy's."""
        own, cupys = self._both_streams(device)
        runtime().order(cupys, own)
        return own

    def lead_cupy(self, device: int) -> None:
        """Make CuPy's stream wait for PyTorch's."""
        runtime().order(*self._both_streams(device))

    def _both_streams(self, device: int) -> tuple[int, int]:
        own, cupys = self.stream(device), cupy_arrays.CUPY.stream(device)
        if runtime().capturing(own) and not runtime().capturing(cupys):
            raise RuntimeError(_DIFFERENT_CAPTURES.format("PyTorch", "CuPy"))
        return own, cupys

    def written(self, out: Any) -> None:
        torch.autograd.graph.increment_version(out)

    def ready(self, tensor: Any) -> Any:
        """`tensor`; or a copy, if its conjugation or negation is still to be carried out."""
        check_plain(tensor)
        return tensor.resolve_conj().resolve_neg()

    def lend(self, tensor: Any, writing: bool = False) -> Loan:
        tensor = self.ready(tensor)
        address, layout, device = tensor.data_ptr(), self.layout(tensor), self.gpu_of(tensor)
        # An alias holds the storage, whatever is done to the tensor itself.
        if device is None:
            return Loan(host_view(address, layout, tensor.detach()))
        self.lead_cupy(device)
        return Loan(cupy_arrays.view_of(address, layout, device, tensor.detach()))

    def adopt(self, result: Any, model: Any) -> Any:
        result = np.asarray(result) if isinstance(result, np.generic) else result
        dtype = torch_dtype(result.dtype)
        raw = result if result.dtype.name in NUMBERS else result.view(f"i{result.itemsize}")
        tensor = torch.from_dlpack(Exported(raw)).view(dtype)
        return tensor if tensor.is_cuda else tensor.clone()  # borrowed memory cannot be resized

    def take_back(self, tensor: Any, view: Any, written: bool) -> None:
        if not isinstance(view, torch.Tensor) and (device := self.gpu_of(tensor)) is not None:
            self.follow_cupy(device)
        if written and (tensor.is_conj() or tensor.is_neg()):
            tensor.copy_(view if isinstance(view, torch.Tensor) else self.adopt(view, tensor))
        elif written:
            self.written(tensor)


TORCH = TorchTensors()
DESCRIBERS[torch.Tensor] = DESCRIBERS[torch.nn.Parameter] = state.describe
