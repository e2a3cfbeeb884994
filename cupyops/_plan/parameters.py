"""Kernel arguments as cuda_src/common/index.cuh declares them: C++ types and a list of words."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from .layout import DType, Layout, ceil_div

# Index maps have room for a few terms or for any array's: one term an axis, each of 2 or more.
_FEW_TERMS, _MANY_TERMS = 8, 42
# Tiles and vectors compute offsets a little past an array's end.
_NARROW_INDEX_LIMIT = 2**31 - 2**20

CPP_TYPES = {
    "bool": "Bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float16": "Half",
    "bfloat16": "Bfloat",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


def cpp_type(dtype: DType) -> str:
    return CPP_TYPES.get(dtype.name) or f"Raw<{dtype.itemsize}>"


class Divisor(NamedTuple):
    value: int


class IndexMap:
    """Maps a flat index over (extent, stride) axes, innermost first, to an offset."""

    def __init__(self, axes: Iterable[tuple[int, int]]) -> None:
        self.unit_weight = 0
        self.terms: list[tuple[int, int]] = []  # (inner size, weight)
        size, wrapped = 1, 0
        for extent, stride in axes:
            if extent == 1:
                continue
            if size == 1:
                self.unit_weight = stride
            elif stride != wrapped:
                self.terms.append((size, stride - wrapped))
            size, wrapped = size * extent, extent * stride

    @classmethod
    def of(cls, layout: Layout) -> "IndexMap":
        return cls(zip(layout.shape, layout.strides))

    def __call__(self, index: np.ndarray) -> np.ndarray:
        offsets = index * self.unit_weight
        for size, weight in self.terms:
            offsets += index // size * weight
        return offsets


class SmallMap(IndexMap):
    """One whose indices are under 2**31."""


Field: TypeAlias = int | Divisor | IndexMap


def small_divisor(value: int) -> tuple[int, int]:
    return value, ceil_div(2**31, value)


class Struct(NamedTuple):
    """A C++ template instance, and its fields in the order that it declares them."""

    cpp: str
    fields: Sequence[Field] = (0,)  # C++ has no empty struct


class Packed(NamedTuple):
    index_bits: int
    max_terms: int
    data: bytes


def pack(structs: Sequence[Struct], layouts: Iterable[Layout]) -> Packed:
    """Lay `structs` out one after another, with indices wide enough for `layouts`."""
    reach = max(max(a.size, a.bounds[1] - a.bounds[0]) for a in layouts)
    bits = 32 if reach < _NARROW_INDEX_LIMIT else 64
    fields = [field for struct in structs for field in struct.fields]
    needed = max((len(f.terms) for f in fields if isinstance(f, IndexMap)), default=0)
    capacity = _FEW_TERMS if needed <= _FEW_TERMS else _MANY_TERMS

    def divisor(value: int, width: int) -> tuple[int, int]:
        shift = (value - 1).bit_length()
        return ceil_div(1 << (width - 1 + shift), value), shift

    words: list[int] = []
    for field in fields:
        if isinstance(field, IndexMap):
            words += field.unit_weight, len(field.terms)
            for size, weight in field.terms:
                words += *divisor(size, 32 if isinstance(field, SmallMap) else bits), weight
            words += [0] * (3 * (capacity - len(field.terms)))
        elif isinstance(field, Divisor):
            words += divisor(field.value, bits)
        else:
            words.append(field)
    mask = (1 << bits) - 1
    data = np.array([word & mask for word in words], f"u{bits // 8}").tobytes()
    return Packed(bits, capacity, data)
