"""NumPy's power and transpose on the GPU, at the speed of a memory copy."""

from typing import TYPE_CHECKING

from ._api.accelerate import accelerate
from ._api.asarray import asarray
from ._api.copies import ascontiguousarray, asfortranarray, copyto
from ._api.explain import explain
from ._api.powers import float_power, power
from ._api.transposes import matrix_transpose, permute_dims, transpose

__version__ = "0.2.0"

pow = power

# ndarray is left out, so that `from cupyops import *` needs no CuPy.
__all__ = [
    "accelerate",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "copyto",
    "explain",
    "float_power",
    "matrix_transpose",
    "permute_dims",
    "pow",
    "power",
    "transpose",
]

# Pickles record these, and users keep pickles, so they must not name a private module.
for _name in __all__:
    globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from ._api.ndarray import ndarray as ndarray
else:

    def __getattr__(name: str) -> type:
        if name == "ndarray":
            from ._api.ndarray import ndarray

            return ndarray
        raise AttributeError(f"module 'cupyops' has no attribute {name!r}")


del TYPE_CHECKING
