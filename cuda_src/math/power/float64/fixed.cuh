// Fixed-point numbers of many words. A *unit* is the weight of the last bit.
//
// They live in local memory and change in place, through calls. Held in registers, they would
// double the registers of the whole kernel, for the sake of one power in a million.
#pragma once
#include "common/pack.cuh"

// Sums wrap, so they may be negative on the way; factors may not. The other operand of each
// operation is a Fixed's words, or a table's row.
template <int Words>
struct Fixed {
  static constexpr int fraction_bits = 32 * (Words - 1);
  uint32 word[Words];  // the whole part, then the fraction

  // For 0 <= x < 2^32, cut off at the last word.
  __device__ __noinline__ explicit Fixed(double x) {
#pragma unroll 1
    for (int i = 0; i < Words; ++i) {
      word[i] = uint32(x);
      x = (x - word[i]) * 0x1p32;
    }
  }

  INLINE operator const uint32*() const { return word; }

  INLINE double roughly() const { return int32(word[0]) + word[1] * 0x1p-32; }

  // 2^62 times a number under 4, cut off.
  INLINE uint64 top_digits() const {
    return uint64(word[0]) << 62 | uint64(word[1]) << 30 | word[2] >> 2;
  }

  // Becomes own_sign * itself + sign * other.
  __device__ __noinline__ void combine(int own_sign, int sign, const uint32* other) {
    int64 carry = 0;
#pragma unroll 2
    for (int i = Words - 1; i >= 0; --i) {
      carry += own_sign * int64(word[i]) + sign * int64(other[i]);
      word[i] = uint32(carry);
      carry >>= 32;
    }
  }

  INLINE void operator+=(const uint32* other) { combine(1, 1, other); }
  INLINE void operator-=(const uint32* other) { combine(1, -1, other); }
  INLINE void negate_if(bool negative) { combine(negative ? -1 : 1, 0, word); }

  // Low by less than a unit. It takes the other's words from the last, and drops a word of the sum
  // for each.
  __device__ __noinline__ void operator*=(const uint32* other) {
    // A kernel cannot end before its slowest thread, so the shorter numbers are worth unrolling.
    constexpr int unrolled = Words <= 6 ? Words : 1;
    uint32 sum[1 + Words] = {};  // the first is the overflow
#pragma unroll unrolled
    for (int row = Words - 1; row >= 0; --row) {
      uint64 carry = 0;
#pragma unroll unrolled
      for (int i = Words - 1; i >= 0; --i) {
        carry += uint64(word[i]) * other[row] + sum[i];
        sum[i + 1] = uint32(carry);
        carry >>= 32;
      }
      sum[0] = uint32(carry);
    }
#pragma unroll unrolled
    for (int i = 0; i < Words; ++i) word[i] = sum[i + 1];
  }
};
