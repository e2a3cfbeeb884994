"""xarray objects: the same function on their data, under the same dimensions and coordinates."""

from collections.abc import Callable
from typing import Any

from ..._core.layout import Shape
from ..._core.rules import shapes
from ..base import is_instance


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


def axpby(function: Callable[..., Any], a: Any, axes: Shape | None, *terms: Any) -> Any:
    """As in xarray's own arithmetic, a labelled term lines up with the result by its names."""
    import xarray

    if not is_instance(a, "xarray", "Dataset") and data_of(a) is a:
        return function(a, *map(data_of, terms))
    _check_one_array(a)
    relabelled = a.transpose(*(a.dims[axis] for axis in shapes.permutation(axes, a.shape)))

    def lined_up(term: Any) -> Any:
        if data_of(term) is term:
            return term
        if extra := set(term.dims) - set(a.dims):
            raise ValueError(f"the result has no dimension {extra.pop()!r} for a term to follow")
        if isinstance(term, xarray.DataArray) and isinstance(a, xarray.DataArray):
            xarray.align(a, term, join="exact", copy=False)
        variable = getattr(term, "variable", term)
        return variable.set_dims(relabelled.dims).data if term.ndim else term.data

    return relabelled.copy(deep=False, data=function(a.data, *map(lined_up, terms)))
