"""DLPack capsules, read and relabelled directly.

Neither NumPy nor CuPy imports every dtype that DLPack carries (float8, for one), and CuPy forgets
that a tensor is read-only. The structures are those of dlpack.h, version 1.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from ..._core.dtypes import DType
from ..._core.layout import Layout, contiguous

_CUDA_DEVICE_TYPES = (2, 13)  # kDLCUDA, kDLCUDAManaged
_HOST_DEVICE_TYPES = (1, 3)  # kDLCPU, kDLCUDAHost
_READ_ONLY, _COPIED = 1, 2  # flags
_PLAIN_CODES = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_NAMED_CODES = {4: "bfloat16"} | {7 + i: f"float8_{name}" for i, name in enumerate(_FLOAT8)}
_CODE_OF_NAME = {name: code for code, name in _NAMED_CODES.items()}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: Any) -> tuple[_Tensor, int]:
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(pointer), 0
    versioned = _Versioned.from_address(pointer)
    return versioned.tensor, versioned.flags


def _dtype(tensor: _Tensor) -> DType:
    import ml_dtypes

    if tensor.lanes == 1 and tensor.code in _NAMED_CODES:
        return np.dtype(getattr(ml_dtypes, _NAMED_CODES[tensor.code]))
    if (
        tensor.lanes == 1
        and tensor.code in _PLAIN_CODES
        and tensor.bits >= (64 if tensor.code == 5 else 8)
    ):
        return np.dtype(f"{_PLAIN_CODES[tensor.code]}{tensor.bits // 8}")
    raise TypeError(f"unsupported DLPack dtype: code {tensor.code}, {tensor.bits} bits")


def gpu_of(tensor: Any) -> int | None:
    """The index of the GPU that `tensor` is on; None for the host."""
    device_type, index = tensor.__dlpack_device__()
    if device_type not in _CUDA_DEVICE_TYPES + _HOST_DEVICE_TYPES:
        raise TypeError(f"only CUDA and CPU tensors are supported, not DLPack device {device_type}")
    return int(index) if device_type in _CUDA_DEVICE_TYPES else None


def address_of(source: Any) -> int:
    """Of a producer whose memory something else keeps alive."""
    capsule = source.__dlpack__()
    tensor, _ = _contents(capsule)
    return int((tensor.data or 0) + tensor.byte_offset)


class Opened(NamedTuple):
    capsule: Any  # keeps the memory alive
    address: int
    layout: Layout
    read_only: bool
    copied: bool


def open_capsule(source: Any, stream: int | None) -> Opened:
    """`stream` is the one that the producer should make wait for its work."""
    try:
        capsule = source.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # the standard's way to meet a producer from before version 1
        capsule = source.__dlpack__(stream=stream)
    # The capsule is never marked as used, so it releases the tensor when it is collected.
    tensor, flags = _contents(capsule)
    layout = contiguous(tuple(tensor.shape[: tensor.ndim]), _dtype(tensor))
    if tensor.strides:
        # CuPy divides negative strides as unsigned numbers; wrapping the product undoes that.
        steps = tensor.strides[: tensor.ndim]
        strides = tuple(ctypes.c_int64(step * layout.dtype.itemsize).value for step in steps)
        layout = Layout(layout.shape, strides, layout.dtype)
    address = (tensor.data or 0) + tensor.byte_offset
    return Opened(capsule, address, layout, bool(flags & _READ_ONLY), bool(flags & _COPIED))


class Exported:
    """A NumPy or CuPy array as a DLPack producer, whatever its dtype."""

    def __init__(self, array: Any) -> None:
        self._code = _CODE_OF_NAME.get(array.dtype.name)
        self._array = array.view(f"u{array.itemsize}") if self._code else array

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        if self._code:
            _contents(capsule)[0].code = self._code
        return capsule
