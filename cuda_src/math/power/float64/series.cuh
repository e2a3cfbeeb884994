// The slow phases: x^y by Taylor series in fixed point. docs/accuracy.md counts the errors.
#pragma once
#include "math/power/faithful.cuh"
#include "math/power/float64/dyadic.cuh"
#include "math/power/float64/fixed.cuh"

// Replaces x with the polynomial's value there.
template <int Words>
__device__ __noinline__ void sum_series(const LongRow* coefficients, int terms, Fixed<Words>& x) {
  Fixed<Words> sum(0);
#pragma unroll 1
  for (int i = terms - 1; i > 0; --i) {
    sum += coefficients[i];
    sum *= x;
  }
  x.combine(0, 1, sum);
  x += coefficients[0];
}

// For 0 <= x < 0.7. Never high, and low by under 1,300 units, relatively.
template <int Words>
__device__ __noinline__ void exponentiate(Fixed<Words>& x) {
  constexpr int terms = long_exp_terms[Words];
  x *= Fixed<Words>(1.0 / (1 << long_exp_halvings));
  sum_series(inverse_factorials, terms, x);
#pragma unroll 1
  for (int i = 0; i < long_exp_halvings; ++i) x *= x;
}

template <int Words>
__device__ __noinline__ void add_multiple_of_ln2(int n, Fixed<Words>& sum) {
  Fixed<Words> multiple(abs(n));
  multiple *= long_ln2;
  sum.combine(1, n < 0 ? -1 : 1, multiple);
}

// Just short of -ln z, for 1/2 <= z < 1.
__device__ __noinline__ double guess_minus_log(double z) {
  const Sum<double> rough = log_as_sum(z);
  return fmax(-(rough.high + rough.low) - 0x1p-50, 0.0);
}

// ln x = k ln 2 - guess + ln(1 - rest), where x = 2^k z, z < 1, and 1 - rest = z exp(guess).
// The guess makes 0 <= rest < 2^-49, so that no factor is negative.
template <int Words>
INLINE void add_logarithm(double x, Fixed<Words>& sum) {
  using Number = Fixed<Words>;
  int k;
  const double z = frexp(x, &k);
  add_multiple_of_ln2(k, sum);
  Number guess(guess_minus_log(z));
  sum -= guess;

  exponentiate(guess);
  guess *= Number(z);
  Number rest(1), correction(1);
  rest -= guess, correction -= guess;
  sum_series(inverse_counts, Number::fraction_bits / 49, correction);
  correction *= rest;
  sum -= correction;
}

// x^y = significand 2^exponent, for a positive x other than 1 and |y ln x| < 748.
template <int Words>
struct LongPower {
  using Number = Fixed<Words>;
  Number significand{0};  // from 1 to just over 2
  int exponent;
  double error;  // of the significand, absolutely

  INLINE LongPower(double x, double y) {
    Number& argument = significand;  // y ln x, until it is exponentiated
    add_logarithm(x, argument);
    argument.negate_if(x < 1);
    // |y| can pass 2^32, but only where the logarithm is small enough to take a part of it.
    const bool huge = fabs(y) >= 0x1p31;
    if (huge) argument *= Number(0x1p31);
    argument *= Number(fabs(y) * (huge ? 0x1p-31 : 1));
    argument.negate_if((x < 1) != (y < 0));

    constexpr double log2_of_e = 1.4426950408889634;
    exponent = int(floor(argument.roughly() * log2_of_e - 0x1p-20));
    add_multiple_of_ln2(-exponent, argument);
    exponentiate(argument);
    error = (fabs(y) + 4) * from_top<double>((1023 + 12 - Number::fraction_bits) << 20);
  }

  INLINE Bracket bracket() const {
    Number lower(error), upper(error);
    lower.combine(-1, 1, significand);
    upper += significand;
    return Bracket::of(lower.top_digits(), upper.top_digits(), exponent - 62);
  }
};

template <int Words>
__device__ __noinline__ Bracket long_bracket(double x, double y) {
  return LongPower<Words>(x, y).bracket();
}
