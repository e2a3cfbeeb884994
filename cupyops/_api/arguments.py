"""The normal forms of arguments that several functions take."""

import sys
import warnings
from typing import Any, Literal, TypeAlias

import numpy as np

from .._backends.stand_ins import StandIn

Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

_ARRAY_MARKS = ("dtype", "__dlpack__", "__cuda_array_interface__", "__array_ufunc__")
_NONE_AS_AN_ARRAY = np.array(None)
_NUMPY_WARNS_OF_WHERE = np.lib.NumpyVersion(np.__version__) >= "2.4.0"


def single_out(out: Any) -> Any:
    if isinstance(out, tuple):
        if len(out) != 1:
            raise ValueError(f"an out tuple must have exactly one entry, not {len(out)}")
        return out[0]
    return out


def as_mask(where: Any) -> Any:
    """None for True, or an array. As in NumPy, only an array must already be of bool."""
    if where is True or (type(where) is np.bool_ and where):
        return None
    is_array = any(hasattr(where, mark) for mark in _ARRAY_MARKS)
    return where if is_array else np.asarray(where, bool)


def warn_of_where_without_out(base: Any) -> None:
    """As the installed NumPy would; but not for `explain`, nor in a graph, which can hold none."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    is_run = not (compiler and compiler.is_dynamo_compiling()) and type(base) is not StandIn
    if _NUMPY_WARNS_OF_WHERE and is_run:
        advice = "so the other elements are 0. If this is intentional, use out=None."
        warnings.warn(f"'where' used without 'out', {advice}", UserWarning, stacklevel=3)


def required(operand: Any) -> Any:
    """An operand that was given as None, which inside cupyops would mean that it is absent."""
    return _NONE_AS_AN_ARRAY if operand is None else operand
