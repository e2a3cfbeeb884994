// Picks the mathematics for the dtype that a power is computed in.
#pragma once
#include "math/power/complex.cuh"
#include "math/power/correct.cuh"
#include "math/power/faithful.cuh"
#include "math/power/float64/correct.cuh"
#include "math/power/half.cuh"
#include "math/power/integer.cuh"

template <class T, bool Correct>
struct Mathematics {
  using Number = T;

  // Every thread of the block calls this once, before any calls power().
  static INLINE void prepare() {
    if constexpr (same<T, Complex<float>> || (same<T, float> && Correct)) {
      share_table(wide_table);
    } else if constexpr (same<T, float> || is_16_bit_float<T>) {
      share_table(float_table);
    }
    if constexpr (same<T, double> || is_complex<T>) share_table(double_table);
    if constexpr (!is_integer<T>) __syncthreads();
  }

  template <class Form, int N>
  static INLINE Pack<T, N> power(Pack<T, N> x, Pack<T, N> y) {
    if constexpr (is_integer<T>) {
      return integer_power(x, y);
    } else if constexpr (is_16_bit_float<T>) {
      return half_power<Form::uniform_exponent>(x, y);
    } else if constexpr (is_complex<T>) {
      UNROLL for (int i = 0; i < N; ++i) x[i] = complex_power(x[i], y[i]);
      return x;
    } else {
      using Correctly = Choose<same<T, float>, CorrectFloat, CorrectDouble>;
      return real_power<Choose<Correct, Correctly, Faithful<T>>, Form>(x, y);
    }
  }

  template <class X, class Y>
  static INLINE T power_of_one(X x, Y y) {
    return power<Form<false, false>>(Pack<T, 1>{convert<T>(x)}, Pack<T, 1>{convert<T>(y)})[0];
  }
};
