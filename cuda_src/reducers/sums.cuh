// Sums and the means that are built on them, and the products of integers.
#pragma once
#include "math/arithmetic.cuh"
#include "reducers/passes.cuh"

template <class T, class Operation, int Identity>
struct Total {
  using State = T;
  static constexpr bool idempotent = false;

  static INLINE T identity() { return convert<T>(Identity); }

  template <int K, class Live, class Position>
  static INLINE T of(const Pack<T, K>& batch, Live live, Position) {
    return pairwise<Total, K>(live, [&](int k) { return batch[k]; });
  }

  static INLINE T combine(T a, T b) { return Operation()(a, b); }
  static INLINE T result(T total, Index) { return total; }
};

template <class T>
using SumOf = Total<T, Add, 0>;
template <class T>
using ProductOf = Total<T, Multiply, 1>;

template <class T, class F>
INLINE T scaled(T x, F factor) {
  if constexpr (is_complex<T>) {
    return {x.re * factor, x.im * factor};
  } else {
    return x * factor;
  }
}

template <class T, class F>
INLINE T divided(T x, F divisor) {
  if constexpr (is_complex<T>) {
    return {x.re / divisor, x.im / divisor};
  } else {
    return x / divisor;
  }
}

template <class T>
INLINE bool is_finite(T x) {
  if constexpr (is_complex<T>) {
    return is_finite(x.re) && is_finite(x.im);
  } else {
    return magnitude(x) < bit_cast<float>(0x7f800000);
  }
}

template <int K, class Live>
INLINE int count_of(Live live) {
  int count = 0;
  UNROLL for (int k = 0; k < K; ++k) count += live(k);
  return count;
}

// For elements too small for any sum of them to overflow.
template <class T>
struct PlainSum : SumOf<T> {
  static INLINE T over(T sum, RealOf<T> divisor) { return divided(sum, divisor); }
};

// Partial sums of both signs may overflow, and then give a NaN where another order of the work
// would not. So it also keeps a scaled sum, which cannot overflow, for when the other has.
template <class T>
struct GuardedSum {
  using Real = RealOf<T>;
  static constexpr bool idempotent = false;
  static constexpr Real scale = 0x1p-64;
  struct State {
    T sum, small;
  };

  static INLINE State identity() { return {}; }

  template <int K, class Live, class Position>
  static INLINE State of(const Pack<T, K>& batch, Live live, Position position) {
    const T sum = SumOf<T>::of(batch, live, position);
    if (is_finite(sum)) return {sum, scaled(sum, scale)};
    return {sum, SumOf<T>::of(each(batch, [](T x) { return scaled(x, scale); }), live, position)};
  }

  static INLINE State combine(State a, State b) {
    return {Add()(a.sum, b.sum), Add()(a.small, b.small)};
  }

  // `plain` if that is finite, and otherwise `small` at its full size.
  static INLINE T either(T plain, T small) {
    const auto part = [](Real x, Real y) { return is_finite(x) ? x : y * (1 / scale); };
    if constexpr (is_complex<T>) {
      return {part(plain.re, small.re), part(plain.im, small.im)};
    } else {
      return part(plain, small);
    }
  }

  static INLINE T over(State state, Real divisor) {
    return either(divided(state.sum, divisor), divided(state.small, divisor));
  }

  static INLINE T result(State state, Index) { return either(state.sum, state.small); }
};

// `Sum` is one of those two.
template <template <class> class Sum, class T>
struct Mean : Sum<T> {
  static INLINE T result(typename Sum<T>::State sum, Index count) {
    const T mean = Sum<T>::over(sum, RealOf<T>(count));
    if constexpr (is_complex<T>) {
      // As in a complex division, a part that is not finite spoils the other.
      return {mean.re + mean.im * 0, mean.im - mean.re * 0};
    } else {
      return mean;
    }
  }
};

template <template <class> class Sum, class T, class Count>
struct NanMean {
  static constexpr bool idempotent = false;
  struct State {
    typename Sum<T>::State sum;
    Count count;
  };

  static INLINE State identity() { return {}; }

  template <int K, class Live, class Position>
  static INLINE State of(const Pack<T, K>& batch, Live live, Position position) {
    const auto counts = [&](int k) { return live(k) && !is_nan(batch[k]); };
    return {Sum<T>::of(batch, counts, position), Count(count_of<K>(counts))};
  }

  static INLINE State combine(State a, State b) {
    return {Sum<T>::combine(a.sum, b.sum), a.count + b.count};
  }

  static INLINE T result(State state, Index) {
    return Mean<Sum, T>::result(state.sum, state.count);
  }
};
