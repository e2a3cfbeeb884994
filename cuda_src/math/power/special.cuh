// C99's special values for real powers, and the exponents that have a cheaper correct answer.
#pragma once
#include "math/power/whole.cuh"

INLINE double ieee_multiply(double a, double b) { return times(a, b); }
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

INLINE bool is_nonzero_finite(float x) { return 2 * top_word(x) - 1 < 2 * 0x7f7fffffu; }
INLINE bool is_nonzero_finite(double x) { return (x != 0) & (fabs(x) < infinity<double>()); }
INLINE bool is_negative_finite(float x) { return top_word(x) - 0x80000001 < 0x7f7fffff; }
INLINE bool is_negative_finite(double x) { return (x < 0) & (x > -infinity<double>()); }

// Whether all are positive, and none is 0, subnormal, infinite or NaN.
template <class F, int N>
INLINE bool are_normal(Pack<F, N> x) {
  constexpr uint32 smallest = 1 << top_fraction_bits<F>;
  uint32 furthest = 0;
  UNROLL for (int i = 0; i < N; ++i) furthest = max(furthest, top_word(x[i]) - smallest);
  return furthest < top_word(infinity<F>()) - smallest;
}

template <class F>
INLINE bool is_normal(F x) {
  return are_normal(Pack<F, 1>{x});
}

// Zeros and negative bases are common in real data, so the rules below use selects, not branches.

// |x|^y where it is 0, infinite or NaN: for a zero, infinite or NaN operand, or far out of range.
template <class F>
INLINE F limit_of_power(F x, F y) {
  const F limit = (fabs(x) > 1) ^ sign_of(y) ? infinity<F>() : F(0);
  return (x != x) | (y != y) ? not_a_number<F>() : limit;
}

// |x|^0 and 1^y are 1 even for a NaN or an infinity.
template <class F>
INLINE F apply_unit_rules(F x, F y, F size) {
  return is_zero(y) | (fabs(x) == 1) ? F(1) : size;
}

struct Parity {
  bool odd, whole;
};

template <class F>
INLINE Parity parity_of(F y) {
  const F half = times(y, F(0.5)), from_even = fabs(half - rint(half));  // NaN for an infinite y
  const bool odd = from_even == F(0.5);
  return {odd, bool(odd | is_zero(y) | ((fabs(y) >= 2) & !(from_even > 0)))};
}

template <class F>
INLINE F with_sign(F x, bool odd, F size) {
  return flip_top(size, top_word(x) & (odd ? 0x80000000 : 0));
}

// x^y from |x|^y.
template <class F>
INLINE F apply_sign_rules(F x, F y, F size) {
  const Parity parity = parity_of(y);
  return with_sign(x, parity.odd, !parity.whole & is_negative_finite(x) ? not_a_number<F>() : size);
}

// A cheap superset of has_shortcut, and of is_small_whole if the method multiplies those.
template <class Method, class F>
INLINE bool may_have_shortcut(F y) {
  constexpr uint32 fraction = (1 << top_fraction_bits<F>)-1;
  return (top_word(y) & (Method::multiplies ? small_whole_mask : fraction)) == 0;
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

// The next two are out of line, since a copy for each vector would crowd the usual path out of the
// instruction cache.

template <int N>
struct Products {
  Pack<float, N> values;
  bool hold;  // whether multiplying could give every one
};

// For one small whole exponent.
template <int N>
__device__ __noinline__ Products<N> multiply_out(Pack<float, N> x, float y) {
  const WholePowers<N> powers(x, int(y));
  bool all = true;
  UNROLL for (int i = 0; i < N; ++i) all &= powers.holds(i, x[i]);
  return {generate<N>([&](int i) { return powers.value(i); }), all};
}

template <int N>
struct Operands {
  Pack<float, N> x, y;
};

// Turns each power that multiplying can give into result^1.
template <int N>
__device__ __noinline__ Operands<N> multiply_each(Operands<N> given) {
  UNROLL for (int i = 0; i < N; ++i) {
    if (!is_small_whole(given.y[i])) continue;
    const WholePowers<1> power({given.x[i]}, int(given.y[i]));
    if (power.holds(0, given.x[i])) given.x[i] = power.value(0), given.y[i] = 1;
  }
  return given;
}

INLINE bool is_one(float y) { return top_word(y) == top_word(1.f); }

// What is known of a vector's operands when the kernel is compiled.
template <bool RepeatedBase, bool UniformExponent>
struct Form {
  static constexpr bool repeated_base = RepeatedBase;        // one value in each vector
  static constexpr bool uniform_exponent = UniformExponent;  // one value in the whole launch
};

// Runs a float32 or float64 method over a vector. Its `attempt` has no branches, and takes the
// base and the result to be ordinary; `finish` repairs |x|^y where they were not.
template <class Method, class Form, class F, int N>
INLINE Pack<F, N> real_power(Pack<F, N> x, Pack<F, N> y) {
  Pack<F, N> result;
  bool shortcuts = false;
  if constexpr (Form::uniform_exponent) {
    if (may_have_shortcut<Method>(y[0])) {
      keep_branch();
      if (has_shortcut(y[0])) {
        UNROLL for (int i = 0; i < N; ++i) result[i] = shortcut(x[i], y[0]);
        return result;
      }
      if constexpr (Method::multiplies) {
        if ((shortcuts = is_small_whole(y[0]))) {
          if (const auto products = multiply_out(x, y[0]); products.hold) return products.values;
        }
      }
    }
  } else {
    UNROLL for (int i = 0; i < N; ++i) shortcuts |= may_have_shortcut<Method>(y[i]);
  }
  constexpr bool both_vary = !Form::repeated_base && !Form::uniform_exponent;
  if constexpr (Method::multiplies && both_vary) {
    if (shortcuts) {
      // The method below gives result^1 exactly, so nothing more is kept in registers.
      const auto reduced = multiply_each<N>({x, y});
      x = reduced.x, y = reduced.y;
      bool all = true;
      UNROLL for (int i = 0; i < N; ++i) all &= is_one(y[i]);
      if (all) return x;
    }
  }
  constexpr int bases = Form::repeated_base ? 1 : N;
  auto sizes = generate<bases>([&](int i) { return x[i]; });
  const bool positive = are_normal(sizes);
  bool usual = true;
  if (!positive) {
    keep_branch();
    UNROLL for (int i = 0; i < bases; ++i) sizes[i] = magnitude(sizes[i]);
    if (!(usual = are_normal(sizes))) {
      keep_branch();
      UNROLL for (int i = 0; i < bases; ++i) sizes[i] = Method::normalized(sizes[i]);
    }
  }
  Pack<decltype(Method::logarithm(F())), bases> logs;
  UNROLL for (int i = 0; i < bases; ++i) logs[i] = Method::logarithm(sizes[i]);

  Pack<Method, N> attempts;
  UNROLL for (int i = 0; i < N; ++i) {
    attempts[i] = Method::attempt(logs[i % bases], y[i]);
    result[i] = attempts[i].value;
    usual &= attempts[i].usual();
  }
  if (usual & positive & !shortcuts) return result;
  uint32 signs = 0;
  UNROLL for (int i = 0; i < bases; ++i) signs |= top_word(x[i]);
  if (!usual) {
    UNROLL for (int i = 0; i < N; ++i) {
      result[i] = apply_unit_rules(x[i], y[i], attempts[i].finish(x[i], y[i]));
    }
  }
  if (const Parity parity = parity_of(y[0]); Form::uniform_exponent && parity.whole) {
    UNROLL for (int i = 0; i < N; ++i) result[i] = with_sign(x[i], parity.odd, result[i]);
  } else if (int(signs) < 0) {
    keep_branch();
    UNROLL for (int i = 0; i < N; ++i) result[i] = apply_sign_rules(x[i], y[i], result[i]);
  }
  if (shortcuts) {
    if constexpr (Method::multiplies && !both_vary) {
      const auto reduced = multiply_each<N>({x, y});
      UNROLL for (int i = 0; i < N; ++i) result[i] =
          is_one(reduced.y[i]) ? reduced.x[i] : result[i];
    }
    UNROLL for (int i = 0; i < N; ++i) {
      if (!Form::uniform_exponent && has_shortcut(y[i])) result[i] = shortcut(x[i], y[i]);
    }
  }
  return result;
}
