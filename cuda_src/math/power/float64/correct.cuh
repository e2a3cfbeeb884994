// Correctly rounded float64 powers: three phases of rising precision, each with a rounding test
// (Ziv). No phase can decide a tie, so those are found apart.
#pragma once
#include "math/power/float64/estimate.cuh"
#include "math/power/float64/exact.cuh"
#include "math/power/float64/series.cuh"

constexpr int second_phase_words = 6, last_phase_words = sizeof(LongRow) / sizeof(uint32);

// For a positive x and |y ln x| < 747, where the usual path could not round.
__device__ __noinline__ double decided_power(double x, double y) {
  if (const Dyadic exact = short_power(x, y); exact.digits) return exact.rounded();
  // Again, since it decides nearly all of the results that are subnormal or about to overflow.
  Bracket bracket = Estimate::of(x, y).bracket();
  if (!bracket.decided()) bracket = long_bracket<second_phase_words>(x, y);
  if (!bracket.decided()) bracket = long_bracket<last_phase_words>(x, y);
  return bracket.below;
}

struct CorrectDouble {
  static constexpr bool multiplies = false;
  double value, argument;
  bool decided;

  static INLINE double normalized(double x) { return Faithful<double>::normalized(x); }

  static INLINE CloseLog logarithm(double x) { return close_log(x); }

  static INLINE CorrectDouble attempt(CloseLog log, double y) {
    const Estimate power(log, y);
    const double below = power.high + power.least(), above = power.high + power.most();
    const double value = scale_wrapping<Constants<double>::exp_bits>(below, power.n);
    return {value, power.argument, below == above};
  }

  INLINE bool usual() const { return decided & (fabs(argument) < Faithful<double>::normal_limit); }

  INLINE double finish(double x, double y) const {
    const bool regular = is_nonzero_finite(x) & (fabs(argument) < Faithful<double>::finite_limit);
    if (regular && !usual()) return decided_power(fabs(x), y);
    const double limit = limit_of_power(x, y);
    return regular ? value : limit;
  }
};
