// float32 to a whole power from 3 to 16, by multiplying pairs of floats. That takes a third of the
// instructions of a logarithm and an exponential, and errs by a hair over half an ulp.
#pragma once
#include "power/lookup.cuh"

// The low bits of such an exponent's fraction, which are all zero.
constexpr uint32 small_whole_mask = (1 << 20) - 1;

INLINE bool is_small_whole(float y) { return (y >= 3) & (y <= 16) & (rintf(y) == y); }

template <int N>
struct WholePowers {
  Pack<float, N> high, low;

  // From the exponents' top bit down. Leading zeros square an exact 1, so an element's bits do
  // not depend on its neighbours.
  INLINE WholePowers(Pack<float, N> x, Pack<int, N> n) {
    int bits = 1;
    UNROLL for (int i = 0; i < N; ++i) bits |= n[i];
    int bit = 1 << (31 - __clz(bits));
    UNROLL for (int i = 0; i < N; ++i) high[i] = n[i] & bit ? x[i] : 1, low[i] = 0;
#pragma unroll 1
    while (bit >>= 1) {
      UNROLL for (int i = 0; i < N; ++i) multiply(i, high[i], low[i] + low[i]);
      UNROLL for (int i = 0; i < N; ++i) {
        if (n[i] & bit) multiply(i, x[i], low[i]);
      }
    }
  }

  INLINE void multiply(int i, float factor, float small) {
    const float product = high[i] * factor;
    low[i] = fma(small, factor, fma(high[i], factor, -product));
    high[i] = product;
  }

  // Outside this range a low part may be flushed to zero, or the sum overflow.
  INLINE bool holds(int i, float x) const {
    return ((fabs(high[i]) > 0x1p-90f) & (fabs(high[i]) < 0x1p127f)) | is_zero(x);
  }

  INLINE float value(int i) const { return copysignf(high[i] + low[i], high[i]); }
};
