// How each library converts. They differ in how often they round, and in what they flush to zero.
#pragma once
#include "common/numbers.cuh"

// Rounds once, and keeps subnormals.
struct AsNumpy {
  template <class To, class From, int N>
  static INLINE Pack<To, N> apply(Pack<From, N> from) {
    return convert_all<To>(from);
  }
};

// Reaches the 16-bit floats through float32, and so may round twice.
struct AsTorch {
  template <class To, class From, int N>
  static INLINE Pack<To, N> apply(Pack<From, N> from) {
    if constexpr (is_16_bit_float<To> && !same<To, From>) {
      return convert_all<To>(convert_all<float>(from));
    } else {
      return convert_all<To>(from);
    }
  }
};

// Reaches bfloat16 through float32. It flushes a float32 subnormal wherever an instruction reads or
// writes one: to and from float64, and in the comparison with zero.
struct AsCupy {
  template <class To, class From>
  static INLINE To one(From x) {
    if constexpr (same<To, From>) {
      return x;
    } else if constexpr (is_complex<From> && is_complex<To>) {
      return {one<typename To::Part>(x.re), one<typename To::Part>(x.im)};
    } else if constexpr (is_complex<From>) {
      static_assert(same<To, Bool>, "a copy that loses an imaginary part is left to CuPy");
      return {one<Bool>(x.re).bits || one<Bool>(x.im).bits};
    } else if constexpr (is_complex<To>) {
      return {one<typename To::Part>(x), 0};
    } else if constexpr (same<From, Bfloat>) {
      return one<To>(convert<float>(x));
    } else if constexpr (same<To, Bfloat>) {
      return convert<To>(one<float>(x));
    } else if constexpr (same<From, float> && same<To, double>) {
      return flushing_float_to_double(x);
    } else if constexpr (same<From, double> && same<To, float>) {
      return flushing_double_to_float(x);
    } else if constexpr (same<From, float> && same<To, Bool>) {
      return {(bit_cast<uint32>(x) & 0x7f800000) != 0};
    } else {
      return convert<To>(x);
    }
  }

  template <class To, class From, int N>
  static INLINE Pack<To, N> apply(Pack<From, N> from) {
    return generate<N>([&](int i) { return one<To>(from[i]); });
  }
};
