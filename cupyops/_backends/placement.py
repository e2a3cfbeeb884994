"""Runs an operation where its arrays are: on their GPU, on the host, or streamed."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._runtime import calls
from .._runtime.driver import runtime
from .._schedule.plan import RESULT
from .base import common_device
from .cupy import arrays as cupy_arrays
from .loans import with_borrowed
from .operations import Operation
from .registry import backend_of, is_scalar, vet


def run(
    operation: Operation, options: tuple[Any, ...], operands: Sequence[Any], device: Any = None
) -> Any:
    """The operands are any libraries' arrays, or what NumPy can make one of."""
    return with_borrowed(partial(_run_on_arrays, operation, options, device), operands)


def parse_device(device: Any) -> tuple[bool, int | None]:
    """Whether a `device` argument asks for a GPU, and which, if it says."""
    if device is None or str(device) == "cpu":
        return False, None
    match = re.fullmatch(r"cuda(?::(\d+))?", str(device))
    if not match:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return True, int(match[1]) if match[1] else None


def _requested_gpu(device: Any) -> int | None:
    wants_gpu, index = parse_device(device)
    if index is not None and index >= runtime().device_count:
        raise ValueError(f"there is no {device}: the count of GPUs is {runtime().device_count}")
    return runtime().current_device() if wants_gpu and index is None else index


def check_device(device: Any, index: int) -> None:
    """Refuse a `device` argument that contradicts operands on the GPU `index`."""
    if device is not None and str(device) != "cuda" and _requested_gpu(device) != index:
        raise ValueError(f"device={device!r}, but the operands are on cuda:{index}")


def _run_on_arrays(
    operation: Operation, options: tuple[Any, ...], device: Any, operands: Sequence[Any]
) -> Any:
    backends = list(map(backend_of, operands))
    if not any(backends):
        index = _requested_gpu(device)
        if index is None or operation.streamed is None:
            assert operation.on_host
            return operation.on_host(options, operands)
        for x in operands:
            cupy_arrays.check_unmasked(x)
        return operation.streamed(options, operands, index)

    index = common_device(
        {backend.gpu_of(x) or 0 for backend, x in zip(backends, operands) if backend}
    )
    check_device(device, index)
    out, arrays = operands[RESULT], list(operands)
    if out is not None and not backends[RESULT]:
        cupy_arrays.refuse_host_out(out)
    for slot, (backend, x) in enumerate(zip(backends, operands)):
        by_value = slot in operation.scalar_slots
        if not (backend or x is None or (by_value and is_scalar(x))):
            arrays[slot] = _from_host(np.asanyarray(x), by_value, backends, index)
    return calls.run(operation.prepare, options, arrays, vet)


def _from_host(array: np.ndarray, by_value: bool, backends: Sequence[Any], device: int) -> Any:
    if by_value and cupy_arrays.is_one_value(array):
        return array[()]
    for backend in filter(None, backends):
        cupy_arrays.check_uploadable(backend.stream(device))
    with runtime().on_device(device):
        return cupy_arrays.upload(array)
