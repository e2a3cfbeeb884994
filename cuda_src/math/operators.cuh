// CuPy's operators on two float32 or two float64 operands, with CuPy's bits.
//
// Its own code for these would need a seal after each, and a loop of its own for a comparison or a
// division. Each of these intrinsics rounds by itself under any options, and flushes subnormals as
// CuPy's options have it.
#pragma once
#include "math/arithmetic.cuh"

#define OPERATOR(name, of_floats, of_doubles)                         \
  template <int N>                                                    \
  INLINE Pack<float, N> name(Pack<float, N> a, Pack<float, N> b) {    \
    UNROLL for (int i = 0; i < N; ++i) a[i] = of_floats(a[i], b[i]);  \
    return a;                                                         \
  }                                                                   \
  template <int N>                                                    \
  INLINE Pack<double, N> name(Pack<double, N> a, Pack<double, N> b) { \
    UNROLL for (int i = 0; i < N; ++i) a[i] = of_doubles(a[i], b[i]); \
    return a;                                                         \
  }
OPERATOR(cupy_add, __fadd_rn, __dadd_rn)
OPERATOR(cupy_subtract, __fsub_rn, __dsub_rn)
OPERATOR(cupy_multiply, __fmul_rn, __dmul_rn)
OPERATOR(divide_each, __fdiv_rn, __ddiv_rn)
#undef OPERATOR

template <class F, int N>
INLINE Pack<F, N> cupy_square(Pack<F, N> x) {
  return cupy_multiply(x, x);
}

// The compiler's division is a reciprocal, two corrections, and a test of the exponents with a
// branch round a slow path. Here a vector shares one test, and the reciprocal of a `Repeated`
// divisor. No step overflows or underflows in this range, so the quotient is correctly rounded.
template <bool Repeated, class F, int N>
INLINE Pack<F, N> cupy_true_divide(Pack<F, N> a, Pack<F, N> b) {
  if constexpr (same<F, float> && N > 1) {
    constexpr int divisors = Repeated ? 1 : N;
    float least = fabsf(b[0]), most = least;
    UNROLL for (int i = 0; i < N; ++i) {
      least = fminf(least, fabsf(a[i])), most = fmaxf(most, fabsf(a[i]));
      if (i < divisors) least = fminf(least, fabsf(b[i])), most = fmaxf(most, fabsf(b[i]));
    }
    if (least > 0x1p-60f && most < 0x1p60f) {
      UNROLL for (int i = 0; i < N; ++i) a[i] = ordinary_quotient(a[i], b[i % divisors]);
      return a;
    }
  }
  return divide_each(a, b);
}

// ptxas forgets that a comparison flushes when it merges two predicates, so this is done first.
INLINE float as_compared(float x) { return flush_subnormal(x); }
INLINE double as_compared(double x) { return x; }

#define COMPARISON(name, symbol)                                                                 \
  template <class F, int N>                                                                      \
  INLINE Pack<Bool, N> name(Pack<F, N> a, Pack<F, N> b) {                                        \
    Pack<Bool, N> truths;                                                                        \
    UNROLL for (int i = 0; i < N; ++i) truths[i] = {as_compared(a[i]) symbol as_compared(b[i])}; \
    return truths;                                                                               \
  }
COMPARISON(cupy_less, <)
COMPARISON(cupy_less_equal, <=)
COMPARISON(cupy_equal, ==)
COMPARISON(cupy_not_equal, !=)
COMPARISON(cupy_greater, >)
COMPARISON(cupy_greater_equal, >=)
#undef COMPARISON
