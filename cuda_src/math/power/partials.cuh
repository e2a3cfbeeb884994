// A power's derivatives, y x^(y-1) and x^y ln x, from one logarithm. Zeros follow torch.pow.
#pragma once
#include "common/tuple.cuh"
#include "math/power/mathematics.cuh"

template <class T>
struct Partials {
  T by_base, by_exponent;
};

// x^y, given ln |x|.
template <class F>
INLINE F power_from_log(F x, F y, Sum<F> log) {
  const auto attempt = Faithful<F>::attempt(log, y);
  if (attempt.usual() & is_nonzero_finite(x) & !sign_of(x)) return attempt.value;
  keep_branch();
  return apply_sign_rules(x, y, apply_unit_rules(x, y, attempt.finish(x, y)));
}

// Each partial times `weight`. The compiler drops whichever the kernel does not store.
template <class F>
INLINE Partials<F> weighted_partials(F weight, F x, F y) {
  const Sum<F> log = log_as_sum(Faithful<F>::normalized(magnitude(x)));
  const F odd_log = is_zero(x) ? -infinity<F>() : sign_of(x) ? not_a_number<F>() : x;
  const F ln = is_nonzero_finite(x) & !sign_of(x) ? log.high + log.low : odd_log;
  const F by_base = ieee_multiply(y, power_from_log(x, y - 1, log));
  const F by_exponent = ieee_multiply(power_from_log(x, y, log), ln);
  return {is_zero(y) ? F(0) : ieee_multiply(weight, by_base),
          ieee_multiply(weight, is_zero(x) & (y >= 0) ? F(0) : by_exponent)};
}

INLINE Partials<Complex128> weighted_partials(Complex128 weight, Complex128 z, Complex128 w) {
  const Polar polar = polar_of(z);
  const auto power = [&](Complex128 exponent) {
    return with_special_cases(z, exponent, [&] { return polar_power(z, exponent, polar); });
  };
  const bool at_zero = z.re == 0 && z.im == 0;
  const Complex128 ln = {at_zero ? -infinity<double>() : polar.log.high + polar.log.low,
                         polar.angle};
  const Complex128 none = {0, 0};
  return {w.re == 0 && w.im == 0 ? none : weight * (w * power({w.re - 1, w.im})),
          weight * (at_zero && w.im == 0 && w.re >= 0 ? none : power(w) * ln)};
}

// What the partials of a power in T are computed in.
template <class T>
using PartialType = Choose<is_complex<T>, Complex128, Choose<same<T, double>, double, float>>;

// By the base, and by the exponent.
template <class T, int N>
INLINE auto power_partials(Pack<T, N> weight, Pack<T, N> x, Pack<T, N> y) {
  using Wide = PartialType<T>;
  Pack<T, N> by_base, by_exponent;
  UNROLL for (int i = 0; i < N; ++i) {
    const auto partials =
        weighted_partials(convert<Wide>(weight[i]), convert<Wide>(x[i]), convert<Wide>(y[i]));
    by_base[i] = convert<T>(partials.by_base);
    by_exponent[i] = convert<T>(partials.by_exponent);
  }
  return tuple_of(by_base, by_exponent);
}
