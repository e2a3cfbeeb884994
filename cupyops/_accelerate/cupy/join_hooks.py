"""The hooks on CuPy's joins. One that is left is counted as the copies that CuPy makes of it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..._runtime import admission
from ..._schedule.plan import FallbackError
from .internals import Hook, Undo, are_ours_to_run, cupy, divert, ndarray, replace
from .options import as_integers
from .taking import take

_MAX_JOINED = 256  # arrays; to describe more would take longer than CuPy's whole call


def hook_concatenate() -> Undo:
    """`stack`, `hstack` and the like end in it."""
    original = cupy._core.concatenate_method

    def concatenate(
        arrays: Any, axis: Any, out: Any = None, dtype: Any = None, casting: Any = "same_kind"
    ) -> Any:
        listed = type(arrays) in (list, tuple) and 1 < len(arrays) <= _MAX_JOINED
        usual = type(axis) is int and dtype is None and type(casting) is str
        if listed and usual:
            with suppress(FallbackError):
                return take("concatenate", (axis,), (out, *arrays))
        return original(arrays, axis, out, dtype, casting)

    return replace(cupy._core, "concatenate_method", concatenate)


def _roll(own: Callable[..., Any], a: Any, shift: Any, axis: Any = None) -> Any:
    """The FFT shifts call it."""
    shifts, axes = as_integers(shift), as_integers(axis)
    if shifts and axes and type(a) is ndarray:
        # In C order the cache can allocate the result, which is quicker.
        out = None if a.flags.c_contiguous else cupy.empty_like(a)
        with suppress(FallbackError):
            return take("roll", (shifts, axes), (out, a))
        del out
    return own(a, shift, axis)


def _asfortranarray(own: Callable[..., Any], a: Any, dtype: Any = None) -> Any:
    """For a matrix it would call cuBLAS."""
    large = type(a) is ndarray and a.nbytes >= admission.SMALL_BYTES
    if large and dtype is None and not a.flags.f_contiguous and are_ours_to_run(a):
        return a.copy("F")
    return own(a, dtype)


def hooks() -> dict[str, Hook]:
    return {
        "concatenate": hook_concatenate,
        "roll": lambda: divert(cupy.roll, _roll),
        "asfortranarray": lambda: divert(cupy.asfortranarray, _asfortranarray),
    }
