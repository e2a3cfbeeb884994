// Whole numbers times powers of two, and their rounding to float64.
#pragma once
#include "common/pack.cuh"

struct Dyadic {
  uint64 digits;
  int exponent;

  // With odd digits, for a positive, finite x.
  static INLINE Dyadic of(double x) {
    constexpr uint64 hidden = uint64(1) << 52;
    const int field = bit_cast<uint64>(x) >> 52;
    const uint64 digits = bit_cast<uint64>(x) % hidden + (field ? hidden : 0);
    const int zeros = __ffsll(digits) - 1;
    return {digits >> zeros, max(field, 1) - 1075 + zeros};
  }

  // Once, with ties to even, for a positive number under 2^2000.
  __device__ __noinline__ double rounded() const {
    const int zeros = __clzll(digits);
    const uint64 full = digits << zeros;
    const int ulp_exponent = max(exponent - zeros + 11, -1074);
    const int dropped = ulp_exponent - (exponent - zeros);
    if (dropped > 64) return 0;
    const uint64 halves = full >> (dropped - 1), kept = halves / 2;
    const bool past_half = full << (65 - dropped);
    const bool up = halves % 2 && (past_half || kept % 2);
    // The hidden bit, and any carry, add themselves to the exponent field.
    const uint64 bits = (uint64(ulp_exponent + 1074) << 52) + kept + up;
    return bit_cast<double>(min(bits, uint64(0x7ff) << 52));
  }
};

// What the two ends of an interval round to.
struct Bracket {
  double below, above;

  // From the top 60 bits or more of each end. A last bit of 1 stands for those that were cut off.
  static INLINE Bracket of(uint64 lower, uint64 upper, int exponent) {
    return {Dyadic{lower | 1, exponent}.rounded(), Dyadic{upper | 1, exponent}.rounded()};
  }

  INLINE bool decided() const { return below == above; }
};
