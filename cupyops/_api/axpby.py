"""transpose's arithmetic: its arguments' normal forms, and the containers that it may meet."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._backends.base import is_instance
from .._backends.operations import AXPBY
from .._backends.registry import Wrapper, is_scalar
from .._backends.stand_ins import StandIn
from .._backends.wrappers import containers, labelled, lazy
from .._core.dtypes import DType
from .._core.layout import Shape
from .._core.rules.axpby import AxpbyOptions, widened
from .dispatch import Route, run

_ON_THE_HOST = (int, float, complex, np.generic, np.ndarray)  # PyTorch 2.8 cannot trace a union


def _widened(x: Any, dtype: DType | None) -> Any:
    """`x`, in a dtype whose arithmetic does not wrap or overflow short of `dtype`."""
    if is_instance(x, "pandas", "DataFrame"):
        return x.apply(_widened, dtype=dtype)
    own = getattr(x, "dtype", None)
    if not isinstance(own, np.dtype) or widened(own, dtype) == own:
        return x
    return x.astype(widened(own, dtype))


def _by_own_operators(options: AxpbyOptions, a: Any, alpha: Any, add: Any, beta: Any) -> Any:
    """For a type that is no plain array, and has its own rules for arithmetic."""
    is_container = containers.is_pandas(a) or containers.is_sparse(a)
    value = containers.view(a, options.axes) if is_container else np.transpose(a, options.axes)
    value = value.copy() if alpha is None and add is None else value
    value = np.conjugate(value) if options.conj else value
    value = value if alpha is None else alpha * _widened(value, options.dtype)
    if add is not None and not options.skips_add:
        add = add if beta is None else beta * _widened(add, options.dtype)
        value = _widened(value, options.dtype) + add
    return value if options.dtype is None else value.astype(options.dtype)


def _on_wrapper(
    given: tuple[Any, ...], operands: Sequence[Any], wrapper: Wrapper, device: Any
) -> Any:
    (out, a, *terms), options = operands, AxpbyOptions(*given)
    if out is not None:
        raise TypeError(f"out does not apply to {wrapper} arrays")
    on_data = partial(_on_data, options, device)
    if wrapper == "xarray":
        return labelled.axpby(on_data, a, options.axes, *terms)
    if wrapper == "dask":
        return lazy.axpby(on_data, a, options, *terms)
    if device is not None and str(device) != "cpu":
        raise TypeError(f"a {wrapper} operand does its own arithmetic, and cannot honour device=")
    return _by_own_operators(options, a, *terms)


_AXPBY = Route(AXPBY, _on_wrapper)


def _on_data(options: AxpbyOptions, device: Any, *inputs: Any) -> Any:
    return axpby(options.axes, options.dtype, options.conj, (None, *inputs), device)


def axpby(
    axes: Shape | None, dtype: DType | None, conj: bool, operands: Sequence[Any], device: Any
) -> Any:
    """The operands are `out`, `a`, `alpha`, `add` and `beta`."""
    out, a, alpha, add, beta = operands
    skips_add = False
    if beta is not None:
        if add is None:
            raise TypeError("beta is a factor for add, so it needs add")
        if not is_scalar(beta) and (shape := tuple(np.shape(beta))):
            raise ValueError(f"beta must be a scalar, not an array of shape {shape}")
        skips_add = bool(isinstance(beta, _ON_THE_HOST) and beta == 0)
        if type(beta) in (int, float, complex) and type(add) in (int, float, complex):
            # Python's own product, which rounds as a float64 and stays weak.
            add, beta = beta * add, 0 if skips_add else None
    adds_a = add is (a.operand if type(a) is StandIn else a)
    options = axes, dtype, bool(conj), skips_add, adds_a
    return run(_AXPBY, options, (out, a, alpha, add, beta), device)
