"""The hooks on CuPy's powers."""

from functools import cache
from typing import Any

import numpy as np

from ..._accelerate import overrides
from ..._accelerate.tally import TAKEN, count, tally
from ..._core.dtypes import DType
from ..._core.layout import Layout
from ..._ops.plan import FallbackError, Plan, Spec
from ..._rules.promotion import is_complex
from .. import resident
from .internals import Undo, are_ours_to_run, cupy, is_number, ndarray, replace_ufunc

_POWER = cupy.power
_taken_powers = tally("cupy", "power", TAKEN)


def result_dtype(samples: list[Any], dtype: DType | None) -> DType:
    return _POWER(*samples, dtype=dtype).dtype


def _override_power(spec: Spec) -> Plan:
    """The one option is the `dtype` argument. CuPy settles the result's, on empty arrays."""
    kinds = [x.dtype if isinstance(x, Layout) else x for x in spec.operands[1:3]]
    if any(isinstance(kind, np.dtype) and not is_number(kind) for kind in kinds):
        raise FallbackError(overrides.UNUSUAL)
    samples = [cupy.empty(0, kind) if isinstance(kind, np.dtype) else kind(1) for kind in kinds]
    try:
        number = result_dtype(samples, *spec.options)
    except TypeError as error:
        raise FallbackError(overrides.UNUSUAL) from error
    if not overrides.is_real_float(number) or any(map(is_complex, kinds)):
        raise FallbackError(overrides.NOT_REAL)
    return overrides.override_power(spec._replace(options=(number, True)))


def _is_scalar(x: Any) -> bool:
    kind = type(x)
    # CuPy refuses an int that is too large for it.
    return (
        kind in (float, complex, bool)
        or (kind is int and abs(x) < 2**63)
        or isinstance(x, np.number)
    )


def _take_power(base: Any, exponent: Any, out: Any = None, dtype: DType | None = None) -> Any:
    """The result, or None if it leaves the call."""
    array, other = (base, exponent) if type(base) is ndarray else (exponent, base)
    reason = overrides.NOT_PLAIN
    if (
        type(array) is ndarray
        and (type(other) is ndarray or _is_scalar(other))
        and (out is None or type(out) is ndarray)
        and are_ours_to_run(base, exponent, out)
    ):
        try:
            result = resident.run(_override_power, (dtype,), (out, base, exponent, None), True)
        except FallbackError as fallback:
            reason = str(fallback)
        else:
            _taken_powers.calls += 1
            _taken_powers.bytes += result.nbytes
            return result
    count("cupy", "power", reason, array.nbytes if type(array) is ndarray else 0)
    return None


def hook_power() -> Undo:
    """np.power looks it up in the cupy module."""

    def call(_: Any, *arguments: Any, **keywords: Any) -> Any:
        others = dict(keywords)
        out = arguments[2] if len(arguments) == 3 else others.pop("out", None)
        out = out[0] if type(out) is tuple and len(out) == 1 and len(arguments) == 2 else out
        dtype = others.pop("dtype", None)
        if len(arguments) in (2, 3) and not others:
            dtype = None if dtype is None else np.dtype(dtype)
            result = _take_power(arguments[0], arguments[1], out, dtype)
            if result is not None:
                return result
        else:
            count("cupy", "power", overrides.UNUSUAL, 0)
        return _POWER(*arguments, **keywords)

    return replace_ufunc(_POWER, ("power", "pow"), call)


@cache
def _small_square() -> Any:
    """Our square, as a ufunc: CuPy launches its own kind sooner, and small squares are common.

    It is one rounded product, as in special.cuh. Only the PTX keeps float32's subnormals.
    """
    keeping_subnormals = 'asm("mul.rn.f32 %0, %1, %1;" : "=f"(out0) : "f"(in0))'
    loops = ("e->e", ("f->f", keeping_subnormals), "d->d")
    return cupy._core.create_ufunc("cupyops_square", loops, "out0 = in0 * in0")


def hook_operators() -> Undo:
    """`**` and `**=`, which go straight to CuPy's kernels."""
    own_pow, own_rpow, own_ipow = ndarray.__pow__, ndarray.__rpow__, ndarray.__ipow__
    square, min_bytes = _small_square(), overrides.MIN_COPY_BYTES

    def __pow__(self: Any, other: Any, modulo: Any = None) -> Any:  # noqa: N807
        is_square = type(other) is int and other == 2 and type(self) is ndarray
        if is_square and (size := self.nbytes) < min_bytes and self.dtype.char in "efd":
            _taken_powers.calls += 1
            _taken_powers.bytes += size
            return square(self)
        if type(other) is float and other == 0.5:
            count("cupy", "power", overrides.SQUARE_ROOT, self.nbytes)
        elif type(other) is float and other in (2, -1) and self.dtype.kind == "V":
            count("cupy", "power", overrides.UNUSUAL, self.nbytes)  # it widens bfloat16 for these
        elif type(other) in (float, ndarray, int):  # CuPy hands the others to cupy.power
            result = _take_power(self, other)
            if result is not None:
                return result
        return own_pow(self, other, modulo)

    def __rpow__(self: Any, other: Any, modulo: Any = None) -> Any:  # noqa: N807
        result = _take_power(other, self)
        return own_rpow(self, other, modulo) if result is None else result

    def __ipow__(self: Any, other: Any) -> Any:  # noqa: N807
        result = _take_power(self, other, self)
        return own_ipow(self, other) if result is None else result

    ndarray.__pow__, ndarray.__rpow__, ndarray.__ipow__ = __pow__, __rpow__, __ipow__

    def undo() -> None:
        del ndarray.__pow__, ndarray.__rpow__, ndarray.__ipow__  # its base class has CuPy's

    return undo
