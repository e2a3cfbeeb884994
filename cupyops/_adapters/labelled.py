"""xarray objects: the same function on their data, under the same dimensions and coordinates."""

from collections.abc import Callable
from typing import Any

from .._core.layout import Shape
from .._rules import shapes
from .base import is_instance


def data_of(x: Any) -> Any:
    """The array inside `x`, if it is one of xarray's; otherwise `x`."""
    is_labelled = is_instance(x, "xarray", "DataArray") or is_instance(x, "xarray", "Variable")
    return x.data if is_labelled else x


def power(function: Callable[..., Any], base: Any, exponent: Any, options: dict[str, Any]) -> Any:
    import xarray

    join = xarray.get_options()["arithmetic_join"]
    return xarray.apply_ufunc(
        function,
        base,
        exponent,
        kwargs=options,
        join=join,
        dataset_join=join,
        dataset_fill_value=float("nan"),  # for a variable that only one Dataset has
        dask="allowed",
    )


def _check_one_array(a: Any) -> None:
    if not hasattr(a, "get_axis_num"):
        raise TypeError("a Dataset has no single order of axes: transpose its variables")


def numbered(a: Any, axes: Any) -> Shape:
    """Axes that may name dimensions, with ``...`` for all the others, as numbers."""
    _check_one_array(a)
    given = [axes] if isinstance(axes, str) or axes is ... else list(axes)
    numbers = [x if x is ... or hasattr(x, "__index__") else a.get_axis_num(x) for x in given]
    if ... in numbers:
        named = {x % a.ndim for x in numbers if x is not ...}
        place = numbers.index(...)
        numbers[place : place + 1] = [axis for axis in range(a.ndim) if axis not in named]
    return shapes.as_indices(numbers)


def transpose(function: Callable[..., Any], a: Any, axes: Shape | None, **options: Any) -> Any:
    _check_one_array(a)
    order = shapes.permutation(axes, a.shape)
    relabelled = a.transpose(*(a.dims[axis] for axis in order))
    return relabelled.copy(deep=False, data=function(a.data, order, **options))
