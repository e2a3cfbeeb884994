// Enough of CuPy's headers for a C++ compiler to build its simpler ufuncs. The bits are the host's.
#pragma once
#include <complex>

namespace thrust = std;

struct float16 {
  _Float16 value;

  float16() = default;
  float16(double x) : value(x) {}
  operator float() const { return value; }
};

// Only as a result, from a finite number.
struct bfloat16 {
  unsigned short bits;

  bfloat16() = default;
  bfloat16(float x) {
    const auto wide = __builtin_bit_cast(unsigned, x);
    bits = (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
};

#define CUDART_NAN_F nanf("")
