// CuPy's conversions. They flush a float32 subnormal wherever an instruction reads or writes one:
// to and from float64, and in the comparison with zero.
#pragma once
#include "math/numbers.cuh"

template <class To, class From>
INLINE To convert_as_cupy(From x) {
  if constexpr (same<To, From>) {
    return x;
  } else if constexpr (is_complex<From> && is_complex<To>) {
    return {convert_as_cupy<typename To::Part>(x.re), convert_as_cupy<typename To::Part>(x.im)};
  } else if constexpr (is_complex<From>) {
    static_assert(same<To, Bool>, "a copy that loses an imaginary part is left to CuPy");
    return {convert_as_cupy<Bool>(x.re).bits || convert_as_cupy<Bool>(x.im).bits};
  } else if constexpr (is_complex<To>) {
    return {convert_as_cupy<typename To::Part>(x), 0};
  } else if constexpr (same<From, Bfloat>) {
    return convert_as_cupy<To>(convert<float>(x));
  } else if constexpr (same<To, Bfloat>) {
    static_assert(same<From, float> || sizeof(From) < 4, "CuPy's own code rounds wider numbers");
    return convert<To>(convert_as_cupy<float>(x));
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
INLINE Pack<To, N> convert_all_as_cupy(Pack<From, N> from) {
  return generate<N>([&](int i) { return convert_as_cupy<To>(from[i]); });
}
