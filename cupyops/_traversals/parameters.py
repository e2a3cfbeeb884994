"""Kernel parameters, as cuda_src/common declares them: C++ types with named fields."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core.layout import Layout, ceil_div
from .._core.symbols import packed

# Index maps have room for a few terms or for any array's: one term an axis, each of 2 or more.
_FEW_TERMS, _MANY_TERMS = 8, 42
# Tiles and vectors compute offsets a little past an array's end.
NARROW_INDEX_LIMIT = 2**31 - 2**20
_WORDS_IN_A_TERM = 3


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

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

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


def _magic_and_shift(divisor: int, bits: int) -> tuple[int, int]:
    shift = (divisor - 1).bit_length()
    return -((-1 << (bits - 1 + shift)) // divisor), shift


def _fields_of(structs: Mapping[str, Struct]) -> list[Field]:
    return [field for part in structs.values() for field in part.fields.values()]


class Parameters(NamedTuple):
    """A kernel's first argument: named structs, one after another, in words of one width."""

    structs: Mapping[str, Struct]
    index_bits: int
    max_terms: int

    @classmethod
    def of(cls, structs: Mapping[str, Struct], layouts: Iterable[Layout]) -> "Parameters":
        """The words are wide enough to index `layouts`."""
        spans = [(layout.size, *layout.bounds) for layout in layouts]
        limit = NARROW_INDEX_LIMIT
        narrow = all(size < limit and high - low < limit for size, low, high in spans)
        needed = max(
            [len(f.terms) for f in _fields_of(structs) if isinstance(f, IndexMap)], default=0
        )
        return cls(
            structs, 32 if narrow else 64, _FEW_TERMS if needed <= _FEW_TERMS else _MANY_TERMS
        )

    def _words(self, field: Field) -> Sequence[int]:
        if isinstance(field, IndexMap):
            bits = 32 if isinstance(field, SmallMap) else self.index_bits
            words = [field.unit_weight, len(field.terms)]
            for size, weight in field.terms:
                words += *_magic_and_shift(size, bits), weight
            return words + [0] * _WORDS_IN_A_TERM * (self.max_terms - len(field.terms))
        if isinstance(field, Divisor):
            return _magic_and_shift(field.value, self.index_bits)
        if isinstance(field, SmallDivisor):
            return field.value, field.value and ceil_div(2**31, field.value)
        return field if isinstance(field, tuple) else [field]

    def _words_in(self, field: Field) -> int:
        if isinstance(field, tuple):
            return 2 if type(field) in (Divisor, SmallDivisor) else len(field)
        return 2 + _WORDS_IN_A_TERM * self.max_terms if isinstance(field, IndexMap) else 1

    @property
    def size(self) -> int:
        return sum(map(self._words_in, _fields_of(self.structs))) * self.index_bits // 8

    def packed(self) -> bytes:
        words: list[int] = []
        for field in _fields_of(self.structs):
            words += [field] if type(field) is int else self._words(field)
        return packed(words, self.index_bits)

    def words(self) -> tuple[int, ...]:
        return tuple(np.frombuffer(self.packed(), f"u{self.index_bits // 8}").tolist())

    def spans(self) -> Iterator[tuple[str, range]]:
        """The bytes that each "struct.field" is packed into."""
        end = 0
        for struct_name, part in self.structs.items():
            for name, field in part.fields.items():
                start, end = end, end + self._words_in(field) * self.index_bits // 8
                yield f"{struct_name}.{name}", range(start, end)
