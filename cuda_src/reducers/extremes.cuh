// The largest or smallest element, and where it is. Neither depends on the order of the work.
#pragma once
#include "math/arithmetic.cuh"
#include "reducers/passes.cuh"

// Complex numbers go by their real parts first, as in NumPy.
template <class T>
INLINE bool is_less(T a, T b) {
  if constexpr (is_complex<T>) {
    return is_less(a.re, b.re) || (!is_less(b.re, a.re) && is_less(a.im, b.im));
  } else if constexpr (same<T, float>) {
    return ieee_less(a, b);
  } else {
    return a < b;
  }
}

// The value that every other beats or equals.
template <class T, bool Largest>
INLINE T weakest() {
  if constexpr (is_complex<T>) {
    return {weakest<RealOf<T>, Largest>(), weakest<RealOf<T>, Largest>()};
  } else if constexpr (is_integer<T>) {
    constexpr T lowest = T(-1) < 0 ? T(uint64(1) << (8 * sizeof(T) - 1)) : 0;
    return Largest ? lowest : T(~lowest);
  } else {
    return bit_cast<float>(Largest ? 0xff800000 : 0x7f800000);
  }
}

// For real numbers. Of two zeros the positive one is the larger.
template <class T, bool Largest, bool SkipsNans>
struct Extreme {
  static constexpr bool is_real_float = same<T, float> || same<T, double>;
  static_assert(is_real_float || !SkipsNans, "only real floats have NaNs to skip");
  using State = T;
  static constexpr bool idempotent = true;

  static INLINE T identity() {
    if constexpr (SkipsNans) {
      return bit_cast<float>(0x7fffffff);
    } else {
      return weakest<T, Largest>();
    }
  }

  template <int K, class Live, class Position>
  static INLINE T of(const Pack<T, K>& batch, Live live, Position) {
    return pairwise<Extreme, K>(live, [&](int k) { return batch[k]; });
  }

  static INLINE T combine(T a, T b) {
    if constexpr (is_real_float) {
      const T better = Largest ? ieee_max(a, b) : ieee_min(a, b);
      return !SkipsNans && (is_nan(a) | is_nan(b)) ? a + b : better;
    } else {
      return (Largest ? a < b : b < a) ? b : a;
    }
  }

  static INLINE T result(T extreme, Index) { return extreme; }
};

// A NaN beats every number, and of equals the first wins. Where no element counts, it gives -1.
template <class T, class Count, bool Largest, bool SkipsNans>
struct PositionOfExtreme {
  static constexpr bool idempotent = true;
  static constexpr Count nowhere = ~Count(0);
  struct State {
    T value;
    Count position;
  };

  static INLINE State identity() { return {weakest<T, Largest>(), nowhere}; }

  static INLINE bool beats(T a, T b) {
    const bool is_better = Largest ? is_less(b, a) : is_less(a, b);
    return SkipsNans ? is_better : !is_nan(b) & (is_nan(a) | is_better);
  }

  // Positions rise through a batch, so one comparison an element settles it.
  template <int K, class Live, class Position>
  static INLINE State of(const Pack<T, K>& batch, Live live, Position position) {
    T best = weakest<T, Largest>();
    int found = K;
    UNROLL for (int k = K - 1; k >= 0; --k) {
      const bool counts = live(k) && !(SkipsNans && is_nan(batch[k]));
      if (counts & !beats(best, batch[k])) best = batch[k], found = k;
    }
    return {best, found == K ? nowhere : Count(position(found))};
  }

  static INLINE State combine(State a, State b) {
    const bool first = a.position < b.position;
    return (first ? !beats(b.value, a.value) : beats(a.value, b.value)) ? a : b;
  }

  static INLINE int64 result(State best, Index) {
    return best.position == nowhere ? -1 : int64(best.position);
  }
};

// For complex numbers, whose NaNs and equal zeros differ in their other part: the first of them.
template <class T, class Count, bool Largest>
struct FirstExtreme : PositionOfExtreme<T, Count, Largest, false> {
  using State = typename PositionOfExtreme<T, Count, Largest, false>::State;

  static INLINE T result(State best, Index) { return best.value; }
};
