"""The CuPy array subclass through which NumPy's functions reach these kernels."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from .._cuda import memory
from .._cuda.runtime import import_cupy, runtime
from .._interop import route
from .._rules import shapes
from .._rules.power import Options
from .._run.power import power as gpu_power
from .._run.transpose import assign
from .asarray import asarray
from .copies import copyto
from .power import float_power, power
from .transpose import matrix_transpose, transpose

if TYPE_CHECKING:
    _CupyArray = Any
else:
    _CupyArray = import_cupy().ndarray


def _copy(a: "ndarray", order: str = "K", subok: bool = False) -> "ndarray":
    return a.copy(order)


_DEFAULTS = Options()
_UFUNCS: dict[Any, Any] = {np.power: power, np.float_power: float_power}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.transpose: transpose,
    np.permute_dims: transpose,
    np.matrix_transpose: matrix_transpose,
    np.linalg.matrix_transpose: matrix_transpose,
    np.copy: _copy,
    np.copyto: copyto,
}


class ndarray(_CupyArray):  # type: ignore[misc]  # noqa: N801
    """A ``cupy.ndarray``, made by :func:`asarray`, whose powers and copies run cupyops' kernels.

    That covers ``**``, ``np.power``, ``np.float_power``, ``np.transpose``, ``np.permute_dims``,
    ``np.matrix_transpose``, ``np.copy``, ``np.copyto``, ``.copy()``, and a ``.reshape()`` that has
    to copy. ``.T`` and ``.transpose()`` stay views, and everything else is CuPy's.
    """

    __module__ = "cupyops"

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc is np.power and method == "__call__" and not kwargs and _simple(*inputs):
            return _power(*inputs)
        if ufunc not in _UFUNCS or not hasattr(power, method):
            return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)
        if route.wrapper_of(
            (*inputs, *kwargs.get("out", ()), kwargs.get("where")), "__array_ufunc__"
        ):
            return NotImplemented
        return getattr(_UFUNCS[ufunc], method)(*inputs, **kwargs)

    def __array_function__(self, func: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
        if func not in _FUNCTIONS:
            return super().__array_function__(func, types, args, kwargs)
        if route.wrapper_of((*args, *kwargs.values()), "__array_function__"):
            return NotImplemented
        return _FUNCTIONS[func](*args, **kwargs)

    # CuPy's operators do not go through __array_ufunc__.
    def __pow__(self, other: Any) -> Any:
        return NotImplemented if _opts_out(other) else _power(self, other)

    def __rpow__(self, other: Any) -> Any:
        return _power(other, self)

    def __ipow__(self, other: Any) -> Any:
        return _power(self, other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return asarray, (memory.download(self.copy("K")),)

    def copy(self, order: str = "C") -> "ndarray":
        """A copy on the array's own device, laid out as NumPy's `order` says."""
        layout = shapes.copy_layout(memory.layout_of(self), shapes.order_letter(order))
        with runtime().on_device(self.data.device_id):
            return asarray(assign(memory.empty(layout), self))

    def reshape(self, *shape: Any, order: str = "C", **kwargs: Any) -> Any:
        """A view where the strides allow one, and otherwise a copy."""
        letter, layout = shapes.order_letter(order), memory.layout_of(self)
        fortran = letter == "F" or (
            letter == "A" and self.flags.f_contiguous and not self.flags.c_contiguous
        )
        copies = kwargs.get("copy") is not False and shapes.reshape_copies(layout, shape, fortran)
        source = self.copy("F" if fortran else "C") if copies else self
        return _CupyArray.reshape(source, *shape, order=order, **kwargs)


def _simple(x1: Any, x2: Any) -> bool:
    kinds = (ndarray, _CupyArray, float, int)
    return type(x1) in kinds and type(x2) in kinds


def _power(x1: Any, x2: Any, out: Any = None) -> Any:
    """power, without the cost of routing where that has nothing to decide."""
    if not _simple(x1, x2):
        return power(x1, x2, out)
    result = gpu_power(x1, x2, out, None, _DEFAULTS)
    return result.view(type=ndarray) if out is None else out


def _opts_out(other: Any) -> bool:
    """NumPy's convention for a type that wants its own reflected operator called."""
    return getattr(type(other), "__array_ufunc__", NotImplemented) is None
