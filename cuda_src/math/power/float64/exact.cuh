// Finds the powers that have at most 64 bits, which include every exact result and every tie.
//
// The conditions are Lauter and Lefevre's. With x = m 2^e for an odd m, and y = n / 2^f in lowest
// terms, either m = 1 and e y is whole; or y is positive, and x is a 2^f-th power.
#pragma once
#include "math/power/float64/dyadic.cuh"

// For a positive x and |y log2 x| < 2000. The digits are 0 if the power has more bits.
INLINE Dyadic short_power(double x, double y) {
  constexpr Dyadic none = {};
  Dyadic base = Dyadic::of(x);
  if (base.digits == 1) {
    const double log2 = base.exponent, whole = rint(log2 * y);
    return fma(log2, y, -whole) == 0 ? Dyadic{1, int(whole)} : none;
  }
  if (y < 0 || y > 40) return none;  // 3^41 has 65 bits
#pragma unroll 1
  for (; rint(y) != y; y *= 2) {
    const uint64 root = uint32(sqrt(double(base.digits)));
    if (base.exponent % 2 || root * root != base.digits) return none;
    base = {root, base.exponent / 2};
  }
  uint64 digits = 1;
#pragma unroll 1
  for (int n = int(y); n; --n) {
    if (__umul64hi(digits, base.digits)) return none;
    digits *= base.digits;
  }
  return {digits, base.exponent * int(y)};
}
