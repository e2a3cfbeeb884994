"""dask arrays: the same function on each chunk, when the graph runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._core.dtypes import DType, native_kind_of
from .._core.layout import Shape
from .._exec.runtime import gpu_array_type
from .._rules import shapes
from .._rules.elementwise import PowerOptions, number_for


def _blockwise(function: partial[Any], order: Shape, dtype: DType, *operands: Any) -> Any:
    import dask.array as da
    from dask.array.utils import meta_from_array

    rank, metas = len(order), []
    arguments: list[Any] = []
    for x in operands:
        if np.isscalar(x):
            arguments += [x, None]
        else:
            array = x if isinstance(x, da.Array) else da.from_array(x, asarray=False)
            arguments += [array, tuple(range(rank - array.ndim, rank))]
            metas.append(meta_from_array(array))
    # Giving the meta spares dask a trial call, which would compile a kernel.
    meta = max(metas, key=lambda m: (isinstance(m, gpu_array_type()), type(m) is not np.ndarray))
    meta = meta_from_array(meta, rank, dtype)
    return da.blockwise(function, order, *arguments, meta=meta, token=function.func.__name__)


def power(function: partial[Any], base: Any, exponent: Any, options: PowerOptions) -> Any:
    """`function` has the options bound."""
    base, exponent = (np.asarray(x) if isinstance(x, list | tuple) else x for x in (base, exponent))
    number = number_for(native_kind_of(base), native_kind_of(exponent), None, options)
    rank = max(getattr(x, "ndim", 0) for x in (base, exponent))
    return _blockwise(function, tuple(range(rank)), number, base, exponent)


def transpose(
    function: Callable[..., Any], a: Any, axes: Shape | None, dtype: Any, device: Any
) -> Any:
    order = shapes.permutation(axes, a.shape)
    on_chunk = partial(function, axes=order, dtype=dtype, device=device)
    return _blockwise(on_chunk, order, a.dtype if dtype is None else dtype, a)
