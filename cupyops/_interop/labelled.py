"""xarray objects: the same function on their data, under the same dimensions and coordinates."""

from collections.abc import Callable
from typing import Any

from .._rules import shapes


def power(function: Callable[..., Any], base: Any, exponent: Any, options: dict[str, Any]) -> Any:
    import xarray

    join = xarray.get_options()["arithmetic_join"]
    return xarray.apply_ufunc(
        function, base, exponent, kwargs=options, join=join, dataset_join=join, dask="allowed"
    )


def transpose(function: Callable[..., Any], a: Any, axes: Any, **options: Any) -> Any:
    """`axes` may name dimensions."""
    if not hasattr(a, "get_axis_num"):
        raise TypeError("a Dataset has no single order of axes: transpose its variables")
    if axes is not None:
        axes = shapes.as_indices(a.get_axis_num(x) if isinstance(x, str) else x for x in axes)
    order = shapes.permutation(axes, a.shape)
    relabelled = a.transpose(*(a.dims[axis] for axis in order))
    return relabelled.copy(deep=False, data=function(a.data, order, **options))
