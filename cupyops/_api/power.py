"""power and float_power."""

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from .._cuda import memory
from .._cuda.runtime import gpu_array_type
from .._interop import labelled, lazy, route
from .._rules import dtypes
from .._rules.power import Options
from .._run import host, streamed
from .._run.power import power as gpu_power
from .ufunc import Casting, UfuncMethods, single_out

_OWN_KEYWORDS = ("rounding", "check", "count", "device")


def _gpu_operand(x: Any) -> Any:
    """A host scalar travels with the launch; a host array is uploaded."""
    if isinstance(x, gpu_array_type()) or type(x) in dtypes.PYTHON_SCALARS:
        return x
    array = np.asanyarray(x)
    if array.ndim == 0 and type(array) is np.ndarray:
        dtypes.check_number(array.dtype, "take powers in")
        return array[()]
    return memory.upload(array)


def host_mask(where: Any) -> Any:
    """True, or an array. As in NumPy, only an array must already be of bool."""
    if where is True or hasattr(where, "dtype"):
        return where if where is True or isinstance(where, gpu_array_type()) else np.asarray(where)
    return np.asarray(where, bool)


class Power(UfuncMethods):
    """The type of `power`: a function with a ufunc's methods."""

    __name__ = "power"
    _numpy = np.power
    types: list[str] = [f"{code}{code}->{code}" for code in "bBhHiIlLqQefdFD"]  # noqa: RUF012
    """The loops, in NumPy's notation. bfloat16, which has no letter there, is supported too."""

    def __call__(
        self,
        x1: Any,
        x2: Any,
        /,
        out: Any = None,
        *,
        where: Any = True,
        casting: Casting = "same_kind",
        order: Literal["K", "C", "F", "A"] = "K",
        dtype: DTypeLike | None = None,
        subok: bool = True,
        rounding: Literal["faithful", "correct"] = "faithful",
        check: bool = True,
        count: int | None = None,
        device: str | None = None,
    ) -> Any:
        """Raise `x1` to the power `x2`, element by element.

        Args:
            x1: Bases: an array or a scalar.
            x2: Exponents, which broadcast with `x1`.
            out: Where to write. It may be `x1` or `x2`, or overlap them.
            where: Where to compute. Elsewhere `out` keeps its values.
            casting: As in NumPy.
            order: The layout of a new result, as in NumPy.
            dtype: The dtype to compute in. By default NumPy's, but int64 for two bools.
            subok: Whether a subclass among the operands gives the result its type.
            rounding: ``"correct"`` rounds float32 results correctly, on a GPU only.
            check: Whether a negative integer exponent raises, which makes the host wait for a
                signed exponent array. If False, such a power is truncated: 0, or ±1 for ±1.
            count: Compute only the first `count` elements of `out`, in C order.
            device: ``"cuda"`` or ``"cuda:N"`` streams host arrays through that GPU.

        Returns:
            `out`, or a new array of the operands' kind, where the operands are.

        Example:
            >>> cupyops.power(np.array([1.0, 4.0, 9.0]), 0.5)
            array([1., 2., 3.])
        """
        options = (casting, order, dtype, rounding, check, count)
        # Plain CuPy arrays and Python scalars need no routing, and have microseconds to spare.
        plain, first, second = gpu_array_type(), type(x1), type(x2)
        if (
            (
                (first is plain and second in (plain, float, int))
                or (second is plain and first in (float, int))
            )
            and (out is None or type(out) is plain)
            and where is True
            and device is None
            and self is power
        ):
            return gpu_power(x1, x2, out, None, options)
        return self._route(x1, x2, single_out(out), where, Options(*options), subok, device)

    def _route(
        self, x1: Any, x2: Any, out: Any, where: Any, options: Options, subok: bool, device: Any
    ) -> Any:
        wrapper = route.wrapper_of((x1, x2, out, where), "__array_ufunc__")
        keywords = options._asdict() | {"subok": subok, "device": device}
        if wrapper == "foreign":
            return self._defer(x1, x2, keywords | {"out": out, "where": where})
        if wrapper:
            if out is not None or where is not True or options.count is not None:
                raise TypeError(f"out, where and count do not apply to {wrapper} operands")
            if wrapper == "xarray":
                return labelled.power(self, x1, x2, keywords)
            keywords["dtype"] = self._loop_dtype(options.dtype, x1, x2)
            return lazy.power(self, x1, x2, keywords)

        def resolved(x: Any, y: Any) -> Options:
            return options._replace(dtype=self._loop_dtype(options.dtype, x, y))

        def on_host(x: Any, y: Any, mask: Any, out: Any) -> Any:
            x, y = host.operand(x), host.operand(y)
            return host.power(x, y, out, host_mask(mask), resolved(x, y), subok)

        def on_gpu(x: Any, y: Any, mask: Any, out: Any) -> Any:
            x, y = _gpu_operand(x), _gpu_operand(y)
            mask = None if mask is True else memory.on_gpu(host_mask(mask))
            return gpu_power(x, y, out, mask, resolved(x, y))

        def through_gpu(x: Any, y: Any, mask: Any, out: Any, index: int) -> Any:
            x, y = host.operand(x), host.operand(y)
            return streamed.power(x, y, out, host_mask(mask), resolved(x, y), index)

        return route.run(
            route.Operation(on_host, on_gpu, through_gpu), (x1, x2, where), out, device, subok
        )

    def _defer(self, x1: Any, x2: Any, keywords: dict[str, Any]) -> Any:
        """Let NumPy hand the call to a foreign type, with only the keywords that were set."""
        defaults = Options()._asdict() | {"out": None, "where": True, "subok": True, "device": None}
        changed = {
            name: value
            for name, value in keywords.items()
            if value is not defaults[name]
            and not (isinstance(value, str) and value == defaults[name])
        }
        if own := [name for name in changed if name in _OWN_KEYWORDS]:
            raise TypeError(f"an operand overrides __array_ufunc__, which cannot honour {own[0]}=")
        return self._numpy(x1, x2, **changed)


class FloatPower(Power):
    """The type of `float_power`: `power`, computed in float64 or complex128."""

    __name__ = "float_power"
    _numpy = np.float_power  # type: ignore[assignment]
    types = ["dd->d", "DD->D"]  # noqa: RUF012

    def _loop_dtype(self, dtype: Any, *operands: Any) -> Any:
        if dtype is None:
            return np.complex128 if any(map(np.iscomplexobj, operands)) else np.float64
        if np.dtype(dtype) not in (np.float64, np.complex128):
            raise TypeError(f"float_power computes in float64 or complex128, not {np.dtype(dtype)}")
        return dtype


power = Power()
float_power = FloatPower()
