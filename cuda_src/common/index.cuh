// Index arithmetic on run-time shapes, with no division instruction.
// Every field of every parameter struct is one Index wide, so the planner packs a list of words.
// It names the fields as they are named here, and a test compares the offsets.
#pragma once
#include "common/specialised.cuh"
#include "common/tuple.cuh"

// A kernel's parameters: how it walks, and an accessor for each operand.
template <class Traversal, class... Accessors>
struct Planned {
  static constexpr int operand_count = sizeof...(Accessors);
  Traversal traversal;
  Tuple<Accessors...> operands;
};

INLINE uint32 multiply_high(uint32 a, uint32 b) { return __umulhi(a, b); }
INLINE uint64 multiply_high(uint64 a, uint64 b) { return __umul64hi(a, b); }

// Division by an invariant (Granlund and Montgomery). Indices leave the top bit free, and doubling
// them lets the magic number fit a word for every divisor, 1 included.
template <class Count>
struct DivisorOf {
  Index magic, shift;

  INLINE Count quotient(Count n) const { return multiply_high(2 * n, Count(magic)) >> int(shift); }
};
using Divisor = DivisorOf<Index>;

// The same without the shift, for counts within a tile: exact while n * value < 2^31.
struct SmallDivisor {
  Index value, magic;

  INLINE int quotient(int n) const { return __umulhi(2 * n, uint32(magic)); }
};

// Splits a flat index into coordinates and sums coordinate * stride. The sum telescopes into
// weight * (index / inner size) per axis, so no division waits for another.
template <class Count>
struct MapOf {
  struct Term {
    DivisorOf<Count> inner_size;
    Index weight;
  };
  Index unit_weight, term_count;
  Term terms[MAX_TERMS];

  // Several at once, so that they share the loop and its loads of the terms.
  template <int N>
  INLINE Pack<Offset, N> operator()(const Pack<Count, N>& indices) const {
    Pack<Offset, N> sums;
    UNROLL for (int i = 0; i < N; ++i) sums[i] = indices[i] * unit_weight;
    UNROLL_IF_SPECIALISED for (int k = 0; k < (specialised ? MAX_TERMS : int(term_count)); ++k) {
      if (specialised && k >= int(term_count)) break;
      UNROLL for (int i = 0; i < N; ++i) {
        sums[i] = Index(sums[i]) + terms[k].inner_size.quotient(indices[i]) * terms[k].weight;
      }
    }
    return sums;
  }

  // Programs wait for kernels that use only this, and those compile a tenth sooner without packs.
  INLINE Offset operator()(Count index) const {
    const int count = specialised || MAX_TERMS == 1 ? MAX_TERMS : int(term_count);
    Index sum = index * unit_weight;  // a term that is not counted has no weight
    UNROLL_IF_SPECIALISED for (int k = 0; k < count; ++k) {
      sum += terms[k].inner_size.quotient(index) * terms[k].weight;
    }
    return sum;
  }
};
using IndexMap = MapOf<Index>;
// Blocks, and places within a tile, count in 32 bits however large the array.
using SmallMap = MapOf<uint32>;

// The bytes that an array spans, relative to its first element.
struct Bounds {
  Offset low, high;

  INLINE bool hold(Offset start, int bytes) const { return start >= low && start + bytes <= high; }
};
