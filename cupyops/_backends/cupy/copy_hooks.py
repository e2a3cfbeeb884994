"""The hooks on CuPy's copies and conversions."""

from functools import wraps
from typing import Any

from ..._accelerate import overrides
from ..._accelerate.tally import TAKEN, count, tally
from ..._ops.plan import FallbackError
from .. import resident
from .internals import Undo, are_ours_to_run, cupy, is_number, ndarray, rebind, replace_ufunc


def _take_copy(
    source: Any, out: Any, casting: Any = "unsafe", _where: Any = None, **others: Any
) -> str:
    """Returns the reason, if it leaves the copy."""
    plain = type(source) is type(out) is ndarray and (_where is None or type(_where) is ndarray)
    if others or not plain or not are_ours_to_run(source, out, _where):
        return overrides.NOT_PLAIN
    if not is_number(source.dtype) or not is_number(out.dtype) or type(casting) is not str:
        return overrides.UNUSUAL
    try:
        resident.run(overrides.override_copy, (casting, "cupy"), (out, source, _where), vetted=True)
    except FallbackError as fallback:
        return str(fallback)
    return TAKEN


def hook_elementwise_copy() -> Undo:
    """Every strided copy and conversion of CuPy's ends in this ufunc."""
    original, small = cupy._core.core.elementwise_copy, tally("cupy", "copy", overrides.SMALL)
    min_bytes = overrides.MIN_COPY_BYTES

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

    return replace_ufunc(original, ("elementwise_copy",), call)


def hook_asfortranarray() -> Undo:
    """For a matrix it would call cuBLAS."""
    original = cupy.asfortranarray

    @wraps(original)
    def asfortranarray(a: Any, dtype: Any = None) -> Any:
        large = type(a) is ndarray and a.nbytes >= overrides.MIN_COPY_BYTES
        if large and dtype is None and not a.flags.f_contiguous and are_ours_to_run(a):
            return a.copy("F")
        return original(a, dtype)

    rebind(("asfortranarray",), original, asfortranarray)
    return lambda: rebind(("asfortranarray",), asfortranarray, original)
