"""Finds the adapter for an object."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from .._core.dtypes import PYTHON_SCALARS, DType, kind_of
from .._runtime.backend import Backend, Place, Vetted
from .._runtime.driver import gpu_array_type, runtime
from .base import Producer, common_device, is_instance
from .cupy.arrays import CUPY
from .dlpack.jax_arrays import JAX
from .dlpack.producers import DlpackProducer, InterfaceProducer
from .wrappers.containers import is_pandas, is_sparse

Wrapper: TypeAlias = Literal["xarray", "dask", "container", "foreign"]

_DLPACK, _INTERFACE = DlpackProducer(), InterfaceProducer()


def torch_adapter() -> Any:
    from .tensors.adapter import TORCH

    return TORCH


def is_torch(x: Any) -> bool:
    return is_instance(x, "torch", "Tensor")


def is_jax(x: Any) -> bool:
    """True of a tracer too."""
    return is_instance(x, "jax", "Array")


def is_scalar(x: Any) -> bool:
    return type(x) in PYTHON_SCALARS or isinstance(x, np.generic)


def backend_of(x: Any) -> Backend | None:
    """The adapter of an array that kernels can use as it is."""
    if isinstance(x, gpu_array_type()):
        return CUPY
    return torch_adapter() if is_torch(x) and torch_adapter().gpu_of(x) is not None else None


def producer_of(x: Any) -> Producer | None:
    """The adapter of an array that is neither NumPy's nor CuPy's."""
    if x is None or is_scalar(x) or isinstance(x, (np.ndarray, gpu_array_type())):
        return None  # from NumPy 2.6, its scalars too have __dlpack__
    if is_torch(x):
        return torch_adapter()
    if hasattr(x, "__dlpack__") or is_jax(x):
        return JAX if is_jax(x) else _DLPACK
    return _INTERFACE if hasattr(x, "__cuda_array_interface__") else None


def as_dtype(dtype: Any) -> DType:
    if is_instance(dtype, "torch", "dtype"):
        from .tensors.adapter import numpy_dtype

        return numpy_dtype(dtype)
    return np.dtype(dtype)


def described(x: Any) -> Any:
    """An operand as a Spec has it."""
    backend = backend_of(x)
    return backend.layout(x) if backend else None if x is None else kind_of(x)


def vet(options: tuple[Any, ...], operands: Sequence[Any]) -> Vetted:
    """For scalars, None, and arrays that have a backend and that nothing is watching."""
    backends, plain = [*map(backend_of, operands)], gpu_array_type()
    device = common_device({own.gpu_of(x) or 0 for own, x in zip(backends, operands) if own})
    # Beside CuPy's arrays PyTorch is the backend, and the two streams wait on each other.
    backend = next((own for own in backends if own and own is not CUPY), CUPY)
    place = Place(device, backend, backend.stream_finder(device), guard=backend.guard(operands))
    if backend is not CUPY and CUPY in backends:
        place.find_stream = partial(torch_adapter().follow_cupy, device)
        place.finish = torch_adapter().lead_cupy
    if runtime().device_count > 1:
        place.current_device = runtime().current_device
    subclasses = (type(x) for x in operands if isinstance(x, plain) and type(x) is not plain)
    place.subclass = next(subclasses, None)
    values = [own.address(x) if own else x for own, x in zip(backends, operands)]
    return Vetted(place, tuple(map(described, operands)), values)


def _overrides(x: Any, protocol: str) -> bool:
    if getattr(type(x), "_leads_to_cupyops", False):
        return False
    known = (getattr(base, protocol, None) for base in (np.ndarray, gpu_array_type()))
    own = getattr(type(x), protocol, NotImplemented)
    return own is not NotImplemented and (own is None or own not in known)


def wrapper_of(operands: Sequence[Any], protocol: str) -> Wrapper | None:
    """The kind of object, if any, that has to see the call before any array does."""
    plain = type(None), np.ndarray, gpu_array_type(), *PYTHON_SCALARS
    operands = [x for x in operands if not (type(x) in plain or is_torch(x) or is_scalar(x))]
    if not operands:
        return None
    others = [x for x in operands if _overrides(x, protocol)]
    labelled = tuple(
        getattr(sys.modules.get("xarray"), name, ())
        for name in ("DataArray", "Dataset", "Variable")
    )
    if any(isinstance(x, labelled) for x in operands):
        return "xarray"
    if not others:
        return "container" if any(is_pandas(x) or is_sparse(x) for x in operands) else None
    return "dask" if all(is_instance(x, "dask.array", "Array") for x in others) else "foreign"
