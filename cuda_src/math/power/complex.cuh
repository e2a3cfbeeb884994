// Complex powers with NumPy's special cases. Both dtypes work in float64.
#pragma once
#include "math/power/faithful.cuh"
#include "math/power/wide.cuh"

using Complex128 = Complex<double>;

INLINE bool is_finite(double x) { return fabs(x) < infinity<double>(); }
INLINE bool is_infinite(double x) { return fabs(x) == infinity<double>(); }

INLINE Complex128 operator*(Complex128 a, Complex128 b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// a / b, for a finite b other than 0. The GPU takes a slow path to divide zero, which is what a
// real-valued operand gives it.
INLINE double quotient(double a, double b) {
  if (a == 0) return a * b;
  keep_branch();
  return a / b;
}

// Smith's method, which squares nothing and so overflows late.
INLINE Complex128 reciprocal(Complex128 z) {
  if (z.re == 0 && z.im == 0) return {infinity<double>(), not_a_number<double>()};
  const bool wide = fabs(z.re) >= fabs(z.im);
  const double larger = wide ? z.re : z.im, smaller = wide ? z.im : z.re;
  const double ratio = is_finite(larger) ? quotient(smaller, larger) : smaller / larger;
  const double scale = 1 / (larger + smaller * ratio);
  return wide ? Complex128{(1 + 0 * ratio) * scale, (0 - ratio) * scale}
              : Complex128{(ratio + 0) * scale, (0 * ratio - 1) * scale};
}

INLINE Complex128 whole_power(Complex128 z, int n) {
  if (n == 1) return z;
  if (n == 2) return z * z;
  if (n == 3) return z * (z * z);
  Complex128 product = {1, 0};
  for (int bits = abs(n); bits; bits >>= 1, z = z * z) {
    if (bits & 1) product = product * z;
  }
  return n < 0 ? reciprocal(product) : product;
}

// C99 Annex G: a product with an infinite factor is infinite, even where its parts give NaN.
INLINE Complex128 product_keeping_infinity(Complex128 a, Complex128 b) {
  const Complex128 plain = a * b;
  const auto infinite = [](Complex128 z) { return is_infinite(z.re) || is_infinite(z.im); };
  if (plain.re == plain.re || plain.im == plain.im || !(infinite(a) || infinite(b))) return plain;
  const auto direction = [&](Complex128 z) {
    const auto part = [&](double x) {
      return infinite(z) ? copysign(is_infinite(x) ? 1.0 : 0.0, x) : x != x ? copysign(0.0, x) : x;
    };
    return Complex128{part(z.re), part(z.im)};
  };
  const Complex128 boxed = direction(a) * direction(b);
  return {boxed.re * infinity<double>(), boxed.im * infinity<double>()};
}

// exp(w * log z) by Annex G's rules, where an operand or the product is not finite.
INLINE Complex128 unbounded_power(Complex128 z, Complex128 w, double angle) {
  const Complex128 t = product_keeping_infinity(w, {log(hypot(z.re, z.im)), angle});
  const double size = exp(t.re);
  if (t.im == 0) return {size, t.im};
  if (is_infinite(t.re) && !is_finite(t.im)) return {size, t.re < 0 ? 0 : not_a_number<double>()};
  double sine, cosine;
  sincos(t.im, &sine, &cosine);
  return {size * cosine, size * sine};
}

// ln |z| for a finite z other than 0.
INLINE DoubleDouble log_of_modulus(Complex128 z) {
  if (z.im == 0 && is_normal(fabs(z.re))) {
    const Sum<double> log = log_as_sum(fabs(z.re));
    return exact_sum(log.high, log.low);
  }
  const double larger = fmax(fabs(z.re), fabs(z.im));
  const double shift = larger > 0x1p400 ? 600 : larger < 0x1p-400 ? -600 : 0;
  const double scale = add_to_top(1.0, uint32(-int(shift)) << 20);
  const double a = z.re * scale, b = z.im * scale;
  const DoubleDouble square = exact_product(a, a) + exact_product(b, b);
  const Sum<double> log = log_as_sum(square.high);
  return DoubleDouble{log.high / 2, (log.low + quotient(square.low, square.high)) / 2} +
         ln2() * shift;
}

struct Polar {
  DoubleDouble log;  // of the modulus
  double angle;
};

INLINE double angle_of(Complex128 z) {
  if (z.im == 0 && z.re == z.re) return sign_of(z.re) ? copysign(0x1.921fb54442d18p1, z.im) : z.im;
  keep_branch();
  return atan2(z.im, z.re);
}

INLINE Polar polar_of(Complex128 z) { return {log_of_modulus(z), angle_of(z)}; }

// The logarithm and both products are double-doubles, which leaves the angle's error.
INLINE Complex128 polar_power(Complex128 z, Complex128 w, Polar polar) {
  const auto [log, angle] = polar;
  const DoubleDouble growth = log * w.re + exact_product(angle, -w.im);
  const DoubleDouble phase = log * w.im + exact_product(angle, w.re);
  if (!(is_finite(z.re) && is_finite(z.im) && is_finite(growth.high) && is_finite(phase.high))) {
    return unbounded_power(z, w, angle);
  }
  const Sum<double> bounded = fabs(growth.high) < 1500 ? Sum<double>{growth.high, growth.low}
                                                       : Sum<double>{copysign(1500.0, growth.high)};
  const Exponential<double> size = exp_of_product(1.0, bounded);
  double sine = phase.high, cosine = 1;
  if (phase.high != 0) sincos(phase.high, &sine, &cosine);
  const double turn = fabs(phase.low) < 0x1p-20 ? phase.low : 0;
  const int exponent = int(size.n) >> Constants<double>::exp_bits;
  return {ldexp(size.significand * fma(-turn, sine, cosine), exponent),
          ldexp(size.significand * fma(turn, cosine, sine), exponent)};
}

__device__ __noinline__ Complex128 general_power(Complex128 z, Complex128 w) {
  return polar_power(z, w, polar_of(z));
}

// arg z / pi to about 36 bits, exact on the axes.
INLINE double half_turns(Complex128 z) {
  const double a = fabs(z.re), b = fabs(z.im);
  double angle = 0;
  if (a != 0 && b != 0) {
    keep_branch();
    const double partial = (b > a ? a : b) / (b > a ? b : a);
    angle = partial * atan_over_pi(partial * partial);
  }
  if (b > a) angle = 0.5 - angle;
  return copysign(sign_of(z.re) ? 1 - angle : angle, z.im);
}

// Of a z other than 0, given |z|^2. Neither part is a difference, so nothing cancels.
INLINE Complex128 principal_root(Complex128 z, double square) {
  const double larger = sqrt(0.5 * (sqrt(square) + fabs(z.re)));
  const double smaller = quotient(fabs(z.im), 2 * larger);
  return z.re < 0 ? Complex128{smaller, copysign(larger, z.im)}
                  : Complex128{larger, copysign(smaller, z.im)};
}

// For complex64 operands, whose squares a double holds: short polynomials replace the library.
INLINE Complex128 short_power(Complex128 z, Complex128 w) {
  const WideTable& table = shared_table<WideTable>();
  const double square = fma(z.re, z.re, z.im * z.im);
  if (w.re == 0.5 && w.im == 0 && is_finite(square)) return principal_root(z, square);
  const double log2 = 0.5 * wide_log2(table, square), angle = half_turns(z);
  const double growth = fma(w.re, log2, w.im * angle * -pi_over_ln2);
  const double phase = fma(w.re, angle, w.im * log2 * (1 / pi_over_ln2));
  if (!(is_finite(square) && fabs(growth) < 1000 && fabs(phase) < 1000)) return general_power(z, w);

  constexpr double shift = rounding_shift<double> / 2;
  const double shifted = phase + shift, f = phase - (shifted - shift);
  const uint32 quarter_turns = low_word(shifted);
  const double size = wide_exp2(table, growth);
  const double sine = size * f * sin_pi_over_x(f * f), cosine = size * cos_pi(f * f);
  const Complex128 turned =
      quarter_turns & 1 ? Complex128{0 - sine, cosine} : Complex128{cosine, sine};
  return quarter_turns & 2 ? Complex128{0 - turned.re, 0 - turned.im} : turned;
}

// NumPy's answers for zeros and small whole exponents, and otherwise general().
template <class General>
INLINE Complex128 with_special_cases(Complex128 z, Complex128 w, General general) {
  Complex128 result;
  if (w.re == 0 && w.im == 0) {
    result = {1, 0};
  } else if (z.re == 0 && z.im == 0) {
    result.re = result.im = w.re > 0 ? 0 : not_a_number<double>();
  } else if (w.im == 0 && fabs(w.re) < 100 && rint(w.re) == w.re) {
    result = whole_power(z, int(w.re));
  } else {
    result = general();
  }
  return result;
}

template <class F>
INLINE Complex<F> complex_power(Complex<F> base, Complex<F> exponent) {
  const Complex128 z = convert<Complex128>(base), w = convert<Complex128>(exponent);
  return convert<Complex<F>>(with_special_cases(z, w, [&] {
    if constexpr (same<F, float>) {
      return short_power(z, w);
    } else {
      return general_power(z, w);
    }
  }));
}
