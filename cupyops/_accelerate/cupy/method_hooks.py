"""The hooks on small jobs of `ndarray` that CuPy is slow to start.

Each must decline quickly, since CuPy's own code calls these methods too. A call that is left is
counted as the ufuncs and reductions that CuPy makes of it.
"""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from ..._schedule.plan import FallbackError
from .internals import SCALAR_IDS, Hook, Undo, ndarray, override
from .taking import take

Method = Callable[..., Any]


def _product(own: Method, a: Any, b: Any) -> Any:
    """Of two vectors."""
    try:
        return take("dot", (), (None, a, b))
    except FallbackError:
        pass  # so that an error of CuPy's is not chained to this one
    return own(a, b)


def _matmul(own: Method) -> Method:
    def matmul(self: Any, other: Any) -> Any:
        if type(self) is type(other) is ndarray and other.ndim == 1 == self.ndim and self.size:
            return _product(own, self, other)
        return own(self, other)

    return matmul


def _dot(own: Method) -> Method:
    def dot(self: Any, b: Any, out: Any = None) -> Any:
        are_vectors = type(self) is type(b) is ndarray and b.ndim == 1 == self.ndim
        if are_vectors and out is None and self.size:
            return _product(own, self, b)
        return own(self, b, out)

    return dot


def _clear(own: Method, array: Any, zero: Any) -> None:
    """As CuPy's own, without first converting the zero."""
    if type(zero) in (int, float) and array.dtype.kind in "biufc":
        array.data.memset_async(0, array.nbytes)
    else:
        own(array, zero)


def _fill(own: Method) -> Method:
    """`ones`, and the assignment of a scalar to a view or an element, end in it."""

    def fill(self: Any, value: Any) -> None:
        if type(self) is ndarray and id(type(value)) in SCALAR_IDS:
            if not value and self._c_contiguous:  # CuPy clears it with no kernel, and so sooner
                return _clear(own, self, value)
            try:
                take("fill", (), (self, value))
                return None
            except FallbackError:
                pass
        return own(self, value)

    return fill


def _copy(own: Method) -> Method:
    def copy(self: Any, order: Any = "C") -> Any:
        if type(self) is ndarray and type(order) is str and order == "C" and self.size:
            try:
                return take("copy", ("C",), (None, self))
            except FallbackError:
                pass
        return own(self, order)

    return copy


_METHODS = {"__matmul__": _matmul, "dot": _dot, "fill": _fill, "copy": _copy}


def _hook(name: str) -> Undo:
    own = getattr(ndarray, name)
    return override({name: update_wrapper(_METHODS[name](own), own)})


def hooks() -> dict[str, Hook]:
    return {f"ndarray.{name}": partial(_hook, name) for name in _METHODS}
