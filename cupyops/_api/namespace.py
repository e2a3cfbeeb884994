"""The public functions on arrays, under the package's own name."""

from .asarray import asarray
from .copies import ascontiguousarray, asfortranarray, copyto
from .explain import explain
from .powers import float_power, power
from .transposes import matrix_transpose, permute_dims, transpose

pow = power

__all__ = [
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
    globals()[_name].__module__ = "cupyops"
