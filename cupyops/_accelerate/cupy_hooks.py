"""CuPy's hooks. They rest on its internals, and were tried on CuPy 14.2."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np

from .._adapters import resident
from .._core.dtypes import NUMBERS, DType
from .._core.layout import Layout
from .._exec.runtime import import_cupy, runtime
from .._ops.call import Call, DeclinedError, Spec
from .._rules.promotion import is_complex
from . import offers
from .tally import TAKEN, count, tally

cupy = import_cupy()
ndarray = cupy.ndarray
Undo = Callable[[], None]


def _rebind(names: tuple[str, ...], old: Any, new: Any) -> None:
    """In each of CuPy's modules. Its compiled ones look their globals up too."""
    for title, module in sys.modules.copy().items():
        for name in names if title.partition(".")[0] in ("cupy", "cupyx") else ():
            if getattr(module, "__dict__", {}).get(name) is old:
                setattr(module, name, new)


def _replace_ufunc(original: Any, names: tuple[str, ...], call: Callable[..., Any]) -> Undo:
    """A subclass, since cupy.fuse and cupyx.jit take a ufunc apart."""
    members = {
        "__call__": call,
        "__reduce_ex__": lambda _, protocol: original.__reduce_ex__(protocol),
    }
    kind: Any = type("ufunc", (cupy.ufunc,), members | {"__doc__": original.__doc__})
    details = {
        name: getattr(original, f"_{name}")
        for name in ("preamble", "loop_prep", "doc", "default_casting", "out_ops")
    }
    stand_in = kind(original.name, original.nin, original.nout, original._ops, **details)
    _rebind(names, original, stand_in)

    def undo() -> None:
        _rebind(names, stand_in, original)
        kind.__call__ = staticmethod(original)  # for whoever has imported it meanwhile

    return undo


def _are_ours_to_run(*operands: Any) -> bool:
    """CuPy would work on the current device, or under cupy.fuse not at all."""
    cuda = runtime()
    if cuda.device_count > 1:
        device = cuda.current_device()
        if any(x.data.device_id != device for x in operands if type(x) is ndarray):
            return False
    return not cupy._core._fusion_thread_local.is_fusing()


# ---- Copies ----


def _take_copy(
    source: Any, out: Any, casting: Any = "unsafe", _where: Any = None, **others: Any
) -> str:
    """Returns the reason, if it leaves the copy."""
    plain = type(source) is type(out) is ndarray and (_where is None or type(_where) is ndarray)
    if others or not plain or not _are_ours_to_run(source, out, _where):
        return offers.NOT_PLAIN
    if not _is_number(source.dtype) or not _is_number(out.dtype) or type(casting) is not str:
        return offers.UNUSUAL
    try:
        resident.run(offers.offer_copy, (casting,), (out, source, _where), vetted=True)
    except DeclinedError as declined:
        return str(declined)
    return TAKEN


@cache
def _is_number(dtype: DType) -> bool:
    return dtype.name in NUMBERS and dtype.isnative


def hook_elementwise_copy() -> Undo:
    """Every strided copy and conversion of CuPy's ends in this ufunc."""
    original, small = cupy._core.core.elementwise_copy, tally("cupy", "copy", offers.SMALL)
    min_bytes = offers.MIN_COPY_BYTES

    def call(_: Any, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 2 and isinstance(out := arguments[1], ndarray):
            size = out.nbytes
            if size < min_bytes:
                small.calls += 1
                small.bytes += size
            else:
                reason = _take_copy(*arguments, **keywords)
                count("cupy", "copy", reason, size)
                if reason == TAKEN:
                    return out
        return original(*arguments, **keywords)

    return _replace_ufunc(original, ("elementwise_copy",), call)


def hook_asfortranarray() -> Undo:
    """For a matrix it would call cuBLAS."""
    original = cupy.asfortranarray

    @wraps(original)
    def asfortranarray(a: Any, dtype: Any = None) -> Any:
        large = type(a) is ndarray and a.nbytes >= offers.MIN_COPY_BYTES
        if large and dtype is None and not a.flags.f_contiguous and _are_ours_to_run(a):
            return a.copy("F")
        return original(a, dtype)

    _rebind(("asfortranarray",), original, asfortranarray)
    return lambda: _rebind(("asfortranarray",), asfortranarray, original)


# ---- Powers ----

_POWER = cupy.power
_taken_powers = tally("cupy", "power", TAKEN)


def result_dtype(samples: list[Any], dtype: DType | None) -> DType:
    return _POWER(*samples, dtype=dtype).dtype


def _offer_power(spec: Spec) -> Call:
    """The one option is the `dtype` argument. CuPy settles the result's, on empty arrays."""
    kinds = [x.dtype if isinstance(x, Layout) else x for x in spec.operands[1:3]]
    if any(isinstance(kind, np.dtype) and not _is_number(kind) for kind in kinds):
        raise DeclinedError(offers.UNUSUAL)
    samples = [cupy.empty(0, kind) if isinstance(kind, np.dtype) else kind(1) for kind in kinds]
    try:
        number = result_dtype(samples, *spec.options)
    except TypeError as error:
        raise DeclinedError(offers.UNUSUAL) from error
    if not offers.is_real_float(number) or any(map(is_complex, kinds)):
        raise DeclinedError(offers.NOT_REAL)
    return offers.offer_power(spec._replace(options=(number, None, True)))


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
    reason = offers.NOT_PLAIN
    if (
        type(array) is ndarray
        and (type(other) is ndarray or _is_scalar(other))
        and (out is None or type(out) is ndarray)
        and _are_ours_to_run(base, exponent, out)
    ):
        try:
            result = resident.run(_offer_power, (dtype,), (out, base, exponent, None), True)
        except DeclinedError as declined:
            reason = str(declined)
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
            count("cupy", "power", offers.UNUSUAL, 0)
        return _POWER(*arguments, **keywords)

    return _replace_ufunc(_POWER, ("power", "pow"), call)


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
    square, min_bytes = _small_square(), offers.MIN_COPY_BYTES

    def __pow__(self: Any, other: Any, modulo: Any = None) -> Any:  # noqa: N807
        is_square = type(other) is int and other == 2 and type(self) is ndarray
        if is_square and (size := self.nbytes) < min_bytes and self.dtype.char in "efd":
            _taken_powers.calls += 1
            _taken_powers.bytes += size
            return square(self)
        if type(other) is float and other == 0.5:
            count("cupy", "power", offers.SQUARE_ROOT, self.nbytes)
        elif type(other) is float and other in (2, -1) and self.dtype.kind == "V":
            count("cupy", "power", offers.UNUSUAL, self.nbytes)  # it widens bfloat16 for these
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


def hooks() -> dict[str, Callable[[], Undo]]:
    return {
        "elementwise_copy": hook_elementwise_copy,
        "asfortranarray": hook_asfortranarray,
        "power": hook_power,
        "ndarray.__pow__": hook_operators,
    }
