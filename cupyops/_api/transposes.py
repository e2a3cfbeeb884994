"""transpose, and NumPy's other names for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._backends.loans import view_through
from .._backends.operations import TRANSPOSE
from .._backends.registry import Wrapper, as_dtype, is_torch, producer_of, wrapper_of
from .._backends.stand_ins import StandIn
from .._backends.wrappers import containers, labelled, lazy
from .._backends.wrappers.containers import is_pandas, is_sparse
from .._core.dtypes import DType
from .._core.layout import Shape
from .._core.rules import shapes
from .arguments import required
from .axpby import axpby
from .dispatch import Route, run


def _on_wrapper(
    options: tuple[Any, ...],
    operands: Sequence[Any],
    wrapper: Wrapper,
    device: Any,
    copy: bool = True,
) -> Any:
    (out, a), (axes, dtype) = operands, options
    if wrapper == "container" and out is not None and not (is_sparse(a) or is_pandas(out)):
        return transpose(np.asarray(a), axes, out=out, dtype=dtype, copy=copy, device=device)
    if out is not None:
        raise TypeError(f"out does not apply to {wrapper} arrays")
    if wrapper == "xarray":
        return labelled.transpose(transpose, a, axes, dtype=dtype, copy=copy, device=device)
    if wrapper != "foreign" and not copy:
        return _view(a, axes, dtype)
    if wrapper == "dask":
        return lazy.transpose(transpose, a, axes, dtype, device)
    if wrapper == "container":
        return containers.transpose(transpose, a, axes, dtype, device)
    if dtype is not None or device is not None:
        raise TypeError("`a` overrides __array_function__, which cannot honour dtype= or device=")
    return np.transpose(a, axes)


_TRANSPOSE = Route(TRANSPOSE, _on_wrapper)


def _view(a: Any, axes: Shape | None, dtype: DType | None, out: Any = None) -> Any:
    converts = dtype is not None and not (hasattr(a, "dtype") and as_dtype(a.dtype) == dtype)
    if out is not None or converts:
        raise ValueError("copy=False returns a view, which can neither fill out nor convert")
    if is_torch(a):
        return a.permute(shapes.permutation(axes, tuple(a.shape)))
    if is_pandas(a) or is_sparse(a):
        return containers.view(a, axes)
    if producer_of(a) and not hasattr(a, "transpose"):
        return view_through(lambda array: _view(array, axes, None), a)
    if not hasattr(a, "shape") or not (hasattr(a, "transpose") or type(a) is StandIn):
        a = np.asanyarray(a)
    order = shapes.permutation(axes, tuple(a.shape))
    return a if type(a) is StandIn else a.transpose(order)


def transpose(
    a: Any,
    axes: Sequence[int] | None = None,
    *,
    perm: Sequence[int] | None = None,
    out: Any = None,
    dtype: DTypeLike | None = None,
    copy: bool = True,
    device: str | None = None,
    alpha: Any = None,
    add: Any = None,
    beta: Any = None,
    conj: bool = False,
) -> Any:
    """Permute the axes of `a` into a new C-contiguous array.

    With arithmetic, the result is NumPy's ``alpha * t + beta * add`` in one pass, where ``t`` is
    the permuted array. Whatever is None is left out.

    Args:
        a: An array of any rank, strides and dtype.
        axes: Axis ``i`` of the result is axis ``axes[i]`` of `a`. None reverses the axes.
        perm: ONNX's name for `axes`.
        out: Where to write. It has the result's shape and dtype, and may be strided or overlap `a`.
            With ``out=a`` or ``out=a.reshape(...)`` it works in place, in a small workspace.
        dtype: Convert in the same pass, last of all, as ``astype`` would.
        copy: If False, return NumPy's view, and move nothing.
        device: ``"cuda"`` or ``"cuda:N"`` streams a host array through that GPU.
        alpha: A factor: a scalar, or an array that broadcasts to the result's shape.
        add: A term of the same kind. It may be `out` or `a`.
        beta: A scalar factor for `add`. If it is 0, `add` is not read.
        conj: Whether to conjugate ``t``.

    Returns:
        `out`, or a new array of `a`'s kind, where `a` is.

    Example:
        >>> image = np.zeros((480, 640, 3), np.uint8)
        >>> cupyops.transpose(image, (2, 0, 1), dtype=np.float32).shape
        (3, 480, 640)
        >>> m = np.array([[1, 2], [3, 4]])
        >>> cupyops.transpose(m, add=m)
        array([[2, 5],
               [5, 8]])
    """
    has_arithmetic = conj or alpha is not None or add is not None or beta is not None
    if perm is not None:
        if axes is not None:
            raise TypeError("give axes or perm, not both: they are two names for one argument")
        axes = perm
    if axes is not None:
        try:
            axes = shapes.as_indices(axes)
        except TypeError:
            # Only a container can have names for its axes.
            wrapper = wrapper_of((a,), "__array_function__")
            if wrapper == "foreign" and not has_arithmetic:
                return _on_wrapper((axes, dtype), (out, a), wrapper, device)
            if wrapper != "xarray":
                raise
            axes = labelled.numbered(a, axes)
    options = axes, None if dtype is None else as_dtype(dtype)
    if has_arithmetic:
        if not copy:
            raise ValueError(
                "copy=False returns a view, which cannot take alpha, add, beta or conj"
            )
        return axpby(*options, conj, (out, required(a), alpha, add, beta), device)
    if copy:
        return run(_TRANSPOSE, options, (out, required(a) if a is None else a), device)
    if wrapper := wrapper_of((a, out), "__array_function__"):
        return _on_wrapper(options, (out, a), wrapper, device, copy=False)
    return _view(a, *options, out)


def permute_dims(a: Any, /, axes: Sequence[int] | None = None, *, copy: bool = True) -> Any:
    """The array API's name for :func:`transpose`."""
    return transpose(a, axes, copy=copy)


def _last_two_swapped(rank: int) -> Shape:
    if rank < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {rank}")
    return (*range(rank - 2), rank - 1, rank - 2)


def matrix_transpose(x: Any, /, *, copy: bool = True) -> Any:
    """Swap the last two axes, into a new C-contiguous array unless `copy` is False."""
    if wrapper_of((x,), "__array_function__") == "foreign":
        return np.matrix_transpose(x)
    x = np.asarray(x) if is_pandas(x) else x  # as NumPy's does
    return transpose(x, _last_two_swapped(x.ndim if hasattr(x, "ndim") else np.ndim(x)), copy=copy)
