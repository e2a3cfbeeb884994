// The product of floating-point numbers.
#pragma once
#include "reducers/sums.cuh"

template <class T>
INLINE T times_two_to(T x, int exponent) {
  if constexpr (is_complex<T>) {
    return {times_two_to(x.re, exponent), times_two_to(x.im, exponent)};
  } else if constexpr (same<T, float>) {
    return ldexpf(x, exponent);
  } else {
    return ldexp(x, exponent);
  }
}

// Gives x over the power of two that brings it near 1, and adds that power's exponent to `total`.
// A zero, an infinity and a NaN stay as they are.
template <class T>
INLINE T fraction_of(T x, int& total) {
  int exponent = 0;
  if constexpr (is_complex<T>) {
    fraction_of(ieee_max(magnitude(x.re), magnitude(x.im)), exponent);
    x = times_two_to(x, -exponent);
  } else if constexpr (same<T, float>) {
    x = frexpf(x, &exponent);
  } else {
    x = frexp(x, &exponent);
  }
  total += exponent;
  return x;
}

// One partial product may overflow and another be zero, which would give a NaN where another order
// of the work would not. So the exponents are summed apart.
template <class T>
struct GuardedProduct {
  static constexpr bool idempotent = false;
  static constexpr int64 beyond_any_range = 1 << 12;
  struct State {
    T fraction;
    int64 exponent;
  };

  static INLINE State identity() { return {ProductOf<T>::identity(), 0}; }

  template <int K, class Live, class Position>
  static INLINE State of(const Pack<T, K>& batch, Live live, Position position) {
    int exponent = 0;
    T product = ProductOf<T>::of(batch, live, position);
    if (!is_finite(product) || !convert<Bool>(product).bits) {  // it may have left the range
      const auto fractions =
          generate<K>([&](int k) { return live(k) ? fraction_of(batch[k], exponent) : batch[k]; });
      product = ProductOf<T>::of(fractions, live, position);
    }
    const T fraction = fraction_of(product, exponent);
    return {fraction, exponent};
  }

  static INLINE State combine(State a, State b) {
    int exponent = 0;
    const T fraction = fraction_of(Multiply()(a.fraction, b.fraction), exponent);
    return {fraction, a.exponent + b.exponent + exponent};
  }

  static INLINE T result(State state, Index) {
    const int exponent = max(min(state.exponent, +beyond_any_range), -beyond_any_range);
    return times_two_to(state.fraction, exponent);
  }
};
