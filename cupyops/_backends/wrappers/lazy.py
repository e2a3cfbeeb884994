"""dask arrays: the same function on each chunk, when the graph runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._core.dtypes import DType, native, native_kind_of
from ..._core.layout import Shape
from ..._core.rules import shapes
from ..._core.rules.axpby import NAMES, AxpbyOptions, check_fits, steps_for
from ..._core.rules.elementwise import PowerOptions, compute_dtype_for
from ..._runtime.driver import gpu_array_type


def _blockwise(function: partial[Any], order: Shape, dtype: DType, *operands: Any) -> Any:
    """The first operand's axes go into `order`. The others broadcast to the result."""
    import dask.array as da
    from dask.array.utils import meta_from_array

    rank, metas = len(order), []
    arguments: list[Any] = []
    for place, x in enumerate(operands):
        if x is None or np.isscalar(x):
            arguments += [x, None]
        else:
            array = x if isinstance(x, da.Array) else da.from_array(x, asarray=False)
            arguments += [array, (order if place else tuple(range(rank)))[rank - array.ndim :]]
            metas.append(meta_from_array(array))
    # Giving the meta spares dask a trial call, which would compile a kernel.
    meta = max(metas, key=lambda m: (isinstance(m, gpu_array_type()), type(m) is not np.ndarray))
    meta = meta_from_array(meta, rank, dtype)
    return da.blockwise(
        function, order, *arguments, meta=meta, token=function.func.__name__.strip("_")
    )


def power(function: partial[Any], base: Any, exponent: Any, options: PowerOptions) -> Any:
    """`function` has the options bound."""
    base, exponent = (np.asarray(x) if isinstance(x, list | tuple) else x for x in (base, exponent))
    compute_dtype = compute_dtype_for(native_kind_of(base), native_kind_of(exponent), None, options)
    rank = max(getattr(x, "ndim", 0) for x in (base, exponent))
    return _blockwise(function, tuple(range(rank)), compute_dtype, base, exponent)


def transpose(
    function: Callable[..., Any], a: Any, axes: Shape | None, dtype: Any, device: Any
) -> Any:
    order = shapes.permutation(axes, a.shape)
    on_chunk = partial(function, axes=order, dtype=dtype, device=device)
    return _blockwise(on_chunk, order, a.dtype if dtype is None else dtype, a)


def axpby(function: partial[Any], a: Any, options: AxpbyOptions, *given: Any) -> Any:
    """`function` has the options bound, and takes `a` and the terms."""
    a, *terms = (np.asarray(x) if isinstance(x, list | tuple) else x for x in (a, *given))
    order = shapes.permutation(options.axes, a.shape)
    for name, term in zip(NAMES, terms):
        check_fits(name, getattr(term, "shape", ()), [a.shape[axis] for axis in order])
    alpha, add, beta = (None if x is None else native_kind_of(x) for x in terms)
    steps = steps_for(native(a.dtype), alpha, add, beta, options.dtype)
    dtype = steps.total if options.dtype is None else options.dtype
    return _blockwise(function, order, dtype, a, *terms)
