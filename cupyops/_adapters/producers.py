"""Any other library's arrays, through DLPack or the CUDA array interface."""

import re
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._core.layout import Layout
from .._core.views import host_view
from .._exec.runtime import runtime
from . import capsules
from .base import Borrowed, Lender
from .cupy_arrays import CUPY, view_of

_LEGACY_STREAM = 1  # both protocols' number for the stream that CUDA calls 0


class DlpackProducers(Lender):
    def gpu_of(self, array: Any) -> int | None:
        return capsules.gpu_of(array)

    def lend(self, array: Any, writing: bool = False) -> Borrowed:
        device = self.gpu_of(array)
        stream = None if device is None else CUPY.stream(device) or _LEGACY_STREAM
        opened = capsules.open_capsule(array, stream)
        refusal = "it is read-only" if opened.read_only else ""
        # A producer from before DLPack 1 does not say that it copies, but no two copies coincide.
        if opened.copied or (
            writing
            and opened.layout.size
            and capsules.open_capsule(array, stream).address != opened.address
        ):
            refusal = f"{type(array).__name__} hands over a copy, so the result would be lost"
        if device is not None:
            return Borrowed(view_of(opened.address, opened.layout, device, opened.capsule), refusal)
        view = host_view(opened.address, opened.layout, opened.capsule)
        view.flags.writeable = not opened.read_only
        return Borrowed(view, refusal)

    def adopt(self, result: Any, model: Any) -> Any:
        if hasattr(model, "__array_namespace__"):
            home = model.__array_namespace__()
        elif hasattr(model, "from_dlpack"):
            home = type(model)
        else:
            home = sys.modules[type(model).__module__.partition(".")[0]]
        if not hasattr(home, "from_dlpack"):
            return result
        array = np.asarray(result) if isinstance(result, np.generic) else result
        return home.from_dlpack(capsules.Exported(array))


class JaxArrays(DlpackProducers):
    """JAX packs elements of under a byte, which NumPy does not, so JAX unpacks them for us."""

    def lend(self, array: Any, writing: bool = False) -> Borrowed:
        if writing:
            raise TypeError("a JAX array is immutable, so it cannot be written to")
        if bits := _packed_bits(array.dtype):
            codes = sys.modules["jax"].lax.bitcast_convert_type(array, f"uint{bits}")
            return Borrowed(super().lend(codes.astype(np.uint8)).array.view(array.dtype))
        return Borrowed(super().lend(array).array, "it is immutable")

    def adopt(self, result: Any, model: Any) -> Any:
        if bits := _packed_bits(result.dtype):
            codes = super().adopt(result.view(np.uint8), model).astype(f"uint{bits}")
            return sys.modules["jax"].lax.bitcast_convert_type(codes, result.dtype)
        return super().adopt(result, model)


def _packed_bits(dtype: Any) -> int | None:
    match = re.fullmatch(r"u?int([24])|float(4)_.*", dtype.name)
    return int(match[1] or match[2]) if match else None


class InterfaceProducers(Lender):
    """Those with only ``__cuda_array_interface__``, which has no way to make a new array."""

    def gpu_of(self, array: Any) -> int:
        address, _ = array.__cuda_array_interface__["data"]
        return runtime().device_of(address) if address else runtime().current_device()

    def lend(self, array: Any, writing: bool = False) -> Borrowed:
        interface, device = dict(array.__cuda_array_interface__), self.gpu_of(array)
        if interface.pop("mask", None) is not None:
            raise TypeError("a __cuda_array_interface__ with a mask is not supported")
        if stream := interface.pop("stream", None):
            own = CUPY.stream(device)
            runtime().order(0 if stream == _LEGACY_STREAM else stream, own)
        # NumPy's own interface is the same but for the memory, which it does not read here.
        address, read_only = interface["data"]
        interface |= {"data": (address or 1, False), "version": 3}
        parsed = np.asarray(SimpleNamespace(__array_interface__=interface))
        layout = Layout(parsed.shape, parsed.strides, parsed.dtype)
        refusal = "it is read-only" if read_only else ""
        return Borrowed(view_of(address, layout, device, array), refusal)

    def adopt(self, result: Any, model: Any) -> Any:
        return result
