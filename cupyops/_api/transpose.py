"""transpose, and NumPy's other names for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._cuda import memory
from .._cuda.runtime import gpu_array_type
from .._interop import labelled, lazy, route, tensors
from .._interop.tensors import is_instance, is_tensor
from .._plan.layout import Shape
from .._rules import shapes
from .._run import host, streamed
from .._run.transpose import transpose as gpu_transpose


def chosen_axes(axes: Any, perm: Any) -> Any:
    if axes is not None and perm is not None:
        raise TypeError("give axes or perm, not both: they are two names for one argument")
    return perm if axes is None else axes


def _view(a: Any, axes: Shape | None) -> Any:
    if is_tensor(a) and not hasattr(a, "transpose"):
        return tensors.run(lambda arrays, out: _view(arrays[0], axes), (a,), None)
    if not hasattr(a, "transpose"):
        a = np.asanyarray(a)
    order = shapes.permutation(axes, tuple(a.shape))
    return a.permute(order) if is_instance(a, "torch", "Tensor") else a.transpose(order)


def transpose(
    a: Any,
    axes: Sequence[int] | None = None,
    *,
    perm: Sequence[int] | None = None,
    out: Any = None,
    dtype: DTypeLike | None = None,
    copy: bool = True,
    device: str | None = None,
) -> Any:
    """Permute the axes of `a` into a new C-contiguous array.

    Args:
        a: An array of any rank, strides and dtype.
        axes: Axis ``i`` of the result is axis ``axes[i]`` of `a`. None reverses the axes.
        perm: ONNX's name for `axes`.
        out: Where to write. It has the result's shape and dtype, and may be strided or overlap `a`.
        dtype: Convert in the same pass, as ``astype`` would.
        copy: If False, return NumPy's view, and move nothing.
        device: ``"cuda"`` or ``"cuda:N"`` streams a host array through that GPU.

    Returns:
        `out`, or a new array of `a`'s kind, where `a` is.

    Example:
        >>> image = np.zeros((480, 640, 3), np.uint8)
        >>> cupyops.transpose(image, (2, 0, 1), dtype=np.float32).shape
        (3, 480, 640)
    """
    if perm is not None:
        axes = chosen_axes(axes, perm)
    # Plain CuPy arrays need no routing, and have microseconds to spare.
    plain = gpu_array_type()
    if type(a) is plain and copy and device is None and (out is None or type(out) is plain):
        return gpu_transpose(a, None if axes is None else shapes.as_indices(axes), out, dtype)

    wrapper = route.wrapper_of((a, out), "__array_function__")
    if wrapper and out is not None:
        raise TypeError(f"out does not apply to {wrapper} arrays")
    if wrapper == "xarray":
        return labelled.transpose(transpose, a, axes, dtype=dtype, copy=copy, device=device)
    if wrapper == "foreign":
        if dtype is not None or device is not None:
            raise TypeError(
                "`a` overrides __array_function__, which cannot honour dtype= or device="
            )
        return np.transpose(a, axes)
    order = None if axes is None else shapes.as_indices(axes)
    if not copy:
        converts = dtype is not None and not (hasattr(a, "dtype") and a.dtype == np.dtype(dtype))
        if out is not None or converts:
            raise ValueError("copy=False returns a view, which can neither fill out nor convert")
        return _view(a, order)
    if wrapper == "dask":
        return lazy.transpose(transpose, a, order, dtype, device)
    operation = route.Operation(
        lambda x, out: host.transpose(np.asanyarray(x), order, out, dtype),
        lambda x, out: gpu_transpose(memory.on_gpu(x), order, out, dtype),
        lambda x, out, index: streamed.transpose(np.asarray(x), order, out, dtype, index),
    )
    return route.run(operation, (a,), out, device)


def permute_dims(a: Any, /, axes: Sequence[int] | None = None, *, copy: bool = True) -> Any:
    """The array API's name for :func:`transpose`."""
    return transpose(a, axes, copy=copy)


def last_two_swapped(rank: int) -> Shape:
    if rank < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {rank}")
    return (*range(rank - 2), rank - 1, rank - 2)


def matrix_transpose(x: Any, /, *, copy: bool = True) -> Any:
    """Swap the last two axes, into a new C-contiguous array unless `copy` is False."""
    if route.wrapper_of((x,), "__array_function__") == "foreign":
        return np.matrix_transpose(x)
    return transpose(x, last_two_swapped(np.ndim(x)), copy=copy)
