// The variance of floating-point numbers.
#pragma once
#include "reducers/sums.cuh"

// One that is not a NaN, if there is one.
template <class T>
INLINE T either_number(T a, T b) {
  if constexpr (is_complex<T>) {
    return is_nan(a) ? b : a;
  } else {
    return ieee_max(a, b);
  }
}

// x * factor + term, rounded once in each part.
template <class T, class F>
INLINE T scaled_plus(T x, F factor, T term) {
  if constexpr (is_complex<T>) {
    return {scaled_plus(x.re, factor, term.re), scaled_plus(x.im, factor, term.im)};
  } else if constexpr (same<T, float>) {
    return ieee_fma(x, factor, term);
  } else {
    return fma(x, factor, term);
  }
}

// By Newton's method, since a division's branch for special values would make registers spill.
template <class F>
INLINE F one_over(F count) {
  const auto refined = [&](F r) { return scaled_plus(r, scaled_plus(-count, r, F(1)), r); };
  const F first = refined(approximate_reciprocal(float(count)));
  return same<F, float> ? first : refined(first);
}

// sum + dot(a, b)
template <class F>
INLINE F plus_dot(F sum, F a, F b) {
  return scaled_plus(a, b, sum);
}

template <class F>
INLINE F plus_dot(F sum, Complex<F> a, Complex<F> b) {
  return plus_dot(plus_dot(sum, a.re, b.re), a.im, b.im);
}

// It reads memory once. A batch takes two passes over registers, and states combine by the update
// of Chan, Golub and LeVeque, so no large squares are subtracted.
//
// That update needs the difference of two means, which for data far from zero is lost in their
// rounding. So a mean is kept in two parts. And nothing may overflow unless the variance does, so
// means are scaled down, and a state has the mean of the squares rather than their sum.
template <class T, class Count, bool SkipsNans, int64 Ddof>
struct Variance {
  using Real = RealOf<T>;
  static constexpr bool idempotent = false;
  static constexpr int most = 16;  // elements in a batch
  // So that a batch's differences can be summed; and so that their squares can.
  static constexpr Real mean_scale = Real(1) / (2 * most), square_scale = Real(1) / 4;
  struct State {
    T mean, mean_rest;  // their sum is the mean, times mean_scale
    Real variance;
    Count count;
  };

  static INLINE State identity() { return {}; }

  template <int K, class Live, class Position>
  static INLINE State of(const Pack<T, K>& batch, Live live, Position position) {
    static_assert(K <= most);
    const auto counts = [&](int k) { return live(k) && !(SkipsNans && is_nan(batch[k])); };
    const int count = count_of<K>(counts);
    const Real weight = one_over(Real(max(count, 1)));
    // Measured from one of the elements, equal values have no variance at all.
    T origin = batch[0];
    UNROLL for (int k = 1; SkipsNans && k < K; ++k) origin = either_number(origin, batch[k]);
    if (!count) origin = {};
    const T from_origin = scaled_plus(origin, -mean_scale, T{});
    const auto shifted = each(batch, [&](T x) { return scaled_plus(x, mean_scale, from_origin); });
    const T centre = scaled(SumOf<T>::of(shifted, counts, position), weight);

    constexpr Real rescale = square_scale / mean_scale;
    const T from_centre = scaled(centre, -rescale);
    auto squares = Pack<Real, (K + 7) / 8>::filled(0);
    UNROLL for (int k = 0; k < K; ++k) {
      const T deviation = scaled_plus(shifted[k], rescale, from_centre);
      if (counts(k)) squares[k / 8] = plus_dot(squares[k / 8], deviation, deviation);
    }
    const Real total = pairwise<SumOf<Real>, (K + 7) / 8>([&](int k) { return squares[k]; });
    const Real variance = rounded_product(total, weight * (1 / (square_scale * square_scale)));
    return {Subtract()(T{}, from_origin), centre, variance, Count(count)};
  }

  static INLINE State combine(State a, State b) {
    if (!a.count) return b;
    if (!b.count) return a;
    const Count count = a.count + b.count;
    const Real weight = one_over(Real(count));
    const Real share_a = Real(a.count) * weight, share_b = Real(b.count) * weight;
    const T step = Add()(Subtract()(b.mean, a.mean), Subtract()(b.mean_rest, a.mean_rest));
    const T rest = scaled_plus(step, share_b, a.mean_rest), mean = Add()(a.mean, rest);
    const Real within = plus_dot(rounded_product(a.variance, share_a), b.variance, share_b);
    // The shares go in before the square, which could overflow alone.
    constexpr Real unscale = 1 / mean_scale;
    const Real variance =
        plus_dot(within, scaled(step, share_a * unscale), scaled(step, share_b * unscale));
    return {mean, Subtract()(rest, Subtract()(mean, a.mean)), variance, count};
  }

  static INLINE Real result(State state, Index) {
    const Real freedom = Real(max(int64(state.count) - Ddof, int64(0)));
    return rounded_product(state.variance, Real(state.count) / freedom);
  }
};
