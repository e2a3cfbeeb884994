// The first phase: faithful.cuh's tables, with one more term of each series kept in two parts.
// docs/accuracy.md counts the roundings behind the two bounds.
#pragma once
#include "math/power/faithful.cuh"
#include "math/power/float64/dyadic.cuh"

constexpr double error_per_r4 = 0x1.8p-52;  // of the logarithm, absolutely
constexpr double other_errors = 0x1p-74;    // of the power, relatively

// a b + c, for a c that is within a factor of two of the result.
INLINE DoubleDouble fma_with_error(double a, double b, double c) {
  const double high = fma(a, b, c);
  return {high, fma(a, b, c - high)};
}

// Exact if a is a multiple of b's ulp, as any larger a is (Dekker).
INLINE DoubleDouble ordered_sum(double a, double b) { return {a + b, (a - (a + b)) + b}; }

// The low part may reach 2^-23 of the high one.
struct CloseLog {
  double high, low;
  double r4;  // which its error grows with
};

INLINE CloseLog close_log(double x) {
  const LogParts<double> parts(x);
  const double r = parts.r;
  // ln(1 + r) = r + r^2 factor, where factor = -1/2 + r/3 - r^2/4 + ...
  const DoubleDouble square = exact_product(r, r);
  DoubleDouble factor = fma_with_error(r, third().high, -0.5);
  factor.low = fma(r, fma(r, log_from_r4(r), third().low), factor.low);
  const DoubleDouble series = fma_with_error(square.high, factor.high, r);

  const DoubleDouble sum = ordered_sum(parts.coarse, series.high);
  const double small = fma(square.low, factor.high, series.low) + sum.low + parts.fine();
  return {sum.high, fma(square.high, factor.low, small), square.high * square.high};
}

// x^y = (high + low) 2^(n >> exp_bits), wherever |argument| < 747.
struct Estimate {
  double high, low;
  double error;  // relative
  uint32 n;
  double argument;  // y ln x, roughly

  INLINE Estimate(CloseLog log, double y) {
    using C = Constants<double>;
    const DoubleDouble product = DoubleDouble{log.high, log.low} * y;
    const double shifted = fma(product.high, C::steps_per_unit, rounding_shift<double>);
    const double steps = shifted - rounding_shift<double>;
    const DoubleDouble reduced =
        ordered_sum(fma(steps, -C::step_high, product.high), fma(steps, -C::step_low, product.low));

    // exp(reduced) = 1 + quadratic.high + tail
    const double f = reduced.high;
    const DoubleDouble quadratic = fma_with_error(f, 0.5 * f, f);
    const double small = quadratic.low + fma(reduced.low, quadratic.high, reduced.low);
    const double tail = fma(f * f * f, exp_from_f3(f), small);

    n = low_word(shifted);
    const auto& table = shared_table<PairTable<double>>();
    const int index = n & ((1 << C::exp_bits) - 1);
    const DoubleDouble step = {table.exp_high[index], table.exp_low[index]};
    const DoubleDouble power = fma_with_error(step.high, quadratic.high, step.high);
    high = power.high;
    low = fma(step.high, tail, power.low + fma(step.low, quadratic.high, step.low));
    error = fma(fabs(y) * error_per_r4, log.r4, other_errors);
    argument = product.high;
  }

  // For any positive, finite x.
  static INLINE Estimate of(double x, double y) {
    return {close_log(Faithful<double>::normalized(x)), y};
  }

  // The low parts of the interval's ends.
  INLINE double least() const { return fma(-error, high, low); }
  INLINE double most() const { return fma(error, high, low); }

  INLINE int exponent() const { return int(n) >> Constants<double>::exp_bits; }

  // Right for subnormal and overflowing results too.
  INLINE Bracket bracket() const {
    const auto digits = [](double part) { return uint64(int64(floor(part * 0x1p61))); };
    const uint64 top = digits(high);
    return Bracket::of(top + digits(least()), top + digits(most()), exponent() - 61);
  }
};
