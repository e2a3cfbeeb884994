"""How the hooks get into CuPy. It rests on internals, and was tried on CuPy 14.2 and 14.3."""

import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import ml_dtypes
import numpy as np

from ..._core.dtypes import PYTHON_SCALARS
from ..._runtime.driver import import_cupy, runtime

cupy = import_cupy()
ndarray, fusion = cupy.ndarray, cupy._core._fusion_thread_local
Undo = Callable[[], None]

SCALARS = {*PYTHON_SCALARS, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")}
if cupy._util.bf16_loop():  # it needs NumPy 2.1.2
    SCALARS.add(ml_dtypes.bfloat16)
# Earlier versions compare bfloat16 as float32, and so take subnormals for zero.
COMPARES_BFLOAT16_EXACTLY = np.lib.NumpyVersion(cupy.__version__) >= "14.3.0"


def replace(owner: Any, name: str, new: Any) -> Undo:
    """Compiled modules look their globals up too."""
    undo = partial(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, new)
    return undo


def override(methods: Mapping[str, Any]) -> Undo:
    """On `ndarray`, whose base class has CuPy's own."""
    if methods.keys() & vars(ndarray):
        raise RuntimeError("the methods have been replaced already")
    for name, method in methods.items():
        setattr(ndarray, name, method)

    def undo() -> None:
        for name in methods:
            delattr(ndarray, name)

    return undo


def rebind(name: str, old: Any, new: Any) -> Undo:
    """In each of CuPy's modules."""

    def swap(found: Any, wanted: Any) -> None:
        for title, module in sys.modules.copy().items():
            is_cupys = title.partition(".")[0] in ("cupy", "cupyx")
            if is_cupys and getattr(module, "__dict__", {}).get(name) is found:
                setattr(module, name, wanted)

    swap(old, new)
    return partial(swap, new, old)


def as_integers(given: Any) -> tuple[int, ...] | None:
    items = given if type(given) in (list, tuple) else (given,)
    whole = all(type(x) is int or isinstance(x, np.integer) for x in items)
    return tuple(map(int, items)) if whole else None


@cache
def device_finder() -> Callable[[], int]:
    """A quick function for the current device."""
    cuda = runtime()
    return cuda.current_device if cuda.device_count > 1 else int


def current_device() -> int:
    return device_finder()()


def are_ours_to_run(*arrays: Any) -> bool:
    """CuPy would work on the current device, or under cupy.fuse not at all."""
    device = current_device()
    return all(x.data.device_id == device for x in arrays) and not fusion.is_fusing()
