"""How the hooks get into CuPy. It rests on internals, and was tried on CuPy 14.2."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from ..._core.dtypes import NUMBERS, DType
from ..._runtime.driver import import_cupy, runtime

cupy = import_cupy()
ndarray = cupy.ndarray
Undo = Callable[[], None]


def rebind(names: tuple[str, ...], old: Any, new: Any) -> None:
    """In each of CuPy's modules. Its compiled ones look their globals up too."""
    for title, module in sys.modules.copy().items():
        for name in names if title.partition(".")[0] in ("cupy", "cupyx") else ():
            if getattr(module, "__dict__", {}).get(name) is old:
                setattr(module, name, new)


def replace_ufunc(original: Any, names: tuple[str, ...], call: Callable[..., Any]) -> Undo:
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
    rebind(names, original, stand_in)

    def undo() -> None:
        rebind(names, stand_in, original)
        kind.__call__ = staticmethod(original)  # for whoever has imported it meanwhile

    return undo


def are_ours_to_run(*operands: Any) -> bool:
    """CuPy would work on the current device, or under cupy.fuse not at all."""
    cuda = runtime()
    if cuda.device_count > 1:
        device = cuda.current_device()
        if any(x.data.device_id != device for x in operands if type(x) is ndarray):
            return False
    return not cupy._core._fusion_thread_local.is_fusing()


@cache
def is_number(dtype: DType) -> bool:
    return dtype.name in NUMBERS and dtype.isnative
