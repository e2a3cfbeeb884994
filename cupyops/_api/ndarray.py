"""The CuPy array subclass through which NumPy's functions reach these kernels."""

from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import cupyops

from .._backends.cupy.arrays import CUPY, download
from .._backends.registry import wrapper_of
from .._core.rules import shapes
from .._runtime.driver import import_cupy
from .copies import copyto, gpu_copy
from .powers import float_power, power
from .transposes import matrix_transpose, transpose

if TYPE_CHECKING:
    _CupyArray = Any
else:
    _CupyArray = import_cupy().ndarray


def _copy(a: "ndarray", order: str = "K", subok: bool = False) -> "ndarray":
    return a.copy(order)


_UFUNCS: dict[Any, Any] = {np.power: power, np.float_power: float_power}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.transpose: partial(transpose, copy=False),
    np.matrix_transpose: partial(matrix_transpose, copy=False),
    np.linalg.matrix_transpose: partial(matrix_transpose, copy=False),
    np.copy: _copy,
    np.copyto: copyto,
}


class ndarray(_CupyArray):  # type: ignore[misc]  # noqa: N801
    """A ``cupy.ndarray``, made by :func:`asarray`, whose powers and copies run cupyops' kernels.

    That covers ``**``, ``np.power``, ``np.float_power``, ``np.copy``, ``np.copyto``, ``.copy()``,
    ``.flatten()``, and a ``reshape`` or a ``ravel`` that has to copy. ``np.transpose``, ``.T`` and
    their kin give views, as in NumPy, and everything else is CuPy's.
    """

    __module__ = "cupyops"
    _leads_to_cupyops = True  # so its protocols are no reason to hand a call over

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc not in _UFUNCS or not hasattr(power, method):
            return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)
        if wrapper_of((*inputs, *kwargs.get("out", ()), kwargs.get("where")), "__array_ufunc__"):
            return NotImplemented
        if method in ("__call__", "outer"):  # NumPy drops out=None, which would spare a warning
            kwargs.setdefault("out", None)
        return getattr(_UFUNCS[ufunc], method)(*inputs, **kwargs)

    def __array_function__(self, func: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
        if func not in _FUNCTIONS:
            return super().__array_function__(func, types, args, kwargs)
        if wrapper_of((*args, *kwargs.values()), "__array_function__"):
            return NotImplemented
        return _FUNCTIONS[func](*args, **kwargs)

    # CuPy's operators do not go through __array_ufunc__.
    def __pow__(self, other: Any) -> Any:
        return NotImplemented if _opts_out(other) else power(self, other)

    def __rpow__(self, other: Any) -> Any:
        return power(other, self)

    def __ipow__(self, other: Any) -> Any:
        return power(self, other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return cupyops.asarray, (download(self.copy("K")),)

    def copy(self, order: str = "C") -> "ndarray":
        """A copy on the array's own device, laid out as NumPy's `order` says."""
        return gpu_copy(self, shapes.order_letter(order))

    def reshape(self, *shape: Any, order: str = "C", **kwargs: Any) -> Any:
        """A view where the strides allow one, and otherwise a copy."""
        letter, layout = shapes.order_letter(order), CUPY.layout(self)
        fortran = letter == "F" or (
            letter == "A" and self.flags.f_contiguous and not self.flags.c_contiguous
        )
        copies = kwargs.get("copy") is not False and shapes.reshape_copies(layout, shape, fortran)
        source = self.copy("F" if fortran else "C") if copies else self
        return _CupyArray.reshape(source, *shape, order=order, **kwargs)

    def ravel(self, order: str = "C") -> Any:
        """A view where the strides allow one, and otherwise a copy."""
        if (letter := shapes.order_letter(order)) != "K":
            return self.reshape(self.size, order=letter)
        if 0 in self.strides:  # CuPy has its own rule for where a broadcast axis goes
            return _CupyArray.ravel(self, letter)
        by_stride = sorted(range(self.ndim), key=lambda axis: -abs(self.strides[axis]))
        return self.transpose(by_stride).reshape(self.size)

    def flatten(self, order: str = "C") -> Any:
        """A copy with one axis."""
        flat = self.ravel(order)
        return flat.copy() if flat.data.mem is self.data.mem else flat


def _opts_out(other: Any) -> bool:
    """NumPy's convention for a type that wants its own reflected operator called."""
    return getattr(type(other), "__array_ufunc__", NotImplemented) is None
