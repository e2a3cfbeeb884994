"""power and float_power."""

import inspect
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from .._backends.operations import POWER
from .._backends.registry import Wrapper, as_dtype
from .._backends.wrappers import labelled, lazy
from .._core.rules.elementwise import PowerOptions
from .arguments import Casting, as_mask, required, single_out, warn_of_where_without_out
from .dispatch import Route, run
from .ufunc import UfuncMethods

_OWN_KEYWORDS = ("rounding", "check", "count", "device")
_NOT_GIVEN = object()  # as in NumPy, out=None differs from no `out` in that it is not warned of


def _on_wrapper(
    given: tuple[Any, ...], operands: Sequence[Any], wrapper: Wrapper, device: Any
) -> Any:
    (out, x1, x2, mask), options = operands, PowerOptions(*given)
    function = float_power if options.in_double else power
    keywords: dict[str, Any] = {
        name: value
        for name, value, default in zip(options._fields, options, PowerOptions())
        if name != "in_double" and (value is not default if default is None else value != default)
    }
    extras = {"out": out, "where": mask, "device": device}
    keywords |= {name: value for name, value in extras.items() if value is not None}
    if wrapper in ("foreign", "container"):
        # NumPy hands the call over, with only the keywords that were set.
        if own := [name for name in keywords if name in _OWN_KEYWORDS]:
            raise TypeError(f"an operand takes its own powers, and cannot honour {own[0]}=")
        return function._numpy(x1, x2, **keywords)
    if keywords.keys() & {"out", "where", "count"}:
        raise TypeError(f"out, where and count do not apply to {wrapper} operands")
    if wrapper == "xarray":
        return labelled.power(function, x1, x2, keywords)
    return lazy.power(partial(function, **keywords), x1, x2, options)


_POWER = Route(POWER, _on_wrapper, "__array_ufunc__")


class Power(UfuncMethods):
    """Raise `x1` to the power `x2`, element by element. It has a ufunc's methods."""

    __name__ = "power"
    _numpy = np.power
    _in_double = False
    types: list[str] = [f"{code}{code}->{code}" for code in "bBhHiIlLqQefdFD"]  # noqa: RUF012
    """The loops, in NumPy's notation. bfloat16, which has no letter there, is supported too."""

    def __init__(self) -> None:
        """For `help` and notebooks, which would otherwise describe the class."""
        _, *parameters = inspect.signature(Power.__call__).parameters.values()
        shown = [x.replace(annotation=x.empty) for x in parameters]
        self.__signature__ = inspect.Signature(
            [x.replace(default=None) if x.name == "out" else x for x in shown]
        )
        details = inspect.cleandoc(Power.__call__.__doc__ or "").partition("\n")[2]
        self.__doc__ = f"{self.__name__}{self.__signature__}\n\n{self.__doc__}\n{details}"

    def __call__(
        self,
        x1: Any,
        x2: Any,
        /,
        out: Any = _NOT_GIVEN,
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
            where: Where to compute. Elsewhere `out` keeps its values, and a new result is 0.
            casting: As in NumPy.
            order: The layout of a new result, as in NumPy.
            dtype: The dtype to compute in. By default NumPy's, but int64 for two bools.
            subok: Whether a subclass among the operands gives the result its type.
            rounding: ``"correct"`` rounds float32 and float64 results correctly, on a GPU only.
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
        if dtype is not None:
            dtype = as_dtype(dtype)
        if count is not None:
            count = operator.index(count)
        if out is _NOT_GIVEN:
            out = None
            if where is not True:
                warn_of_where_without_out(x1)
        elif out is not None:
            out = single_out(out)
        if x1 is None or x2 is None:
            x1, x2 = required(x1), required(x2)
        options = casting, order, dtype, subok, rounding, check, count, self._in_double
        return run(
            _POWER, options, (out, x1, x2, None if where is True else as_mask(where)), device
        )


class FloatPower(Power):
    """As `power`, but computed in float64, or in complex128 for complex operands."""

    __name__ = "float_power"
    _numpy = np.float_power  # type: ignore[assignment]
    _in_double = True
    types = ["dd->d", "DD->D"]  # noqa: RUF012


power = Power()
float_power = FloatPower()
