// Tables in shared memory, and the bit fields that index them.
#pragma once
#include "math/numbers.cuh"
#include "math/power/tables.cuh"

// The block must synchronize before it reads the copy.
template <class Table>
INLINE void share_table(const Table& table) {
#pragma unroll 1
  for (int i = threadIdx.x; i < int(sizeof(Table) / 16); i += blockDim.x) {
    reinterpret_cast<uint4*>(&shared_table<Table>())[i] = reinterpret_cast<const uint4*>(&table)[i];
  }
}

// The 32 bits that hold the sign and the exponent.
INLINE uint32 top_word(float x) { return bit_cast<uint32>(x); }
INLINE uint32 top_word(double x) { return bit_cast<uint2>(x).y; }
INLINE uint32 low_word(float x) { return bit_cast<uint32>(x); }
INLINE uint32 low_word(double x) { return bit_cast<uint2>(x).x; }

INLINE float add_to_top(float x, uint32 change) { return bit_cast<float>(top_word(x) + change); }
INLINE double add_to_top(double x, uint32 change) {
  return bit_cast<double>(uint2{low_word(x), top_word(x) + change});
}

INLINE float flip_top(float x, uint32 bits) { return bit_cast<float>(top_word(x) ^ bits); }
INLINE double flip_top(double x, uint32 bits) {
  return bit_cast<double>(uint2{low_word(x), top_word(x) ^ bits});
}

template <class F>
INLINE F from_top(uint32 word) {
  return add_to_top(F(0), word);
}

// Fraction bits in the top word.
template <class F>
constexpr int top_fraction_bits = same<F, float> ? 23 : 20;

// x = 2^k * z, with z near 1 and 1 itself in the middle of one of the table's intervals.
template <class F, int TableBits>
struct Reduced {
  static constexpr int index_shift = top_fraction_bits<F> - TableBits;
  F z;
  int shifted_k;  // k << top_fraction_bits
  int index;

  INLINE explicit Reduced(F x) {
    constexpr uint32 one = same<F, float> ? 0x3f800000 : 0x3ff00000;
    constexpr uint32 start = one - (19 << top_fraction_bits<F> >> 5) - (1 << index_shift >> 1);
    const uint32 distance = top_word(x) - start;
    shifted_k = distance & (~0u << top_fraction_bits<F>);
    index = distance >> index_shift & ((1 << TableBits) - 1);
    z = add_to_top(x, -uint32(shifted_k));
  }
};

// Adding this rounds to a whole number, which then stands in the sum's low bits.
template <class F>
constexpr F rounding_shift = same<F, float> ? 0x1.8p23 : 0x1.8p52;

// Multiplies by 2^(n >> TableBits). The exponent field wraps if that is out of range.
template <int TableBits, class F>
INLINE F scale_wrapping(F x, uint32 n) {
  // The compiler would turn a plain shift to and fro into a mask, which costs one more instruction.
  return add_to_top(x, __funnelshift_r(n, 0, TableBits) << top_fraction_bits<F>);
}
