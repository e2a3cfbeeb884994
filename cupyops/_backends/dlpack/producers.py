"""Any other library's arrays, through DLPack or the CUDA array interface."""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._core.layout import Layout
from ..._core.views import host_view
from ..._runtime.driver import runtime
from ..base import Loan, Producer
from ..cupy.arrays import CUPY, view_of
from . import capsules

_LEGACY_STREAM = 1  # both protocols' number for the stream that CUDA calls 0


class DlpackProducer(Producer):
    returns_at_once = False  # whether a call waits for the GPU, to give its arrays back

    def gpu_of(self, array: Any) -> int | None:
        return capsules.gpu_of(array)

    def lend(self, array: Any, writing: bool = False) -> Loan:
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
            place = opened.address, opened.layout, device
            return Loan(view_of(*place, opened.capsule, self.returns_at_once), refusal)
        view = host_view(opened.address, opened.layout, opened.capsule)
        view.flags.writeable = not opened.read_only
        return Loan(view, refusal)

    def adopt(self, result: Any, model: Any) -> Any:
        if hasattr(model, "__array_namespace__"):
            backend = model.__array_namespace__()
        elif hasattr(model, "from_dlpack"):
            backend = type(model)
        else:
            backend = sys.modules[type(model).__module__.partition(".")[0]]
        if not hasattr(backend, "from_dlpack"):
            return result
        array = np.asarray(result) if isinstance(result, np.generic) else result
        return backend.from_dlpack(capsules.Exported(array))


class InterfaceProducer(Producer):
    """Those with only ``__cuda_array_interface__``, which has no way to make a new array."""

    def gpu_of(self, array: Any) -> int:
        address, _ = array.__cuda_array_interface__["data"]
        return runtime().device_of(address) if address else runtime().current_device()

    def lend(self, array: Any, writing: bool = False) -> Loan:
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
        return Loan(view_of(address, layout, device, array), refusal)

    def adopt(self, result: Any, model: Any) -> Any:
        return result
