"""How the hooks get into CuPy. requirements.py lists the internals that they rest on."""

from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

import ml_dtypes
import numpy as np

from ..._core.dtypes import PYTHON_SCALARS
from ..._runtime.driver import import_cupy, runtime

cupy = import_cupy()
ndarray, fusion = cupy.ndarray, cupy._core._fusion_thread_local
Undo = Callable[[], None]
Hook = Callable[[], Undo]  # which puts itself in place

SCALARS = {*PYTHON_SCALARS, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")}
if "EE->E" in cupy.add.types:  # its loops for bfloat16 need NumPy 2.1.2
    SCALARS.add(ml_dtypes.bfloat16)
SCALAR_IDS = {*map(id, SCALARS)}  # since a class with a metaclass of its own may not be hashable
# Earlier versions compare bfloat16 as float32, and so take subnormals for zero.
COMPARES_BFLOAT16_EXACTLY = np.lib.NumpyVersion(cupy.__version__) >= "14.3.0"


def is_scalar(x: Any) -> bool:
    """Of one of those very types."""
    return id(type(x)) in SCALAR_IDS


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
        # A method is pickled under these names.
        method.__module__, method.__name__ = ndarray.__module__, name
        method.__qualname__ = f"{ndarray.__qualname__}.{name}"
        setattr(ndarray, name, method)

    def undo() -> None:
        for name in methods:
            delattr(ndarray, name)

    return undo


def _forwarding(*arguments: Any, _hook: Any, **keywords: Any) -> Any:
    return _hook(*arguments, **keywords)


def divert(function: FunctionType, hook: Callable[..., Any]) -> Undo:
    """Has a function call `hook`, with its own former self as one more argument before the rest.

    It stays the same object. So it still pickles, and a name that was imported earlier is caught.
    """
    code, defaults = function.__code__, function.__kwdefaults__
    own = FunctionType(code, function.__globals__, None, function.__defaults__)
    own.__kwdefaults__ = defaults
    # In this order, it can be called from another thread at any point.
    function.__kwdefaults__ = {**(defaults or {}), "_hook": partial(hook, own)}
    function.__code__ = _forwarding.__code__.replace(co_name=code.co_name)
    vars(function)["__wrapped__"] = own  # for its signature and source

    def undo() -> None:
        del vars(function)["__wrapped__"]
        function.__code__, function.__kwdefaults__ = code, defaults

    return undo


def are_ours_to_run(*arrays: Any) -> bool:
    """CuPy would work on the current device, or under cupy.fuse not at all."""
    device = runtime().current_device()
    return all(x.data.device_id == device for x in arrays) and not fusion.is_fusing()
