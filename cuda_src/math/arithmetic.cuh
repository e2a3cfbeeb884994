// NumPy's arithmetic on two operands of one dtype. Each real operation rounds once.
#pragma once
#include "math/numbers.cuh"

INLINE float rounded_product(float a, float b) { return ieee_multiply(a, b); }
INLINE float rounded_sum(float a, float b) { return ieee_add(a, b); }
INLINE double rounded_product(double a, double b) { return a * b; }
INLINE double rounded_sum(double a, double b) { return a + b; }

template <class F>
INLINE F negated(F x) {
  using Bits = Choose<same<F, float>, uint32, uint64>;
  return bit_cast<F>(bit_cast<Bits>(x) ^ Bits(1) << (8 * sizeof(F) - 1));
}

struct Multiply {
  template <class T>
  INLINE T operator()(T a, T b) const {
    if constexpr (same<T, Bool>) {
      return {a.bits && b.bits};
    } else if constexpr (is_integer<T>) {
      return T(uint64(a) * uint64(b));
    } else if constexpr (is_complex<T>) {
      return {rounded_sum(rounded_product(a.re, b.re), negated(rounded_product(a.im, b.im))),
              rounded_sum(rounded_product(a.re, b.im), rounded_product(a.im, b.re))};
    } else {
      return rounded_product(a, b);
    }
  }
};

struct Add {
  template <class T>
  INLINE T operator()(T a, T b) const {
    if constexpr (same<T, Bool>) {
      return {a.bits || b.bits};
    } else if constexpr (is_integer<T>) {
      return T(uint64(a) + uint64(b));
    } else if constexpr (is_complex<T>) {
      return {rounded_sum(a.re, b.re), rounded_sum(a.im, b.im)};
    } else {
      return rounded_sum(a, b);
    }
  }
};

template <class Operation, class T, int N>
INLINE Pack<T, N> arithmetic(Pack<T, N> a, Pack<T, N> b) {
  // float32 has over twice the digits of the shorter floats, so rounding through it changes
  // nothing.
  using Working = Choose<is_16_bit_float<T> || is_8_bit_float<T>, float, T>;
  const auto x = convert_all<Working>(a), y = convert_all<Working>(b);
  return convert_all<T>(generate<N>([&](int i) { return Operation()(x[i], y[i]); }));
}

template <class T, int N>
INLINE Pack<T, N> conjugate(Pack<T, N> z) {
  UNROLL for (int i = 0; i < N; ++i) z[i].im = negated(z[i].im);
  return z;
}

template <class T, int N>
INLINE Pack<T, N> where(Pack<Bool, N> condition, Pack<T, N> a, Pack<T, N> b) {
  return generate<N>([&](int i) { return condition[i].bits ? a[i] : b[i]; });
}

template <class T, int N>
INLINE Pack<Bool, N> is_negative(Pack<T, N> x) {
  return generate<N>([&](int i) { return Bool{x[i] < 0}; });
}
