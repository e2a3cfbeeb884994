"""The dtypes that the kernels compute in, and the bytes that any dtype occupies."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
# A dtype; or int, float or complex for a Python scalar, which is weak in promotion.
Kind: TypeAlias = DType | type

PYTHON_SCALARS = (bool, int, float, complex)

# Each dtype of numbers, with its type in cuda_src/math/numbers.cuh.
NUMBERS = {
    "bool": "Bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float16": "Half",
    "bfloat16": "Bfloat",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}
# Those that can be converted and blended, but not raised to a power.
FLOAT8 = {"float8_e4m3fn": "E4m3", "float8_e5m2": "E5m2"}
CONVERTIBLE = NUMBERS | FLOAT8


@lru_cache(maxsize=64)  # NumPy works a dtype's name out afresh each time
def cpp_type(dtype: DType) -> str:
    return CONVERTIBLE.get(dtype.name) or f"Raw<{dtype.itemsize}>"


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def real_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def anonymous(itemsize: int) -> DType:
    """Bytes with no meaning, which can only be copied."""
    return np.dtype(f"V{itemsize}")


def kind_of(operand: Any) -> Kind:
    if type(operand) is bool:
        return np.dtype(bool)
    return type(operand) if type(operand) in PYTHON_SCALARS else operand.dtype


def native_kind_of(operand: Any) -> Kind:
    kind = kind_of(operand)
    return native(kind) if isinstance(kind, np.dtype) else kind


def _owned_bytes(dtype: DType) -> np.ndarray:
    if dtype.subdtype:
        element, shape = dtype.subdtype
        return np.tile(_owned_bytes(element), np.prod(shape, dtype=int))
    owned = np.full(dtype.itemsize, dtype.fields is None)
    for field, offset, *_ in (dtype.fields or {}).values():
        owned[offset : offset + field.itemsize] |= _owned_bytes(field)
    return owned


def owned_spans(dtype: DType) -> list[range]:
    """The bytes of an element that are its own. A view of some fields has others in its gaps."""
    if dtype.fields is None:
        return [range(dtype.itemsize)]
    edges = np.flatnonzero(np.diff(_owned_bytes(dtype), prepend=False, append=False)).tolist()
    return list(map(range, edges[::2], edges[1::2]))
