// Fixed-point numbers of many words. A *unit* is the weight of the last bit.
#pragma once
#include "common/pack.cuh"

// Sums wrap, so they may be negative on the way; factors may not.
template <int Words>
struct Fixed {
  static constexpr int fraction_bits = 32 * (Words - 1);
  uint32 word[Words];  // the whole part, then the fraction

  // For 0 <= x < 2^32, cut off at the last word.
  static INLINE Fixed of(double x) {
    Fixed result;
    UNROLL for (int i = 0; i < Words; ++i) {
      result.word[i] = uint32(x);
      x = (x - result.word[i]) * 0x1p32;
    }
    return result;
  }

  static INLINE Fixed of(const uint32* table_row) {
    Fixed result;
    UNROLL for (int i = 0; i < Words; ++i) result.word[i] = table_row[i];
    return result;
  }

  INLINE double roughly() const { return int32(word[0]) + word[1] * 0x1p-32; }

  // 2^62 times a number under 4, cut off.
  INLINE uint64 top_digits() const {
    return uint64(word[0]) << 62 | uint64(word[1]) << 30 | word[2] >> 2;
  }

  INLINE Fixed plus(Fixed other, int sign) const {
    Fixed result;
    int64 carry = 0;
    UNROLL for (int i = Words - 1; i >= 0; --i) {
      carry += word[i] + sign * int64(other.word[i]);
      result.word[i] = uint32(carry);
      carry >>= 32;
    }
    return result;
  }

  INLINE Fixed operator+(Fixed other) const { return plus(other, 1); }
  INLINE Fixed operator-(Fixed other) const { return plus(other, -1); }
  INLINE Fixed negated_if(bool negative) const { return negative ? Fixed{} - *this : *this; }
};

// Low by less than a unit. It takes b's words from the last, and drops a word of the sum for each.
template <int Words>
__device__ __noinline__ Fixed<Words> operator*(Fixed<Words> a, Fixed<Words> b) {
  Fixed<Words> sum = {};
  uint32 overflow = 0;
  UNROLL for (int row = Words - 1; row >= 0; --row) {
    uint64 carry = 0;
    UNROLL for (int i = Words - 1; i >= 0; --i) {
      carry += uint64(a.word[i]) * b.word[row] + (i ? sum.word[i - 1] : overflow);
      sum.word[i] = uint32(carry);
      carry >>= 32;
    }
    overflow = uint32(carry);
  }
  return sum;
}
