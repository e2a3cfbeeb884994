// C99's special values for real powers, and the exponents that have a cheaper correct answer.
#pragma once
#include "power/lookup.cuh"

INLINE double ieee_multiply(double a, double b) { return a * b; }
INLINE double ieee_reciprocal(double a) { return 1 / a; }
INLINE double ieee_sqrt(double a) { return sqrt(a); }

template <class F>
INLINE F infinity() {
  return from_top<F>(same<F, float> ? 0x7f800000 : 0x7ff00000);
}

template <class F>
INLINE F not_a_number() {
  return from_top<F>(same<F, float> ? 0x7fc00000 : 0x7ff80000);
}

template <class F>
INLINE bool sign_of(F x) {
  return int(top_word(x)) < 0;
}

INLINE bool is_positive_finite(float x) { return top_word(x) - 1 < 0x7f7fffff; }
INLINE bool is_positive_finite(double x) { return (x > 0) & (x < infinity<double>()); }

// Zeros and negative bases are common in real data, so these two use selects, not branches.

// |x|^y where it is 0, infinite or NaN: for a zero, infinite or NaN operand, or far out of range.
template <class F>
INLINE F limit_of_power(F x, F y) {
  const F limit = (fabs(x) > 1) ^ sign_of(y) ? infinity<F>() : F(0);
  return (x != x) | (y != y) ? not_a_number<F>() : limit;
}

// x^y from |x|^y, which need not be right where y is 0 or |x| is 1.
template <class F>
INLINE F apply_sign_rules(F x, F y, F size) {
  const F from_even = fabs(y * F(0.5) - rint(y * F(0.5)));  // NaN for an infinite y
  const bool odd = from_even == F(0.5), zero = is_zero(y);
  const bool whole = odd | zero | ((fabs(y) >= 2) & !(from_even > 0));
  size = zero | (fabs(x) == 1) ? F(1) : size;
  size = !whole & is_positive_finite(add_to_top(x, 0x80000000)) ? not_a_number<F>() : size;
  return add_to_top(size, top_word(x) & (odd ? 0x80000000 : 0));
}

// A cheap superset of has_shortcut: the top word's fraction is zero.
template <class F>
INLINE bool may_have_shortcut(F y) {
  return (top_word(y) & ((1 << top_fraction_bits<F>)-1)) == 0;
}

template <class F>
INLINE bool has_shortcut(F y) {
  return (y == 2) | (y == F(0.5)) | (y == -1);
}

// Correctly rounded. Array exponents take these too, so that every form gives the same bits.
template <class F>
INLINE F shortcut(F x, F y) {
  if (y == 2) return ieee_multiply(x, x);
  if (y == -1) return ieee_reciprocal(x);
  return x == -infinity<F>() ? infinity<F>() : magnitude(ieee_sqrt(x));
}

// Runs a float32 or float64 method over a vector. Method(x, y) computes as if x were positive and
// the result ordinary, without branches; `finish` repairs |x|^y where that did not hold.
template <class Method, bool UniformExponent, class F, int N>
INLINE Pack<F, N> real_power(Pack<F, N> x, Pack<F, N> y) {
  Pack<F, N> result;
  if (UniformExponent && has_shortcut(y[0])) {
    UNROLL for (int i = 0; i < N; ++i) result[i] = shortcut(x[i], y[0]);
    return result;
  }
  Pack<Method, N> attempts;
  bool usual = true;
  UNROLL for (int i = 0; i < N; ++i) {
    attempts[i] = Method::attempt(magnitude(x[i]), y[i]);
    result[i] = attempts[i].value;
    usual &= attempts[i].usual() & is_positive_finite(x[i]);
    if (!UniformExponent && !Method::correctly_rounded) usual &= !may_have_shortcut(y[i]);
  }
  if (usual) return result;
  UNROLL for (int i = 0; i < N; ++i) {
    result[i] = apply_sign_rules(x[i], y[i], attempts[i].finish(magnitude(x[i]), y[i]));
    if (!UniformExponent && has_shortcut(y[i])) result[i] = shortcut(x[i], y[i]);
  }
  return result;
}
