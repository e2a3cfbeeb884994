"""The hooks on CuPy's functions that are more than a ufunc."""

from collections.abc import Callable, Sequence
from typing import Any

from ..._runtime import admission, calls
from ..._runtime.tally import TAKEN, count
from ..._schedule.plan import FallbackError, Prepare
from .. import overrides
from .first_calls import run_first
from .internals import (
    Undo,
    are_ours_to_run,
    as_integers,
    cupy,
    current_device,
    divert,
    fusion,
    ndarray,
    replace,
)

_MAX_JOINED = 256  # arrays; to describe more would take longer than CuPy's whole call


def _taken(name: str, prepare: Prepare, options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    """The result, or None. What is left is counted as the copies that CuPy makes of it."""
    if fusion.is_fusing():
        return None
    options = *options, current_device()
    try:
        result = calls.run(prepare, options, operands)
        if result is NotImplemented:
            result = run_first(prepare, options, operands)
    except FallbackError:
        return None
    count("cupy", name, TAKEN, result.nbytes)
    return result


def hook_concatenate() -> Undo:
    """`stack`, `hstack` and the like end in it."""
    original = cupy._core.concatenate_method

    def concatenate(
        arrays: Any, axis: Any, out: Any = None, dtype: Any = None, casting: Any = "same_kind"
    ) -> Any:
        listed = type(arrays) in (list, tuple) and 1 < len(arrays) <= _MAX_JOINED
        usual = type(axis) is int and dtype is None and type(casting) is str
        if listed and usual:
            result = _taken("concatenate", overrides.override_concatenate, (axis,), (out, *arrays))
            if result is not None:
                return result
        return original(arrays, axis, out, dtype, casting)

    return replace(cupy._core, "concatenate_method", concatenate)


def _roll(own: Callable[..., Any], a: Any, shift: Any, axis: Any = None) -> Any:
    """The FFT shifts call it."""
    shifts, axes = as_integers(shift), as_integers(axis)
    if shifts and axes and type(a) is ndarray:
        # In C order the cache can allocate the result, which is quicker.
        out = None if a.flags.c_contiguous else cupy.empty_like(a)
        result = _taken("roll", overrides.override_roll, (shifts, axes), (out, a))
        if result is not None:
            return result
        del out
    return own(a, shift, axis)


def _asfortranarray(own: Callable[..., Any], a: Any, dtype: Any = None) -> Any:
    """For a matrix it would call cuBLAS."""
    large = type(a) is ndarray and a.nbytes >= admission.SMALL_BYTES
    if large and dtype is None and not a.flags.f_contiguous and are_ours_to_run(a):
        return a.copy("F")
    return own(a, dtype)


HOOKS = {
    "concatenate": hook_concatenate,
    "roll": lambda: divert(cupy.roll, _roll),
    "asfortranarray": lambda: divert(cupy.asfortranarray, _asfortranarray),
}
