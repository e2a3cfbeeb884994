"""Kernel parameters, as cuda_src/common declares them: C++ types with named fields."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core.dtypes import CONVERTIBLE, DType
from .._core.layout import Layout, ceil_div

# Index maps have room for a few terms or for any array's: one term an axis, each of 2 or more.
_FEW_TERMS, _MANY_TERMS = 8, 42
# Tiles and vectors compute offsets a little past an array's end.
NARROW_INDEX_LIMIT = 2**31 - 2**20
_WORDS_IN_A_TERM = 3


@lru_cache(maxsize=64)  # NumPy works a dtype's name out afresh each time
def cpp_type(dtype: DType) -> str:
    return CONVERTIBLE.get(dtype.name) or f"Raw<{dtype.itemsize}>"


class Divisor(NamedTuple):
    value: int


class SmallDivisor(NamedTuple):
    """One for counts within a tile. By 0, every quotient is 0."""

    value: int


class Bounds(NamedTuple):
    low: int
    high: int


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


Field: TypeAlias = int | Divisor | SmallDivisor | tuple[int, ...] | IndexMap  # Bounds is a tuple


class Struct(NamedTuple):
    """A C++ type, and its fields in the order that it declares them."""

    cpp: str
    fields: Mapping[str, Field] = {"unused": 0}  # C++ has no empty struct


@lru_cache(maxsize=1024)
def _magic_and_shift(divisor: int, bits: int) -> tuple[int, int]:
    shift = (divisor - 1).bit_length()
    return -((-1 << (bits - 1 + shift)) // divisor), shift


class Parameters:
    """A kernel's first argument: named structs, one after another, in words of one width."""

    def __init__(self, structs: Mapping[str, Struct], layouts: Iterable[Layout]) -> None:
        """The words are wide enough to index `layouts`."""
        self.structs = structs
        spans = [(layout.size, *layout.bounds) for layout in layouts]
        reach = max(max(size, high - low) for size, low, high in spans)
        self.index_bits = 32 if reach < NARROW_INDEX_LIMIT else 64
        self._fields = [field for part in structs.values() for field in part.fields.values()]
        needed = max([len(f.terms) for f in self._fields if isinstance(f, IndexMap)], default=0)
        self.max_terms = _FEW_TERMS if needed <= _FEW_TERMS else _MANY_TERMS

    def _words(self, field: Field) -> tuple[list[int], int]:
        """A field's words, and how many unused ones follow them."""
        if isinstance(field, IndexMap):
            bits = 32 if isinstance(field, SmallMap) else self.index_bits
            words = [field.unit_weight, len(field.terms)]
            for size, weight in field.terms:
                words += _magic_and_shift(size, bits)
                words.append(weight)
            return words, _WORDS_IN_A_TERM * (self.max_terms - len(field.terms))
        if isinstance(field, Divisor):
            return list(_magic_and_shift(field.value, self.index_bits)), 0
        if isinstance(field, SmallDivisor):
            return [field.value, field.value and ceil_div(2**31, field.value)], 0
        return list(field) if isinstance(field, tuple) else [field], 0

    def packed(self) -> bytes:
        word_bytes, code = (4, "I") if self.index_bits == 32 else (8, "Q")
        mask = (1 << self.index_bits) - 1
        everything: list[int] = []
        layout = "="
        for field in self._fields:
            words, unused = self._words(field)
            everything += words
            layout += f"{len(words)}{code}{unused * word_bytes}x"
        return struct.Struct(layout).pack(*[word & mask for word in everything])

    def words(self) -> tuple[int, ...]:
        return tuple(np.frombuffer(self.packed(), f"u{self.index_bits // 8}").tolist())

    def spans(self) -> Iterator[tuple[str, range]]:
        """The bytes that each "struct.field" is packed into."""
        end = 0
        for struct_name, part in self.structs.items():
            for name, field in part.fields.items():
                words, unused = self._words(field)
                start, end = end, end + (len(words) + unused) * self.index_bits // 8
                yield f"{struct_name}.{name}", range(start, end)
