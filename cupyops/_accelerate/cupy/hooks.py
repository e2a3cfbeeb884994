"""CuPy's hooks, by the names of what they stand in for."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from ..._runtime.nvrtc import hook as nvrtc_hook
from . import requirements

# Each family's module, and what that reads. Only if CuPy has all of that is the module imported.
_FAMILIES = {
    "ufuncs": ("ufunc_hook", requirements.UFUNCS),
    "ndarray's operators": ("operator_hooks", requirements.UFUNCS),
    "ndarray's methods": ("method_hooks", requirements.GROUPS),
    "joins": ("join_hooks", requirements.EVERY_CALL),
    "reductions": ("function_hooks", requirements.REDUCTIONS),
}


def _refuse(why: str) -> Callable[[], None]:
    raise AttributeError(why)


def hooks() -> dict[str, Any]:
    """Each puts itself in place, and returns what undoes that."""
    found: dict[str, Any] = {"compiles": nvrtc_hook.install}
    for family, (module, paths) in _FAMILIES.items():
        if why := requirements.lacking(paths):
            found[family] = partial(_refuse, why)
        else:
            found |= import_module(f".{module}", __package__).hooks()
    return found
