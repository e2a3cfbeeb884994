"""dask arrays: the same function on each chunk, when the graph runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._cuda.runtime import gpu_array_type
from .._plan.layout import DType, Shape
from .._rules import dtypes, shapes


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
    meta = next((meta for meta in metas if isinstance(meta, gpu_array_type())), metas[0])
    meta = meta_from_array(meta, rank, dtype)
    return da.blockwise(function, order, *arguments, meta=meta, token=function.func.__name__)


def power(function: Callable[..., Any], base: Any, exponent: Any, options: dict[str, Any]) -> Any:
    base, exponent = (np.asarray(x) if isinstance(x, list | tuple) else x for x in (base, exponent))
    kinds = dtypes.kind_of(base), dtypes.kind_of(exponent)
    number = dtypes.loop_dtype(*kinds, None, options["dtype"], options["casting"])
    dtypes.check_rounding(options["rounding"], number)
    rank = max(getattr(x, "ndim", 0) for x in (base, exponent))
    return _blockwise(partial(function, **options), tuple(range(rank)), number, base, exponent)


def transpose(
    function: Callable[..., Any], a: Any, axes: Shape | None, dtype: Any, device: Any
) -> Any:
    order = shapes.permutation(axes, a.shape)
    on_chunk = partial(function, axes=order, dtype=dtype, device=device)
    return _blockwise(on_chunk, order, a.dtype if dtype is None else np.dtype(dtype), a)
