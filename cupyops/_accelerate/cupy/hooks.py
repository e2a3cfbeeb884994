"""CuPy's hooks, by the names of what they stand in for."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from . import requirements

Hook = Callable[[], Callable[[], None]]  # it returns what undoes it

# Each family's module, and what that reads. Only if CuPy has all of that is the module imported.
_FAMILIES = {
    "ufuncs": ("ufunc_hook", requirements.UFUNCS),
    "ndarray's operators": ("operator_hooks", requirements.UFUNCS),
    "joins": ("function_hooks", requirements.EVERY_CALL),
    "reductions": ("reduction_hooks", requirements.REDUCTIONS),
}


def _refuse(why: str) -> Callable[[], None]:
    raise AttributeError(why)


def hooks() -> dict[str, Hook]:
    found: dict[str, Hook] = {}
    for family, (module, paths) in _FAMILIES.items():
        if why := requirements.lacking(paths):
            found[family] = partial(_refuse, why)
        else:
            found |= import_module(f".{module}", __package__).HOOKS
    return found
