// The slow phases: x^y by Taylor series in fixed point. docs/accuracy.md counts the errors.
#pragma once
#include "power/faithful.cuh"
#include "power/float64/dyadic.cuh"
#include "power/float64/fixed.cuh"

template <int Words>
INLINE Fixed<Words> sum_series(const LongRow* coefficients, int terms, Fixed<Words> x) {
  Fixed<Words> sum = Fixed<Words>::of(coefficients[terms - 1]);
#pragma unroll 1
  for (int i = terms - 2; i >= 0; --i) sum = sum * x + Fixed<Words>::of(coefficients[i]);
  return sum;
}

// For 0 <= x < 0.7. Never high, and low by under 1,300 units, relatively.
template <int Words>
__device__ __noinline__ Fixed<Words> long_exp(Fixed<Words> x) {
  constexpr int terms = long_exp_terms[Words];
  x = x * Fixed<Words>::of(1.0 / (1 << long_exp_halvings));
  Fixed<Words> result = sum_series(inverse_factorials, terms, x);
#pragma unroll 1
  for (int i = 0; i < long_exp_halvings; ++i) result = result * result;
  return result;
}

template <int Words>
INLINE Fixed<Words> multiple_of_ln2(int n) {
  return (Fixed<Words>::of(long_ln2) * Fixed<Words>::of(double(abs(n)))).negated_if(n < 0);
}

// ln x = k ln 2 - guess + ln(1 - rest), where x = 2^k z, z < 1, and 1 - rest = z exp(guess).
// The guess is just short of -ln z, so that 0 <= rest < 2^-49 and no factor is negative.
template <int Words>
INLINE Fixed<Words> long_log(double x) {
  using Number = Fixed<Words>;
  int k;
  const double z = frexp(x, &k);
  const Sum<double> rough = log_as_sum(z);
  const Number guess = Number::of(fmax(-(rough.high + rough.low) - 0x1p-50, 0.0));
  const Number rest = Number::of(1.0) - Number::of(z) * long_exp(guess);
  const Number correction = rest * sum_series(inverse_counts, Number::fraction_bits / 49, rest);
  return multiple_of_ln2<Words>(k) - guess - correction;
}

// x^y = significand 2^exponent, for a positive x other than 1 and |y ln x| < 748.
template <int Words>
struct LongPower {
  using Number = Fixed<Words>;
  Number significand;  // from 1 to just over 2
  int exponent;
  double error;  // of the significand, absolutely

  INLINE LongPower(double x, double y) {
    // |y| can pass 2^32, but only where the logarithm is small enough to take a part of it.
    const double part = fabs(y) < 0x1p31 ? 1 : 0x1p31;
    const Number size = long_log<Words>(x).negated_if(x < 1) * Number::of(part);
    const Number argument = (size * Number::of(fabs(y) / part)).negated_if((x < 1) != (y < 0));
    exponent = int(floor(argument.roughly() / ln2().high - 0x1p-20));
    significand = long_exp(argument - multiple_of_ln2<Words>(exponent));
    error = ldexp(fabs(y) + 4, 12 - Number::fraction_bits);
  }

  INLINE Bracket bracket() const {
    const Number reach = Number::of(error);
    const Number lower = significand - reach, upper = significand + reach;
    return Bracket::of(lower.top_digits(), upper.top_digits(), exponent - 62);
  }
};

template <int Words>
__device__ __noinline__ Bracket long_bracket(double x, double y) {
  return LongPower<Words>(x, y).bracket();
}
