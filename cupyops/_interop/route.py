"""Decides where a call runs, from the types of its operands."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .._cuda import memory
from .._cuda.runtime import gpu_array_type, runtime
from . import tensors
from .tensors import is_instance


class Operation(NamedTuple):
    """Each function takes the operands, then `out`; `streamed` also takes a GPU's index."""

    host: Callable[..., Any]
    gpu: Callable[..., Any]
    streamed: Callable[..., Any] | None = None


def _overrides(x: Any, protocol: str) -> bool:
    if is_instance(x, "cupyops._api.ndarray", "ndarray"):
        return False
    known = (getattr(base, protocol, None) for base in (np.ndarray, gpu_array_type()))
    own = getattr(type(x), protocol, NotImplemented)
    return own is not NotImplemented and (own is None or own not in known)


def wrapper_of(
    operands: Sequence[Any], protocol: str
) -> Literal["xarray", "dask", "foreign"] | None:
    """The kind of object, if any, that has to see the call before any array does."""
    if any(
        is_instance(x, "xarray", name)
        for x in operands
        for name in ("DataArray", "Dataset", "Variable")
    ):
        return "xarray"
    lazy = [is_instance(x, "dask.array", "Array") for x in operands]
    if any(_overrides(x, protocol) for x, is_lazy in zip(operands, lazy) if not is_lazy):
        return "foreign"
    return "dask" if any(lazy) else None


def has_only_cuda_interface(x: Any) -> bool:
    """As Numba's arrays do. NumPy would quietly copy one to the host."""
    return not hasattr(x, "__dlpack__") and hasattr(x, "__cuda_array_interface__")


def requested_gpu(device: Any) -> int | None:
    """The index that a `device` argument names; None for the host, or for no argument."""
    if device is None or str(device) == "cpu":
        return None
    match = re.fullmatch(r"cuda(?::(\d+))?", str(device))
    if not match:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    index = int(match[1]) if match[1] else runtime().current_device()
    if index >= runtime().device_count:
        raise ValueError(f"there is no {device}: the count of GPUs is {runtime().device_count}")
    return index


def _run_on_gpu(
    operation: Operation, operands: Sequence[Any], out: Any, device: Any, subok: bool
) -> Any:
    arrays = [x for x in (out, *operands) if isinstance(x, gpu_array_type())]
    index = memory.common_device({array.data.device_id for array in arrays})
    if device is not None and str(device) != "cuda" and requested_gpu(device) != index:
        raise ValueError(f"device={device!r}, but the operands are on cuda:{index}")
    if out is not None and out is not arrays[0]:
        raise TypeError(f"out must be on the GPU, as the operands are, not a {type(out).__name__}")
    with runtime().on_device(index):
        result = operation.gpu(*operands, out)
    if out is not None:
        return out
    subclasses = (type(x) for x in arrays if type(x) is not gpu_array_type() and subok)
    wanted = next(subclasses, gpu_array_type())
    return result if type(result) is wanted else result.view(type=wanted)


def run(
    operation: Operation,
    operands: Sequence[Any],
    out: Any = None,
    device: Any = None,
    subok: bool = True,
) -> Any:
    everything = (out, *operands)
    if any(map(tensors.is_tensor, everything)):
        return tensors.run(
            lambda arrays, target: run(operation, arrays, target, device, subok), operands, out
        )
    if any(map(has_only_cuda_interface, everything)):
        target, *views = (
            runtime().cupy.asarray(x) if has_only_cuda_interface(x) else x for x in everything
        )
        result = run(operation, views, target, device, subok)
        return result if out is None else out
    if any(isinstance(x, gpu_array_type()) for x in everything):
        return _run_on_gpu(operation, operands, out, device, subok)
    index = requested_gpu(device)
    if index is None or operation.streamed is None:
        return operation.host(*operands, out)
    for x in everything:
        memory.check_unmasked(x)
    return operation.streamed(*operands, out, index)
