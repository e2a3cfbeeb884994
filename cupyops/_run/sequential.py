"""Powers applied in turn: the work behind reduce, accumulate and at, on either side of the bus."""

from math import prod
from typing import Any

import numpy as np

from .._cuda import memory
from .._cuda.runtime import Array, gpu_array_type, launcher
from .._plan.layout import DType, Shape, contiguous
from .._plan.power import plan_chains
from .._rules import dtypes
from .._rules.power import Options
from . import host, transpose
from .indexing import byte_offsets
from .power import negative_search


def _on_gpu(array: Any) -> bool:
    return isinstance(array, gpu_array_type())


def empty_beside(array: Any, shape: Shape, dtype: DType) -> Any:
    return memory.empty(contiguous(shape, dtype)) if _on_gpu(array) else np.empty(shape, dtype)


def copyto(out: Any, source: Any, mask: Any = True) -> None:
    if _on_gpu(out):
        transpose.copyto(out, memory.on_gpu(source), None if mask is True else memory.on_gpu(mask))
    else:
        np.copyto(out, source, "unsafe", mask)


def _refuse_negative(exponents: Array) -> None:
    if exponents.dtype.kind == "i" and exponents.size:
        layout, device = memory.layout_of(exponents), exponents.data.device_id
        negative_search(layout, None, exponents.dtype, None, device)(exponents, None)


def running_powers(rows: Any, number: DType, initial: Any = None, mask: Any = True) -> Any:
    """A new array in which each row is the row above to the power of the next of `rows`."""
    extra = initial is not None
    work = empty_beside(rows, (len(rows) + extra, *rows.shape[1:]), number)
    if extra:
        copyto(work[:1], dtypes.as_number(initial, number))
    if mask is not True:
        copyto(work[1:], np.ones((), number))  # an exponent of 1 skips a step
    copyto(work[int(extra) :], rows, mask)
    if not _on_gpu(work):
        # Not reduce: NumPy's float power.reduce gives wrong values on AVX-512.
        return np.power.accumulate(work, 0, number)
    if work.size:
        _refuse_negative(work[1:])
        chains = contiguous((len(work), prod(work.shape[1:])), number)
        launcher(plan_chains(chains), work.data.device_id)(work)
    return work


def gpu_at(array: Array, indices: tuple[Any, ...], exponent: Any) -> None:
    """`exponent` is a CuPy or a NumPy array."""
    layout = memory.layout_of(array)
    if not layout.aligned:
        aligned = transpose.duplicate(array)
        gpu_at(aligned, indices, exponent)
        transpose.assign(array, aligned)
        return
    number = dtypes.loop_dtype(array.dtype, exponent.dtype, array.dtype, None, "unsafe")
    offsets = byte_offsets(layout, indices)
    if _on_gpu(exponent):
        offsets = memory.on_gpu(offsets)
    else:
        exponent = dtypes.as_number(exponent, number)
    exponents = empty_beside(offsets, offsets.shape, number)
    copyto(exponents, exponent)
    if offsets.size:
        order = offsets.ravel().argsort(kind="stable")
        offsets, exponents = (memory.on_gpu(x.ravel()[order]) for x in (offsets, exponents))
        _refuse_negative(exponents)
        launch = plan_chains(contiguous((1, offsets.size), number), array.dtype)
        launcher(launch, array.data.device_id)(array, offsets, exponents)


def host_at(array: np.ndarray, indices: Any, exponent: Any) -> None:
    host.out_layout(array)
    selected = np.array(array[indices])
    # NumPy would stop at a negative exponent with the earlier ones applied.
    host.resolve_power(selected, exponent, selected, True, Options(casting="unsafe"))
    np.power.at(array, indices, exponent)
