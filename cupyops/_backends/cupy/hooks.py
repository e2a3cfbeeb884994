"""CuPy's hooks, by the names of what they stand in for."""

from collections.abc import Callable

from .copy_hooks import hook_asfortranarray, hook_elementwise_copy
from .internals import Undo
from .power_hooks import hook_operators, hook_power


def hooks() -> dict[str, Callable[[], Undo]]:
    return {
        "elementwise_copy": hook_elementwise_copy,
        "asfortranarray": hook_asfortranarray,
        "power": hook_power,
        "ndarray.__pow__": hook_operators,
    }
