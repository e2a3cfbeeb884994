// The 8-bit floats, with the values of ml_dtypes' astype: ties go to even, and nothing saturates.
#pragma once
#include "common/pack.cuh"

struct E4m3 {  // float8_e4m3fn, which has no infinity
  uint8 bits;
  static constexpr int fraction_bits = 3, bias = 7;
  static constexpr float largest_rounded = 464;  // to a finite value
  static constexpr uint32 overflow = 0x7f, nan = 0x7f;
};

struct E5m2 {
  uint8 bits;
  static constexpr int fraction_bits = 2, bias = 15;
  static constexpr float largest_rounded = 0x1.dffffep15f;
  static constexpr uint32 overflow = 0x7c, nan = 0x7e;
};

template <class T>
constexpr bool is_8_bit_float = same<T, E4m3> || same<T, E5m2>;

INLINE float float8_to_float(E5m2 x) { return half_to_float(x.bits << 8); }

INLINE float float8_to_float(E4m3 x) {
  const int size = x.bits & 0x7f;
  return half_to_float((x.bits & 0x80) << 8 | (size == E4m3::nan ? 0x7e00 : size << 7)) * 256;
}

template <class T>
INLINE T float_to_float8(float x) {
  constexpr int dropped = 23 - T::fraction_bits;
  // Adding this leaves a subnormal's digits in the lowest bits, rounded.
  constexpr float shift = 1 << (dropped + 1 - T::bias);
  const uint32 sign = bit_cast<uint32>(x) >> 24 & 0x80, size = bit_cast<uint32>(x) & 0x7fffffff;
  if (!(fabs(x) <= T::largest_rounded)) return {uint8(sign | (x != x ? T::nan : T::overflow))};
  if (size < (128 - T::bias) << 23) return {uint8(sign | bit_cast<uint32>(fabs(x) + shift))};
  const uint32 rounded = (size + (1 << dropped) / 2 - 1 + (size >> dropped & 1)) >> dropped;
  return {uint8(sign | (rounded - ((127 - T::bias) << T::fraction_bits)))};
}

template <class T, int N>
INLINE Pack<T, N> floats_to_float8s(Pack<float, N> x) {
#ifdef CUPYOPS_NATIVE_FLOAT8
  // The instruction saturates, so it serves only where nothing overflows.
  if constexpr (N % 2 == 0) {
    bool fit = true;
    UNROLL for (int i = 0; i < N; ++i) fit &= fabs(x[i]) <= T::largest_rounded;
    if (fit) {
      return bit_cast<Pack<T, N>>(generate<N / 2>(
          [&](int i) { return saturate_to_float8s<same<T, E4m3>>(x[2 * i], x[2 * i + 1]); }));
    }
    keep_branch();
  }
#endif
  return generate<N>([&](int i) { return float_to_float8<T>(x[i]); });
}
