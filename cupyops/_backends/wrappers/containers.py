"""pandas' and SciPy's containers, which np.transpose keeps by calling their own method."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.dtypes import DType
from ..._core.layout import Shape
from ..._core.rules import shapes
from ..base import is_instance


def is_sparse(x: Any) -> bool:
    return any(is_instance(x, "scipy.sparse", name) for name in ("sparray", "spmatrix"))


def is_pandas(x: Any) -> bool:
    kinds = ("DataFrame", "Series", "Index")
    extension = is_instance(x, "pandas.api.extensions", "ExtensionArray")
    return extension or any(is_instance(x, "pandas", name) for name in kinds)


def view(a: Any, axes: Shape | None) -> Any:
    order = shapes.permutation(axes, a.shape)
    if order == tuple(range(a.ndim)):
        return a
    return a.transpose() if a.ndim == 2 else a.transpose(order)


def transpose(
    function: Callable[..., Any], a: Any, axes: Shape | None, dtype: DType | None, device: Any
) -> Any:
    """`function` moves the values where they are one NumPy array; otherwise the container does."""
    moved = view(a, axes)
    is_frame = is_instance(a, "pandas", "DataFrame")
    in_numpy = all(isinstance(held, np.dtype) for held in (a.dtypes if is_frame else [a.dtype]))
    if in_numpy and (is_frame or is_instance(a, "pandas", "Series")):
        values = function(a.to_numpy(), axes, dtype=dtype, device=device)
        labels = {"columns": moved.columns} if is_frame else {"name": a.name}
        built = type(moved)(values, moved.index, dtype=values.dtype, copy=False, **labels)
        return built.__finalize__(a)
    if device is not None and str(device) != "cpu":
        raise TypeError(f"this {type(a).__name__} is not one dense array, so it cannot be streamed")
    return (moved if dtype is None else moved.astype(dtype)).copy()
